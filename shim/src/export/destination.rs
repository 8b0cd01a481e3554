//! Where the standard `OTEL_*` variables say that spans should go.

use std::fmt;

use opentelemetry_otlp::Protocol;

use crate::base::{text, text_variable};

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// The exporter reads the endpoint itself; this copy is for messages and for choosing TLS.
    Otlp {
        protocol: Protocol,
        endpoint: String,
    },
    Zipkin {
        endpoint: String,
    },
}

#[derive(Debug, thiserror::Error, PartialEq)]
pub enum DestinationError {
    #[error("OTEL_TRACES_EXPORTER names `{0}`; tfshim knows otlp, zipkin and none")]
    Exporter(String),
    #[error("OTEL_EXPORTER_OTLP_PROTOCOL is `{0}`; use grpc, http/protobuf or http/json")]
    Protocol(String),
}

/// An `OTEL_EXPORTER_OTLP_` variable. The form for traces wins over the general one.
pub fn otlp_variable(read: impl Fn(&str) -> Option<String>, name: &str) -> Option<String> {
    read(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| read(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Destination {
    pub fn configured() -> Result<Vec<Self>, DestinationError> {
        Self::from_variables(&text_variable)
    }

    /// Unlike an SDK, this sends nothing unless an exporter or an endpoint is named.
    fn from_variables(read: &dyn Fn(&str) -> Option<String>) -> Result<Vec<Self>, DestinationError> {
        if read("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return Ok(Vec::new());
        }
        let (otlp, zipkin) = (otlp_variable(read, "ENDPOINT"), read("OTEL_EXPORTER_ZIPKIN_ENDPOINT"));
        let implied = || {
            [otlp.as_ref().map(|_| "otlp"), zipkin.as_ref().map(|_| "zipkin")].map(Option::unwrap_or_default).join(",")
        };
        let names = read("OTEL_TRACES_EXPORTER").unwrap_or_else(implied).to_lowercase();
        let wanted = names.split(',').map(str::trim).filter(|name| !matches!(*name, "" | "none"));
        wanted
            .map(|name| match name {
                "otlp" => {
                    let (protocol, port) =
                        match otlp_variable(read, "PROTOCOL").map(|name| name.to_lowercase()).as_deref() {
                            Some("grpc") => (Protocol::Grpc, 4317),
                            Some("http/protobuf") | None => (Protocol::HttpBinary, 4318),
                            Some("http/json") => (Protocol::HttpJson, 4318),
                            Some(other) => return Err(DestinationError::Protocol(other.to_owned())),
                        };
                    Ok(Self::Otlp { protocol, endpoint: otlp.clone().unwrap_or(format!("http://localhost:{port}")) })
                }
                "zipkin" => {
                    Ok(Self::Zipkin { endpoint: zipkin.clone().unwrap_or("http://localhost:9411/api/v2/spans".into()) })
                }
                other => Err(DestinationError::Exporter(other.to_owned())),
            })
            .collect()
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Otlp { endpoint, .. } | Self::Zipkin { endpoint }) = self;
        f.write_str(&text::for_journal(endpoint, 200))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(variables: &[(&str, &str)]) -> Result<Vec<String>, DestinationError> {
        let read = |name: &str| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned());
        Destination::from_variables(&read).map(|all| all.iter().map(Destination::to_string).collect())
    }

    #[test]
    fn nothing_is_sent_unless_asked_for() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://u:p@a.test");
        assert!(chosen(&[]).unwrap().is_empty());
        assert!(chosen(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]).unwrap().is_empty());
        assert!(chosen(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]).unwrap().is_empty());
        assert_eq!(chosen(&[endpoint]).unwrap(), ["http://***@a.test"]);
        assert_eq!(
            chosen(&[endpoint, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://b.test")]).unwrap(),
            ["http://b.test"]
        );
        assert_eq!(chosen(&[("OTEL_TRACES_EXPORTER", "jaeger")]), Err(DestinationError::Exporter("jaeger".into())));
    }
}

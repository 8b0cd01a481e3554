//! Where the standard `OTEL_*` variables say that spans should go.

use std::collections::BTreeSet;
use std::fmt;

use opentelemetry_otlp::Protocol;
use os::environment::text_variable;

#[derive(Clone, Debug, PartialEq)]
pub enum Destination {
    /// Over HTTP the exporter reads the endpoint itself, since it adds a path to only one of the two variables.
    Otlp {
        protocol: Protocol,
        endpoint: String,
    },
    Zipkin {
        endpoint: String,
    },
}

#[derive(Default)]
pub struct Configured {
    pub destinations: Vec<Destination>,
    /// The specification asks for a warning, and no failure, on a value that is not known.
    pub warnings: Vec<String>,
}

/// An `OTEL_EXPORTER_OTLP_` variable. The form for traces wins over the general one.
pub fn otlp_variable(read: impl Fn(&str) -> Option<String>, name: &str) -> Option<String> {
    read(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| read(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

impl Configured {
    pub fn read() -> Self {
        Self::from_variables(&text_variable)
    }

    /// Unlike an SDK, this sends nothing unless an exporter or an endpoint is named.
    fn from_variables(read: &dyn Fn(&str) -> Option<String>) -> Self {
        let mut configured = Self::default();
        if read("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
            return configured;
        }
        let otlp = otlp_variable(read, "ENDPOINT");
        let zipkin = read("OTEL_EXPORTER_ZIPKIN_ENDPOINT");
        let implied = [otlp.as_ref().map_or("", |_| "otlp"), zipkin.as_ref().map_or("", |_| "zipkin")].join(",");
        let names = read("OTEL_TRACES_EXPORTER").unwrap_or(implied).to_lowercase();
        for name in names.split(',').map(str::trim).collect::<BTreeSet<_>>() {
            match name {
                "" | "none" => {}
                "otlp" => configured.add_otlp(otlp.clone(), read),
                "zipkin" => {
                    let endpoint = zipkin.clone().unwrap_or("http://localhost:9411/api/v2/spans".into());
                    configured.destinations.push(Destination::Zipkin { endpoint });
                }
                other => configured
                    .warnings
                    .push(format!("`{other}` in OTEL_TRACES_EXPORTER is ignored; tfshim knows otlp, zipkin and none")),
            }
        }
        configured
    }

    fn add_otlp(&mut self, endpoint: Option<String>, read: &dyn Fn(&str) -> Option<String>) {
        let protocol = match otlp_variable(read, "PROTOCOL").map(|name| name.to_lowercase()).as_deref() {
            Some("grpc") => Protocol::Grpc,
            Some("http/json") => Protocol::HttpJson,
            Some("http/protobuf") | None => Protocol::HttpBinary,
            Some(other) => {
                self.warnings.push(format!(
                    "`{other}` in OTEL_EXPORTER_OTLP_PROTOCOL is ignored; tfshim knows grpc, http/protobuf and \
                     http/json"
                ));
                Protocol::HttpBinary
            }
        };
        let is_grpc = protocol == Protocol::Grpc;
        let is_insecure = otlp_variable(read, "INSECURE").is_some_and(|value| value.eq_ignore_ascii_case("true"));
        let endpoint = match endpoint {
            None if is_grpc => "http://localhost:4317".to_owned(),
            None => "http://localhost:4318".to_owned(),
            Some(given) if !is_grpc || given.contains("://") => given,
            Some(bare) if is_insecure => format!("http://{bare}"),
            Some(bare) => format!("https://{bare}"),
        };
        self.destinations.push(Destination::Otlp { protocol, endpoint });
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (Self::Otlp { endpoint, .. } | Self::Zipkin { endpoint }) = self;
        f.write_str(&text::clip(&journal::masking::mask(endpoint, [], &Default::default()), 200))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn configured(variables: &[(&str, &str)]) -> Configured {
        Configured::from_variables(&|name| variables.iter().find(|pair| pair.0 == name).map(|pair| pair.1.to_owned()))
    }

    fn chosen(variables: &[(&str, &str)]) -> Vec<String> {
        configured(variables).destinations.iter().map(Destination::to_string).collect()
    }

    #[test]
    fn nothing_is_sent_unless_asked_for() {
        let endpoint = ("OTEL_EXPORTER_OTLP_ENDPOINT", "http://u:p@a.test");
        assert!(chosen(&[]).is_empty());
        assert!(chosen(&[endpoint, ("OTEL_SDK_DISABLED", "TRUE")]).is_empty());
        assert!(chosen(&[endpoint, ("OTEL_TRACES_EXPORTER", "none")]).is_empty());
        assert_eq!(chosen(&[endpoint]), ["http://***@a.test"]);
        assert_eq!(chosen(&[endpoint, ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "http://b.test")]), ["http://b.test"]);
    }

    #[test]
    fn a_value_that_is_not_known_is_ignored_with_a_warning() {
        let variables = [("OTEL_TRACES_EXPORTER", "otlp,console,otlp"), ("OTEL_EXPORTER_OTLP_PROTOCOL", "smoke")];
        assert_eq!(chosen(&variables), ["http://localhost:4318"]);
        assert_eq!(configured(&variables).warnings.len(), 2);
    }

    #[test]
    fn a_grpc_endpoint_with_no_scheme_uses_tls_unless_told_not_to() {
        let bare = [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_EXPORTER_OTLP_ENDPOINT", "a.test:4317")];
        assert_eq!(chosen(&bare), ["https://a.test:4317"]);
        assert_eq!(chosen(&[bare[0], bare[1], ("OTEL_EXPORTER_OTLP_INSECURE", "true")]), ["http://a.test:4317"]);
    }
}

//! Where the standard `OTEL_*` variables say that spans should go.

use std::collections::BTreeSet;
use std::fmt;

use os::environment::text_variable;
use reqwest::header::HeaderMap;

#[derive(Clone, Debug)]
pub struct Destination {
    pub(crate) protocol: Protocol,
    /// As the user gave it.
    endpoint: String,
    pub(crate) url: String,
    pub(crate) headers: HeaderMap,
    pub(crate) is_compressed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Protocol {
    Grpc,
    HttpProtobuf,
    HttpJson,
    Zipkin,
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

/// Reads a list such as `a=1,b=two%20words`.
pub fn pairs(list: &str) -> impl Iterator<Item = (String, String)> {
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    list.split(',').filter_map(|pair| pair.split_once('=')).map(move |(key, value)| (decode(key), decode(value)))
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
                    let (protocol, url, headers) = (Protocol::Zipkin, endpoint.clone(), HeaderMap::new());
                    configured.destinations.push(Destination {
                        protocol,
                        endpoint,
                        url,
                        headers,
                        is_compressed: false,
                    });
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
            Some("http/protobuf") | None => Protocol::HttpProtobuf,
            Some(other) => {
                self.warnings.push(format!(
                    "`{other}` in OTEL_EXPORTER_OTLP_PROTOCOL is ignored; tfshim knows grpc, http/protobuf and \
                     http/json"
                ));
                Protocol::HttpProtobuf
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
        let is_whole = is_grpc || read("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").is_some();
        let url = if is_whole { endpoint.clone() } else { format!("{}/v1/traces", endpoint.trim_end_matches('/')) };
        let listed = otlp_variable(read, "HEADERS").unwrap_or_default();
        let headers = pairs(&listed)
            .filter(|(_, value)| !value.is_empty())
            .filter_map(|(name, value)| Some((name.parse().ok()?, value.parse().ok()?)))
            .collect();
        let compression = otlp_variable(read, "COMPRESSION").unwrap_or_default().to_lowercase();
        if !["gzip", "none", ""].contains(&&*compression) {
            self.warnings
                .push(format!("`{compression}` in OTEL_EXPORTER_OTLP_COMPRESSION is ignored; tfshim knows gzip"));
        }
        self.destinations.push(Destination { protocol, endpoint, url, headers, is_compressed: compression == "gzip" });
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&text::clip(&journal::masking::mask(&self.endpoint, [], &Default::default()), 200))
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
    fn only_the_general_endpoint_gets_the_path_for_traces() {
        let url = |name| configured(&[(name, "http://a.test/otlp/")]).destinations.remove(0).url;
        assert_eq!(url("OTEL_EXPORTER_OTLP_ENDPOINT"), "http://a.test/otlp/v1/traces");
        assert_eq!(url("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), "http://a.test/otlp/");
    }

    #[test]
    fn a_grpc_endpoint_with_no_scheme_uses_tls_unless_told_not_to() {
        let bare = [("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"), ("OTEL_EXPORTER_OTLP_ENDPOINT", "a.test:4317")];
        assert_eq!(chosen(&bare), ["https://a.test:4317"]);
        assert_eq!(chosen(&[bare[0], bare[1], ("OTEL_EXPORTER_OTLP_INSECURE", "true")]), ["http://a.test:4317"]);
    }
}

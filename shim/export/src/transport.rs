//! The connections to a collector, as the standard variables describe them.

use std::time::Duration;

use os::environment::text_variable;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Identity};
use url::{Host, Url};

use super::ExportError;
use super::destination::otlp_variable;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

pub fn otlp_channel(endpoint: &str) -> Result<Channel, ExportError> {
    let mut builder = tonic::transport::Endpoint::from_shared(endpoint.to_owned())?;
    if !endpoint.starts_with("http://") {
        builder = builder.tls_config(TlsFiles::read()?.for_grpc())?;
    }
    if let Some(timeout) = timeout(otlp_variable(text_variable, "TIMEOUT")) {
        builder = builder.timeout(timeout).connect_timeout(timeout);
    }
    Ok(builder.connect_lazy())
}

pub fn otlp_client(endpoint: &str) -> Result<reqwest::Client, ExportError> {
    let builder = http_client(endpoint, timeout(otlp_variable(text_variable, "TIMEOUT")));
    Ok(TlsFiles::read()?.for_http(builder)?.build()?)
}

pub fn zipkin_client(endpoint: &str) -> Result<reqwest::Client, ExportError> {
    Ok(http_client(endpoint, timeout(text_variable("OTEL_EXPORTER_ZIPKIN_TIMEOUT"))).build()?)
}

/// For one attempt. The specification takes 0 to mean no limit.
fn timeout(milliseconds: Option<String>) -> Option<Duration> {
    match milliseconds.and_then(|text| text.parse().ok()) {
        Some(0) => None,
        Some(milliseconds) => Some(Duration::from_millis(milliseconds)),
        None => Some(DEFAULT_TIMEOUT),
    }
}

fn http_client(endpoint: &str, timeout: Option<Duration>) -> reqwest::ClientBuilder {
    let mut builder = reqwest::Client::builder().user_agent(concat!("tfshim/", env!("CARGO_PKG_VERSION")));
    if let Some(timeout) = timeout {
        builder = builder.timeout(timeout);
    }
    // A proxy would take the address for its own. Go leaves it out here too.
    if is_loopback(endpoint) {
        builder = builder.no_proxy();
    }
    // Plain HTTP must also work in an image that has no root certificates.
    if endpoint.starts_with("http://") { builder.tls_certs_only([]) } else { builder }
}

fn is_loopback(endpoint: &str) -> bool {
    let Ok(url) = Url::parse(endpoint) else { return false };
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The standard variables for TLS.
struct TlsFiles {
    authority: Option<Vec<u8>>,
    client: Option<(Vec<u8>, Vec<u8>)>,
}

impl TlsFiles {
    fn read() -> Result<Self, ExportError> {
        let read = |variable| {
            let Some(path) = otlp_variable(text_variable, variable) else { return Ok(None) };
            std::fs::read(&path).map(Some).map_err(|source| ExportError::File { variable, path, source })
        };
        Ok(Self { authority: read("CERTIFICATE")?, client: read("CLIENT_CERTIFICATE")?.zip(read("CLIENT_KEY")?) })
    }

    fn for_grpc(self) -> ClientTlsConfig {
        let config = match self.authority {
            Some(pem) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(pem)),
            None => ClientTlsConfig::new().with_enabled_roots(),
        };
        match self.client {
            Some((certificate, key)) => config.identity(Identity::from_pem(certificate, key)),
            None => config,
        }
    }

    fn for_http(self, mut client: reqwest::ClientBuilder) -> reqwest::Result<reqwest::ClientBuilder> {
        if let Some(pem) = self.authority {
            client = client.tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
        }
        if let Some((certificate, key)) = self.client {
            client = client.identity(reqwest::Identity::from_pem(&[certificate, key].join(&b'\n'))?);
        }
        Ok(client)
    }
}

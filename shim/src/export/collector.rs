//! Sends batches of spans to one collector.

use std::collections::BTreeMap;
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig as _, WithHttpConfig as _, WithTonicConfig as _};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{SpanData, SpanExporter as _};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use super::destination::{Destination, otlp_variable};
use super::spans::{Builder, Part};
use super::zipkin;
use crate::base::{describe, text, text_variable};
use crate::model::Run;

const BATCH_SPANS: usize = 512;
/// Collectors take 4 MiB over gRPC by default. Only events, which hold provider text, can come near that.
const BATCH_EVENT_BYTES: usize = 1024 * 1024;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("cannot read {path}, named by OTEL_EXPORTER_OTLP_{variable}")]
    File { variable: &'static str, path: String, source: std::io::Error },
    #[error("the OTEL_EXPORTER_OTLP_* settings are not usable")]
    Settings(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Otlp(#[from] opentelemetry_sdk::error::OTelSdkError),
}

impl ExportError {
    /// With any credentials in the endpoint masked.
    pub fn reason(&self) -> String {
        text::for_journal(describe(self).trim_start_matches("Operation failed: "), 400)
    }
}

/// Spans of one service.
pub struct Batch {
    pub service: String,
    pub spans: Vec<SpanData>,
}

pub fn batches(run: &Run, mut parts: impl Iterator<Item = Part>) -> impl Iterator<Item = Batch> {
    let builder = Builder::new(run);
    let next_batches = move || {
        let (mut by_service, mut event_bytes) = (BTreeMap::<_, Vec<_>>::new(), 0);
        for span in parts.by_ref().take(BATCH_SPANS).map(|part| builder.span(part)) {
            let attributes = span.data.events.iter().flat_map(|event| &event.attributes);
            event_bytes += attributes.map(|pair| pair.value.as_str().len()).sum::<usize>();
            by_service.entry(span.service).or_default().push(span.data);
            if event_bytes > BATCH_EVENT_BYTES {
                break;
            }
        }
        Some(by_service).filter(|by_service| !by_service.is_empty())
    };
    std::iter::from_fn(next_batches).flatten().map(|(service, spans)| Batch { service, spans })
}

/// `OTEL_RESOURCE_ATTRIBUTES` is read here because the SDK does not undo its percent-encoding.
pub fn resource(service: &str) -> Resource {
    let listed = text_variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = listed.split(',').filter_map(|pair| pair.split_once('='));
    let attributes = pairs.map(|(key, value)| KeyValue::new(decode(key), decode(value)));
    Resource::builder_empty().with_attributes(attributes).with_service_name(service.to_owned()).build()
}

pub enum Collector {
    Otlp(Box<opentelemetry_otlp::SpanExporter>),
    Zipkin { client: reqwest::Client, endpoint: String },
}

impl Collector {
    /// Needs a tokio runtime. Callers do their own retrying, because only they know how long they can wait.
    pub fn new(destination: &Destination) -> Result<Self, ExportError> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let builder = opentelemetry_otlp::SpanExporter::builder();
        let exporter = match destination {
            Destination::Zipkin { endpoint } => {
                let timeout = timeout(text_variable("OTEL_EXPORTER_ZIPKIN_TIMEOUT"));
                return Ok(Self::Zipkin {
                    client: http_client(endpoint, timeout).build()?,
                    endpoint: endpoint.clone(),
                });
            }
            Destination::Otlp { protocol: Protocol::Grpc, endpoint } => {
                let mut builder =
                    builder.with_tonic().with_protocol(Protocol::Grpc).with_retry_policy(RetryPolicy::disabled());
                if !endpoint.starts_with("http://") {
                    builder = builder.with_tls_config(TlsFiles::read()?.for_grpc());
                }
                builder.build()?
            }
            Destination::Otlp { protocol, endpoint } => {
                let client = http_client(endpoint, timeout(otlp_variable(text_variable, "TIMEOUT")));
                let builder = builder.with_http().with_protocol(*protocol).with_retry_policy(RetryPolicy::disabled());
                builder.with_http_client(TlsFiles::read()?.for_http(client)?.build()?).build()?
            }
        };
        Ok(Self::Otlp(Box::new(exporter)))
    }

    pub async fn send(&mut self, batch: &Batch) -> Result<(), ExportError> {
        let resource = resource(&batch.service);
        match self {
            Self::Otlp(exporter) => {
                exporter.set_resource(&resource);
                exporter.export(batch.spans.clone()).await?;
            }
            Self::Zipkin { client, endpoint } => {
                let body = zipkin::encode(&batch.service, &resource, &batch.spans).to_string();
                client
                    .post(&*endpoint)
                    .header("content-type", "application/json")
                    .body(body)
                    .send()
                    .await?
                    .error_for_status()?;
            }
        }
        Ok(())
    }
}

fn timeout(milliseconds: Option<String>) -> Duration {
    milliseconds.and_then(|text| text.parse().ok()).map_or(DEFAULT_TIMEOUT, Duration::from_millis)
}

fn http_client(endpoint: &str, timeout: Duration) -> reqwest::ClientBuilder {
    let builder = reqwest::Client::builder().timeout(timeout);
    // Plain HTTP must also work in an image that has no root certificates.
    if endpoint.starts_with("http://") { builder.tls_certs_only([]) } else { builder }
}

/// The standard variables for TLS, which the exporter crate ignores.
struct TlsFiles {
    authority: Option<Vec<u8>>,
    client: Option<(Vec<u8>, Vec<u8>)>,
}

impl TlsFiles {
    fn read() -> Result<Self, ExportError> {
        let read = |variable| {
            let path = otlp_variable(text_variable, variable);
            path.map(|path| std::fs::read(&path).map_err(|source| ExportError::File { variable, path, source }))
                .transpose()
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

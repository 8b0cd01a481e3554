//! Sends batches of spans to one collector, and tries again where the specification allows that.

use std::time::{Duration, SystemTime};

use opentelemetry_otlp::{Protocol, RetryPolicy, WithExportConfig as _, WithHttpConfig as _, WithTonicConfig as _};
use opentelemetry_sdk::trace::SpanExporter as _;
use text::describe;
use tokio::sync::watch;
use tracing::instrument::WithSubscriber as _;

use super::batch::{Batch, resource};
use super::destination::Destination;
use super::feedback::{
    Feedback, {self},
};
use super::{transport, zipkin};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The OTLP exporter obeys no longer `Retry-After` either.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("cannot read {path}, named by OTEL_EXPORTER_OTLP_{variable}")]
    File { variable: &'static str, path: String, source: std::io::Error },
    #[error("the OTEL_EXPORTER_OTLP_* settings are not usable")]
    Settings(#[from] opentelemetry_otlp::ExporterBuildError),
    #[error("the OTEL_EXPORTER_OTLP_* settings are not usable")]
    Channel(#[from] tonic::transport::Error),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Otlp(#[from] opentelemetry_sdk::error::OTelSdkError),
    #[error("{reason}")]
    Rejected { spans: usize, reason: String },
}

impl ExportError {
    /// With any credentials in the endpoint masked.
    pub fn reason(&self) -> String {
        text::clip(&journal::masking::mask_alone(describe(self).trim_start_matches("Operation failed: ")), 400)
            .into_owned()
    }
}

pub struct Collector {
    exporter: Exporter,
    feedback: watch::Sender<Feedback>,
}

enum Exporter {
    Otlp { exporter: Box<opentelemetry_otlp::SpanExporter>, log: tracing::Dispatch },
    Zipkin { client: reqwest::Client, endpoint: String, retries: usize },
}

impl Collector {
    /// Needs a tokio runtime. `retries` is for each batch.
    pub fn new(destination: &Destination, retries: usize) -> Result<Self, ExportError> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let feedback = watch::Sender::default();
        let exporter = match destination {
            Destination::Otlp { protocol, endpoint } => Exporter::Otlp {
                exporter: Box::new(otlp_exporter(*protocol, endpoint, retries)?),
                log: feedback::subscriber(feedback.clone()),
            },
            Destination::Zipkin { endpoint } => {
                Exporter::Zipkin { client: transport::zipkin_client(endpoint)?, endpoint: endpoint.clone(), retries }
            }
        };
        Ok(Self { exporter, feedback })
    }

    /// What the collector has said to the batch that is being sent.
    pub fn feedback(&self) -> watch::Receiver<Feedback> {
        self.feedback.subscribe()
    }

    pub async fn send(&mut self, batch: &Batch) -> Result<(), ExportError> {
        self.feedback.send_replace(Feedback::default());
        let resource = resource(&batch.service);
        match &mut self.exporter {
            Exporter::Otlp { exporter, log } => {
                exporter.set_resource(&resource);
                exporter.export(batch.spans.clone()).with_subscriber(log.clone()).await?;
            }
            Exporter::Zipkin { client, endpoint, retries } => {
                let body = bytes::Bytes::from(zipkin::encode(&batch.service, &resource, &batch.spans).to_string());
                let request = || client.post(&*endpoint).header("content-type", "application/json").body(body.clone());
                post_with_retries(request, *retries, &self.feedback).await?;
            }
        }
        match self.feedback.borrow().clone() {
            Feedback { rejected: 0, .. } => Ok(()),
            Feedback { rejected, trouble, .. } => {
                Err(ExportError::Rejected { spans: rejected, reason: trouble.unwrap_or_default() })
            }
        }
    }
}

fn otlp_exporter(
    protocol: Protocol,
    endpoint: &str,
    retries: usize,
) -> Result<opentelemetry_otlp::SpanExporter, ExportError> {
    let policy = RetryPolicy::recommended()
        .with_max_retries(retries)
        .with_initial_delay(FIRST_PAUSE)
        .with_max_delay(LONGEST_PAUSE);
    // The exporter's own timeout is for all attempts together, so the user's is set on the connection instead.
    let builder = opentelemetry_otlp::SpanExporter::builder();
    Ok(if protocol == Protocol::Grpc {
        let builder = builder.with_tonic().with_channel(transport::otlp_channel(endpoint)?);
        builder.with_protocol(protocol).with_retry_policy(policy).with_timeout(Duration::MAX).build()?
    } else {
        let builder = builder.with_http().with_http_client(transport::otlp_client(endpoint)?);
        builder.with_protocol(protocol).with_retry_policy(policy).with_timeout(Duration::MAX).build()?
    })
}

/// The SDK has no retries for Zipkin, so it gets those of OTLP over HTTP.
async fn post_with_retries(
    request: impl Fn() -> reqwest::RequestBuilder,
    mut retries: usize,
    feedback: &watch::Sender<Feedback>,
) -> reqwest::Result<()> {
    let mut pause = FIRST_PAUSE;
    loop {
        feedback.send_modify(|feedback| feedback.is_backing_off = false);
        let response = request().send().await;
        let asked_pause = response.as_ref().ok().and_then(retry_after);
        let Err(error) = response.and_then(reqwest::Response::error_for_status) else { return Ok(()) };
        let may_pass = error.status().is_none_or(|status| matches!(status.as_u16(), 429 | 502 | 503 | 504));
        if !may_pass || retries == 0 {
            return Err(error);
        }
        let trouble = Some(ExportError::Http(error).reason());
        feedback.send_replace(Feedback { is_backing_off: asked_pause.is_none(), trouble, rejected: 0 });
        tokio::time::sleep(asked_pause.unwrap_or_default().clamp(pause, LONGEST_ASKED_PAUSE)).await;
        pause = LONGEST_PAUSE.min(2 * pause);
        retries -= 1;
    }
}

fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let value = response.headers().get("retry-after")?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

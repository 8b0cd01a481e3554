//! Sends batches of spans to one collector, and tries again where the specification allows that.

use std::io::Write as _;
use std::time::{Duration, SystemTime};

use flate2::write::GzEncoder;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_client::TraceServiceClient;
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use prost::Message as _;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};
use serde_json::Value;
use tonic::codec::CompressionEncoding;
use tonic::metadata::MetadataMap;
use tonic::transport::Channel;

use super::batch::Batch;
use super::destination::{Destination, Protocol};
use super::resource::resource;
use super::{ExportError, transport, zipkin};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(30);

pub struct Collector<'a> {
    destination: &'a Destination,
    client: Client,
}

enum Client {
    Grpc(Channel),
    Http(reqwest::Client),
}

impl<'a> Collector<'a> {
    /// Needs a tokio runtime.
    pub fn new(destination: &'a Destination) -> Result<Self, ExportError> {
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let client = match destination.protocol {
            Protocol::Grpc => Client::Grpc(transport::otlp_channel(&destination.url)?),
            Protocol::Zipkin => Client::Http(transport::zipkin_client(&destination.url)?),
            Protocol::HttpProtobuf | Protocol::HttpJson => Client::Http(transport::otlp_client(&destination.url)?),
        };
        Ok(Self { destination, client })
    }

    pub async fn send(&self, batch: &Batch, retries: usize) -> Result<(), ExportError> {
        self.send_while(batch, up_to(retries)).await
    }

    /// `sit_out` gets each failure that may pass, with the pause that is due. It says whether to try again.
    pub async fn send_while(
        &self,
        batch: &Batch,
        mut sit_out: impl AsyncFnMut(&ExportError, Duration) -> bool,
    ) -> Result<(), ExportError> {
        let mut pause = FIRST_PAUSE;
        loop {
            let Err(error) = self.attempt(batch).await else { return Ok(()) };
            let due = error.asked_pause().unwrap_or_default().clamp(pause, LONGEST_ASKED_PAUSE);
            if !error.may_pass() || !sit_out(&error, due).await {
                return Err(error);
            }
            pause = LONGEST_PAUSE.min(2 * pause);
        }
    }

    async fn attempt(&self, batch: &Batch) -> Result<(), ExportError> {
        let request = || ExportTraceServiceRequest { resource_spans: batch.to_otlp() };
        let (rejected, reason) = match (&self.client, self.destination.protocol) {
            (Client::Grpc(channel), _) => rejected_in(self.call(channel, request()).await?),
            (Client::Http(client), Protocol::Zipkin) => {
                let spans = zipkin::encode(&batch.service, &resource(&batch.service), &batch.spans);
                return self.post(client, "application/json", spans.to_string().into()).await.map(drop);
            }
            (Client::Http(client), Protocol::HttpJson) => {
                let body = serde_json::to_vec(&request()).map_err(std::io::Error::from)?;
                let answer = self.post(client, "application/json", body).await?;
                rejected_in_json(&serde_json::from_slice(&answer).unwrap_or_default())
            }
            (Client::Http(client), _) => {
                let answer = self.post(client, "application/x-protobuf", request().encode_to_vec()).await?;
                rejected_in(ExportTraceServiceResponse::decode(answer).unwrap_or_default())
            }
        };
        match usize::try_from(rejected) {
            Ok(spans @ 1..) => Err(ExportError::Rejected { spans, reason }),
            _ => Ok(()),
        }
    }

    async fn call(
        &self,
        channel: &Channel,
        message: ExportTraceServiceRequest,
    ) -> Result<ExportTraceServiceResponse, ExportError> {
        let mut client = TraceServiceClient::new(channel.clone()).accept_compressed(CompressionEncoding::Gzip);
        if self.destination.is_compressed {
            client = client.send_compressed(CompressionEncoding::Gzip);
        }
        let mut request = tonic::Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(self.destination.headers.clone());
        Ok(client.export(request).await.map_err(|status| ExportError::Grpc(status.into()))?.into_inner())
    }

    async fn post(
        &self,
        client: &reqwest::Client,
        content_type: &str,
        mut body: Vec<u8>,
    ) -> Result<bytes::Bytes, ExportError> {
        let mut request = client.post(&self.destination.url).header(CONTENT_TYPE, content_type);
        if self.destination.is_compressed {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::default());
            encoder.write_all(&body)?;
            (request, body) = (request.header(CONTENT_ENCODING, "gzip"), encoder.finish()?);
        }
        let response = request.headers(self.destination.headers.clone()).body(body).send().await?;
        if !response.status().is_success() {
            return Err(ExportError::Status {
                status: response.status().as_u16(),
                asked_pause: retry_after(&response),
            });
        }
        // The spans have arrived, whatever becomes of the rest of the answer.
        Ok(response.bytes().await.unwrap_or_default())
    }
}

pub fn up_to(mut retries: usize) -> impl AsyncFnMut(&ExportError, Duration) -> bool {
    async move |_, pause| {
        let Some(fewer) = retries.checked_sub(1) else { return false };
        retries = fewer;
        tokio::time::sleep(pause).await;
        true
    }
}

fn rejected_in(answer: ExportTraceServiceResponse) -> (i64, String) {
    let partial = answer.partial_success.unwrap_or_default();
    (partial.rejected_spans, partial.error_message)
}

/// Protobuf's JSON may write a number as a string.
fn rejected_in_json(answer: &Value) -> (i64, String) {
    let partial = &answer["partialSuccess"];
    let spans = partial["rejectedSpans"].to_string().trim_matches('"').parse().unwrap_or(0);
    (spans, partial["errorMessage"].as_str().unwrap_or_default().to_owned())
}

fn retry_after(response: &reqwest::Response) -> Option<Duration> {
    let value = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
    match value.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

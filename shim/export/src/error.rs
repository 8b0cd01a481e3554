//! Why spans did not arrive.

use std::time::Duration;

use tonic::Code;
use tonic_types::StatusExt as _;

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("cannot read {path}, named by OTEL_EXPORTER_OTLP_{variable}")]
    File { variable: &'static str, path: String, source: std::io::Error },
    #[error("the OTEL_EXPORTER_OTLP_* settings are not usable")]
    Channel(#[from] tonic::transport::Error),
    #[error("cannot encode the spans")]
    Encoding(#[from] std::io::Error),
    #[error(transparent)]
    Http(#[from] reqwest::Error),
    #[error("it answered with status {status}")]
    Status { status: u16, asked_pause: Option<Duration> },
    /// A server's own message is left out, since it may echo a key from the headers.
    #[error("gRPC status {:?}{}", .0.code(), cause_of(.0))]
    Grpc(Box<tonic::Status>),
    /// The collector took the batch, and turned down some of it. Those spans are not to be sent again.
    #[error("it rejected them: {reason}")]
    Rejected { spans: usize, reason: String },
}

impl ExportError {
    /// With any credentials in the endpoint masked.
    pub fn reason(&self) -> String {
        text::clip(&journal::masking::mask_alone(&text::describe(self)), 400).into_owned()
    }

    pub fn asked_pause(&self) -> Option<Duration> {
        match self {
            Self::Status { asked_pause, .. } => *asked_pause,
            Self::Grpc(status) => status.get_details_retry_info()?.retry_delay,
            _ => None,
        }
    }

    /// Whether the OTLP specification allows another attempt.
    pub fn may_pass(&self) -> bool {
        match self {
            Self::Http(error) => !error.is_builder(),
            Self::Status { status, .. } => matches!(status, 429 | 502 | 503 | 504),
            Self::Grpc(status) => match status.code() {
                Code::Cancelled
                | Code::DeadlineExceeded
                | Code::Aborted
                | Code::OutOfRange
                | Code::Unavailable
                | Code::DataLoss => true,
                Code::ResourceExhausted => self.asked_pause().is_some(),
                _ => false,
            },
            _ => false,
        }
    }
}

/// Only a failure on our side of the connection has one.
fn cause_of(status: &tonic::Status) -> String {
    std::error::Error::source(status).map(|cause| format!(": {}", text::describe(cause))).unwrap_or_default()
}

//! What a collector said to one batch. The OTLP exporter tells this only to its own log, so that is read here.

use std::fmt;

use tokio::sync::watch;
use tracing::field::{Field, Visit};
use tracing_subscriber::layer::{Context, SubscriberExt as _};

#[derive(Clone, Default)]
pub struct Feedback {
    /// True during the pause before another attempt, unless the collector asked for that pause.
    pub is_backing_off: bool,
    /// What was wrong with the last attempt, where that is known.
    pub trouble: Option<String>,
    /// Spans that the collector took and then turned down. They are not to be sent again.
    pub rejected: usize,
}

pub fn subscriber(feedback: watch::Sender<Feedback>) -> tracing::Dispatch {
    tracing_subscriber::registry().with(Listener(feedback)).into()
}

struct Listener(watch::Sender<Feedback>);

impl<S: tracing::Subscriber> tracing_subscriber::Layer<S> for Listener {
    fn enabled(&self, metadata: &tracing::Metadata, _: Context<S>) -> bool {
        metadata.target().starts_with("opentelemetry")
    }

    fn on_event(&self, event: &tracing::Event, _: Context<S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let kind = event.metadata().name().rsplit('.').next().unwrap_or_default();
        self.0.send_modify(|feedback| match kind {
            "ExportStarted" => feedback.is_backing_off = false,
            "Retrying" => feedback.is_backing_off = true,
            "Throttled" => feedback.trouble = Some("it asked for a pause".to_owned()),
            "NetworkError" => feedback.trouble = Some("it cannot be reached".to_owned()),
            "StatusError" => feedback.trouble = Some(format!("it answered with status {}", fields.status_code)),
            "PartialSuccess" => {
                feedback.rejected = fields.rejected_spans;
                feedback.trouble = Some(format!("it rejected them: {}", fields.error_message));
            }
            _ => {}
        });
    }
}

#[derive(Default)]
struct Fields {
    status_code: u64,
    rejected_spans: usize,
    error_message: String,
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        if field.name() == "status_code" {
            self.status_code = value;
        }
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        if field.name() == "rejected_spans" {
            self.rejected_spans = value.try_into().unwrap_or(0);
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        if field.name() == "error_message" {
            self.error_message = text::clip(&journal::masking::mask_alone(value), 200).into_owned();
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn fmt::Debug) {}
}

//! Spans in groups that a collector takes, each with the resource of its service.

use std::collections::BTreeMap;

use opentelemetry::KeyValue;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use os::environment::text_variable;

use super::spans::Builder;
use super::tree::Part;

const BATCH_SPANS: usize = 512;
/// Collectors take 4 MiB over gRPC by default. Only events, which hold provider text, can come near that.
const BATCH_EVENT_BYTES: usize = 1024 * 1024;

/// Spans of one service.
pub struct Batch {
    pub service: String,
    pub spans: Vec<SpanData>,
}

pub fn batches(builder: &Builder, mut parts: impl Iterator<Item = Part>) -> impl Iterator<Item = Batch> {
    std::iter::from_fn(move || next_batches(builder, &mut parts)).flatten()
}

/// Takes as many parts as a collector takes at once, and gives a batch for each service among them.
fn next_batches(builder: &Builder, parts: impl Iterator<Item = Part>) -> Option<Vec<Batch>> {
    let mut by_service = BTreeMap::<_, Vec<_>>::new();
    let mut event_bytes = 0;
    for part in parts.take(BATCH_SPANS) {
        let span = builder.span(part);
        let attributes = span.data.events.iter().flat_map(|event| &event.attributes);
        event_bytes += attributes.map(|pair| pair.value.as_str().len()).sum::<usize>();
        by_service.entry(span.service).or_default().push(span.data);
        if event_bytes > BATCH_EVENT_BYTES {
            break;
        }
    }
    if by_service.is_empty() {
        return None;
    }
    Some(by_service.into_iter().map(|(service, spans)| Batch { service, spans }).collect())
}

pub fn resource(service: &str) -> Resource {
    Resource::builder_empty().with_attributes(listed_attributes()).with_service_name(service.to_owned()).build()
}

/// The name that the user has given to the service of the run's own spans.
pub fn chosen_service() -> Option<String> {
    let listed = || listed_attributes().into_iter().rfind(|pair| pair.key.as_str() == "service.name");
    text_variable("OTEL_SERVICE_NAME").or_else(|| Some(listed()?.value.to_string()))
}

/// `OTEL_RESOURCE_ATTRIBUTES` is read here because the SDK does not undo its percent-encoding.
fn listed_attributes() -> Vec<KeyValue> {
    let listed = text_variable("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
    let decode = |text: &str| percent_encoding::percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = listed.split(',').filter_map(|pair| pair.split_once('='));
    pairs.map(|(key, value)| KeyValue::new(decode(key), decode(value))).collect()
}

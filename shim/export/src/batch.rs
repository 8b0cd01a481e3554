//! Spans in groups that a collector takes, each with the resource of its service.

use std::collections::BTreeMap;

use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::trace::SpanData;

use super::resource::resource;
use super::spans::Builder;
use super::tree::Node;

const BATCH_SPANS: usize = 512;
/// Collectors take 4 MiB over gRPC by default. Only events, which hold provider text, can come near that.
const BATCH_EVENT_BYTES: usize = 1024 * 1024;

/// Spans of one service.
pub struct Batch {
    pub service: String,
    pub spans: Vec<SpanData>,
}

impl Batch {
    pub fn to_otlp(&self) -> Vec<ResourceSpans> {
        group_spans_by_resource_and_scope(self.spans.clone(), &(&resource(&self.service)).into())
    }
}

pub fn batches(builder: &Builder, mut parts: impl Iterator<Item = Node>) -> impl Iterator<Item = Batch> {
    std::iter::from_fn(move || next_batches(builder, &mut parts)).flatten()
}

/// Takes as many parts as a collector takes at once, and gives a batch for each service among them.
fn next_batches(builder: &Builder, parts: impl Iterator<Item = Node>) -> Option<Vec<Batch>> {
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

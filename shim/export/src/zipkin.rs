//! Zipkin's JSON, version 2, which is all that Jaeger before 1.35 accepts over HTTP.

use opentelemetry::KeyValue;
use opentelemetry::trace::{SpanId, SpanKind, Status};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use serde_json::{Map, Value, json};

use super::span_times::{epoch_micros, length_micros};

pub fn encode(service: &str, resource: &Resource, spans: &[SpanData]) -> Value {
    spans.iter().map(|span| encode_span(service, resource, span)).collect()
}

fn encode_span(service: &str, resource: &Resource, span: &SpanData) -> Value {
    // Zipkin has no resources, so their attributes go on each span.
    let shared = resource.iter().filter(|(key, _)| key.as_str() != "service.name");
    let mut tags: Map<_, _> = shared.map(|(key, value)| (key.to_string(), value.to_string().into())).collect();
    tags.extend(as_text(&span.attributes));
    if let Status::Error { description } = &span.status {
        tags.insert("error".into(), description.as_ref().into());
        tags.insert("otel.status_code".into(), "ERROR".into());
    }
    // Jaeger shows an annotation that is a JSON object as a log entry with fields.
    let annotations = span.events.iter().map(|event| {
        let fields: Map<_, _> =
            as_text(&event.attributes).chain([("event".to_owned(), event.name.as_ref().into())]).collect();
        json!({ "timestamp": epoch_micros(event.timestamp), "value": Value::Object(fields).to_string() })
    });
    let mut encoded = json!({
        "traceId": span.span_context.trace_id().to_string(),
        "id": span.span_context.span_id().to_string(),
        "name": span.name,
        "timestamp": epoch_micros(span.start_time),
        "duration": length_micros(span),
        "localEndpoint": { "serviceName": service },
        "tags": tags,
        "annotations": annotations.collect::<Vec<_>>(),
    });
    if span.parent_span_id != SpanId::INVALID {
        encoded["parentId"] = span.parent_span_id.to_string().into();
    }
    match span.span_kind {
        SpanKind::Server => encoded["kind"] = "SERVER".into(),
        SpanKind::Client => encoded["kind"] = "CLIENT".into(),
        _ => {}
    }
    encoded
}

fn as_text(attributes: &[KeyValue]) -> impl Iterator<Item = (String, Value)> {
    attributes.iter().map(|pair| (pair.key.to_string(), pair.value.to_string().into()))
}

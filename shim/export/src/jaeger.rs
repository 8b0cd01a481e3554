//! The JSON of Jaeger's query API, which its UI can open as a file.

use opentelemetry::trace::{SpanId, SpanKind, Status};
use opentelemetry::{KeyValue, Value as Attribute};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SpanData;
use serde::Serialize;
use serde_json::{Value, json};

use super::span_times::{epoch_micros, length_micros};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Span<'a> {
    #[serde(rename = "traceID")]
    trace_id: String,
    #[serde(rename = "spanID")]
    span_id: String,
    #[serde(rename = "processID")]
    process_id: &'a str,
    operation_name: &'a str,
    references: Vec<Value>,
    start_time: u64,
    duration: u64,
    tags: Vec<Tag>,
    logs: Vec<Value>,
}

#[derive(Serialize)]
struct Tag {
    key: String,
    r#type: &'static str,
    value: Value,
}

/// The service's name also serves as the id of its process.
pub fn span<'a>(service: &'a str, span: &'a SpanData) -> Span<'a> {
    let trace_id = span.span_context.trace_id().to_string();
    let mut references = Vec::new();
    if span.parent_span_id != SpanId::INVALID {
        let parent = span.parent_span_id.to_string();
        references.push(json!({ "refType": "CHILD_OF", "traceID": trace_id, "spanID": parent }));
    }
    let mut added = match span.span_kind {
        SpanKind::Server => vec![KeyValue::new("span.kind", "server")],
        SpanKind::Client => vec![KeyValue::new("span.kind", "client")],
        _ => Vec::new(),
    };
    if let Status::Error { description } = &span.status {
        added.extend([KeyValue::new("error", true), KeyValue::new("otel.status_description", description.clone())]);
    }
    let logs = span.events.iter().map(|event| {
        let fields = tags([KeyValue::new("event", event.name.clone())].iter().chain(&event.attributes));
        json!({ "timestamp": epoch_micros(event.timestamp), "fields": fields })
    });
    Span {
        span_id: span.span_context.span_id().to_string(),
        process_id: service,
        operation_name: &span.name,
        references,
        start_time: epoch_micros(span.start_time),
        duration: length_micros(span),
        tags: tags(span.attributes.iter().chain(&added)),
        logs: logs.collect(),
        trace_id,
    }
}

pub fn process(service: &str, resource: &Resource) -> Value {
    let attributes: Vec<_> = resource.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).collect();
    let others = attributes.iter().filter(|pair| pair.key.as_str() != "service.name");
    json!({ "serviceName": service, "tags": tags(others) })
}

fn tags<'a>(attributes: impl Iterator<Item = &'a KeyValue>) -> Vec<Tag> {
    let tag = |pair: &KeyValue| {
        let (r#type, value) = match &pair.value {
            Attribute::Bool(value) => ("bool", Value::from(*value)),
            Attribute::I64(value) => ("int64", Value::from(*value)),
            Attribute::F64(value) => ("float64", Value::from(*value)),
            other => ("string", Value::from(other.to_string())),
        };
        Tag { key: pair.key.to_string(), r#type, value }
    };
    attributes.map(tag).collect()
}

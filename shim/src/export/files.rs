//! A trace as one JSON document, written a batch at a time so that memory stays flat.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::time::SystemTime;

use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::trace::SpanData;
use serde::Serialize;

use super::collector::{batches, resource};
use super::{jaeger, spans};
use crate::base::clock;
use crate::model::Run;

/// `progress` is told how many spans each batch held.
pub fn write_otlp(run: &Run, out: &mut dyn Write, mut progress: impl FnMut(usize)) -> io::Result<()> {
    out.write_all(br#"{"resourceSpans":["#)?;
    let mut list = List::default();
    for batch in batches(run, spans::parts(run)) {
        progress(batch.spans.len());
        for group in group_spans_by_resource_and_scope(batch.spans, &(&resource(&batch.service)).into()) {
            list.push(out, &group)?;
        }
    }
    out.write_all(b"]}\n")
}

pub fn write_jaeger(run: &Run, out: &mut dyn Write, mut progress: impl FnMut(usize)) -> io::Result<()> {
    let trace_id = spans::Builder::new(run).span(spans::Part::Root).data.span_context.trace_id();
    write!(out, r#"{{"data":[{{"traceID":"{trace_id}","spans":["#)?;
    let (mut list, mut processes) = (List::default(), BTreeMap::new());
    for batch in batches(run, spans::parts(run)) {
        progress(batch.spans.len());
        for span in &batch.spans {
            list.push(out, &jaeger::span(&batch.service, span))?;
        }
        processes.entry(batch.service).or_insert_with_key(|service| jaeger::process(service, &resource(service)));
    }
    out.write_all(br#"],"processes":"#)?;
    serde_json::to_writer(&mut *out, &processes)?;
    out.write_all(b"}]}\n")
}

#[derive(Default)]
struct List {
    begun: bool,
    buffer: Vec<u8>,
}

impl List {
    fn push(&mut self, out: &mut dyn Write, item: &impl Serialize) -> io::Result<()> {
        self.buffer.clear();
        self.buffer.extend(std::mem::replace(&mut self.begun, true).then_some(b','));
        serde_json::to_writer(&mut self.buffer, item)?;
        out.write_all(&self.buffer)
    }
}

pub(super) fn epoch_micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, clock::micros)
}

/// At least 1, since Zipkin takes 0 to mean unknown.
pub(super) fn length_micros(span: &SpanData) -> u64 {
    epoch_micros(span.end_time).saturating_sub(epoch_micros(span.start_time)).max(1)
}

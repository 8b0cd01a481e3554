//! A trace as one JSON document, written a batch at a time so that memory stays flat.

use std::collections::BTreeMap;
use std::io::{self, Write};

use analysis::model::Run;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use os::threads::side_by_side;
use serde::Serialize;
use text::escaped_json;

use super::batch::{Batch, batches};
use super::jaeger;
use super::resource::resource;
use super::spans::Builder;
use super::tree::{Node, Tree};

const SPANS_AT_A_TIME: usize = 2048;

/// `progress` is told how many more spans have been written.
pub fn write_otlp(run: &Run, out: &mut dyn Write, progress: impl FnMut(usize)) -> io::Result<()> {
    out.write_all(br#"{"resourceSpans":["#)?;
    write_items(&Builder::new(Tree::of(run)), out, progress, |batch, text| {
        let groups = group_spans_by_resource_and_scope(batch.spans, &(&resource(&batch.service)).into());
        groups.iter().try_for_each(|group| push_item(text, group))
    })?;
    out.write_all(b"]}\n")
}

pub fn write_jaeger(run: &Run, out: &mut dyn Write, progress: impl FnMut(usize)) -> io::Result<()> {
    let builder = Builder::new(Tree::of(run));
    let trace_id = builder.span(Node::Root).data.span_context.trace_id();
    write!(out, r#"{{"data":[{{"traceID":"{trace_id}","spans":["#)?;
    write_items(&builder, out, progress, |batch, text| {
        batch.spans.iter().try_for_each(|span| push_item(text, &jaeger::span(&batch.service, span)))
    })?;
    let mut processes = BTreeMap::new();
    for owner in run.launches.iter().map(|launch| Node::Launch(launch.index)).chain([Node::Root]) {
        let service = builder.span(owner).service;
        let process = jaeger::process(&service, &resource(&service));
        processes.insert(service, process);
    }
    out.write_all(br#"],"processes":"#)?;
    escaped_json::write(&mut *out, &processes)?;
    out.write_all(b"}]}\n")
}

/// Writes what is between the brackets of a list.
fn write_items(
    builder: &Builder,
    out: &mut dyn Write,
    mut progress: impl FnMut(usize),
    push_batch: impl Fn(Batch, &mut Vec<u8>) -> io::Result<()> + Sync,
) -> io::Result<()> {
    let encode = |parts: &[Node]| -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        for batch in batches(builder, parts.iter().copied()) {
            push_batch(batch, &mut text)?;
        }
        Ok(text)
    };
    let parts: Vec<_> = builder.tree.parts().collect();
    for (position, chunk) in parts.chunks(SPANS_AT_A_TIME).enumerate() {
        let (former, latter) = chunk.split_at(chunk.len().div_ceil(2));
        let (former, latter) = side_by_side(|| encode(former), || encode(latter));
        let leading_comma = usize::from(position == 0);
        out.write_all(&former?[leading_comma..])?;
        out.write_all(&latter?)?;
        progress(chunk.len());
    }
    Ok(())
}

fn push_item(text: &mut Vec<u8>, item: &impl Serialize) -> io::Result<()> {
    text.push(b',');
    escaped_json::write(text, item)
}

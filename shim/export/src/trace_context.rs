//! The trace that the program which started us is part of, and the one that the programs which we start are.

use std::collections::HashMap;

use journal::ids::{self, CommandNumber, RunId};
use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry::trace::{SpanContext, TraceContextExt as _, TraceFlags, TraceId, TraceState};
use opentelemetry_sdk::propagation::TraceContextPropagator;

use super::spans;

pub const VARIABLE: &str = "TRACEPARENT";
const HEADER: &str = "traceparent";

/// A `TRACEPARENT` that is not valid is ignored, as the standard says.
pub fn incoming() -> Context {
    let header = os::environment::text_variable(VARIABLE).unwrap_or_default().to_lowercase();
    TraceContextPropagator::new().extract(&HashMap::from([(HEADER.to_owned(), header)]))
}

/// The ids of the trace and of the span that a valid `TRACEPARENT` names, in hexadecimal.
pub fn incoming_ids() -> Option<(String, String)> {
    let parent = incoming().span().span_context().clone();
    parent.is_valid().then(|| (parent.trace_id().to_string(), parent.span_id().to_string()))
}

/// The `TRACEPARENT` that puts a program's spans under that of this command, or else under the run's own.
pub fn outgoing(run: &RunId, trace: &ids::TraceId, command: Option<CommandNumber>, is_sampled: bool) -> Option<String> {
    let span = spans::id_of_process(run, command);
    let flags = TraceFlags::default().with_sampled(is_sampled);
    let parent = SpanContext::new(TraceId::from_hex(&trace.0).ok()?, span, flags, true, TraceState::NONE);
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&Context::new().with_remote_span_context(parent), &mut headers);
    headers.remove(HEADER)
}

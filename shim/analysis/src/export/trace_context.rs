//! The trace that the program which started us is part of.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry::trace::TraceContextExt as _;
use opentelemetry_sdk::propagation::TraceContextPropagator;

/// A `TRACEPARENT` that is not valid is ignored, as the standard says.
pub fn incoming() -> Context {
    let header = os::environment::text_variable("TRACEPARENT").unwrap_or_default().to_lowercase();
    TraceContextPropagator::new().extract(&HashMap::from([("traceparent".to_owned(), header)]))
}

/// The ids of the trace and of the span that a valid `TRACEPARENT` names, in hexadecimal.
pub fn incoming_ids() -> Option<(String, String)> {
    let parent = incoming().span().span_context().clone();
    parent.is_valid().then(|| (parent.trace_id().to_string(), parent.span_id().to_string()))
}

//! The trace that the program which started us is part of.

use std::collections::HashMap;

use opentelemetry::Context;
use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry_sdk::propagation::TraceContextPropagator;

/// A `TRACEPARENT` that is not valid is ignored, as the standard says.
pub fn incoming() -> Context {
    let header = os::environment::text_variable("TRACEPARENT").unwrap_or_default().to_lowercase();
    TraceContextPropagator::new().extract(&HashMap::from([("traceparent".to_owned(), header)]))
}

//! Whether the standard variables let a run's spans be sent while it goes on.

use opentelemetry::trace::{SpanKind, TraceId};
use opentelemetry_sdk::trace::{Config, SamplingDecision};

use super::trace_context;

/// The SDK's sampler decides, from `OTEL_TRACES_SAMPLER` and the flags of `TRACEPARENT`.
pub fn is_sampled(trace_id: &journal::ids::TraceId) -> bool {
    let parent = trace_context::incoming();
    let trace_id = TraceId::from_hex(&trace_id.0).unwrap_or(TraceId::INVALID);
    let result = Config::default().sampler.should_sample(Some(&parent), trace_id, "", &SpanKind::Internal, &[], &[]);
    result.decision == SamplingDecision::RecordAndSample
}

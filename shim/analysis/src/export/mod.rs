//! A run as OpenTelemetry spans, in a file or at a collector.

pub mod batch;
pub mod collector;
pub mod destination;
mod feedback;
pub mod files;
mod jaeger;
pub mod live;
pub mod sampling;
mod settled;
mod span_content;
pub mod spans;
pub mod trace_context;
mod transport;
pub mod tree;
mod walk_spans;
mod zipkin;

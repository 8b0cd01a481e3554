//! A run as OpenTelemetry spans, in a file or at a collector.

pub mod collector;
pub mod destination;
mod drafts;
pub mod files;
mod jaeger;
pub mod live;
pub mod spans;
mod zipkin;

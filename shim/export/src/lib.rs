//! How a run reaches a collector, or a file, as OpenTelemetry spans.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod batch;
pub mod collector;
pub mod destination;
mod error;
pub mod files;
mod jaeger;
pub mod live;
mod resource;
pub mod sampling;
mod settled;
mod span_content;
mod span_times;
pub mod spans;
pub mod trace_context;
mod transport;
pub mod tree;
mod walk_spans;
mod zipkin;

pub use error::ExportError;

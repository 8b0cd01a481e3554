//! A span's times in microseconds, as Jaeger and Zipkin want them.

use std::time::SystemTime;

use opentelemetry_sdk::trace::SpanData;
use os::clock;

pub fn epoch_micros(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, clock::micros)
}

/// At least 1, since Zipkin takes 0 to mean unknown.
pub fn length_micros(span: &SpanData) -> u64 {
    epoch_micros(span.end_time).saturating_sub(epoch_micros(span.start_time)).max(1)
}

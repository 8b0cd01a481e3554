//! Both HTTP/2 connections of a relayed call, and the layer that observes what passes between them.
//!
//! They use `h2` directly, because only it tells which stream a call is on and which code a caller reset it with.

pub mod bodies;
mod body_start;
mod call_streams;
mod downstream;
mod frame_socket;
pub mod frames;
pub mod observe;
mod streams;
mod target;
#[cfg(test)]
mod tests;
mod upstream;
mod wire;

pub use body_start::BodyStart;
use bytes::Bytes;
pub use call_streams::CallStreams;
pub use downstream::{Notices, serve};
use http::{Request, Response};
use journal::event::{Abort, Exchange};
use journal::ids::CallNumber;
pub use os::socket::Socket;
pub use target::Target;
pub use upstream::Upstream;
#[cfg(feature = "fuzzing")]
pub use wire::Wire;

pub const PROVIDER_GONE: Abort = Abort::Lost { by: journal::event::Party::Provider };

pub type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, Abort>;
/// Whatever answers calls: a provider, or layers in front of one.
pub type Relay = tower::util::BoxCloneService<Request<Body>, Response<Body>, Abort>;
pub type Answer = std::pin::Pin<Box<dyn Future<Output = Result<Response<Body>, Abort>> + Send>>;

/// What a slow receiver can make us hold of one stream, besides `SEND_BUFFER`.
const STREAM_WINDOW: u32 = 1024 * 1024;
/// As large as HTTP/2 allows: in grpc-go one stalled stream never holds up another, and so it is here.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;
const SEND_BUFFER: usize = 256 * 1024;
/// grpc-go's limit.
const HEADER_LIST_LIMIT: u32 = 16 * 1024 * 1024;

/// Applies the settings that both connections share. The two `h2` builders have no trait in common.
macro_rules! with_limits {
    ($builder:expr) => {
        $builder
            .initial_window_size($crate::relay::STREAM_WINDOW)
            .initial_connection_window_size($crate::relay::CONNECTION_WINDOW)
            .max_send_buffer_size($crate::relay::SEND_BUFFER)
            .max_header_list_size($crate::relay::HEADER_LIST_LIMIT)
            .max_pending_accept_reset_streams(usize::MAX)
            .max_local_error_reset_streams(None)
    };
}
use with_limits;

/// On a request: the size of the CLI's log when it reached the journal's layer.
#[derive(Clone, Copy)]
pub struct ArrivedAt(pub journal::ids::LogPosition);

/// The number that the journal's layer has given to a call.
pub fn call_number(extensions: &http::Extensions) -> Option<CallNumber> {
    extensions.get::<Exchange>()?.call()
}

//! The two halves of an `h2` stream as bodies, with flow control carried from one connection to the other.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::{RecvStream, SendStream};
use http_body::{Body as _, Frame};
use http_body_util::BodyExt as _;
use journal::event::Abort;
use os::clock;
use os::clock::Timestamp;
use os::threads::lock;

use super::Body;
use super::wire::{Sent, WireStream};

/// A peer's side of a stream. Its window reopens only as the body is read.
pub struct Incoming<G> {
    stream: RecvStream,
    on_wire: Arc<WireStream>,
    _guard: G,
}

impl<G: Send + Unpin + 'static> Incoming<G> {
    /// `guard` is dropped with the body.
    pub fn body(stream: RecvStream, on_wire: Arc<WireStream>, guard: G) -> Body {
        Self { stream, on_wire, _guard: guard }.boxed_unsync()
    }
}

impl<G: Unpin> http_body::Body for Incoming<G> {
    type Data = Bytes;
    type Error = Abort;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Result<Frame<Bytes>, Abort>>> {
        let next = match ready!(self.stream.poll_data(context)) {
            Some(data) => Some(data.map(|data| {
                let _ = self.stream.flow_control().release_capacity(data.len());
                Frame::data(data)
            })),
            None => {
                ready!(self.stream.poll_trailers(context)).transpose().map(|trailers| trailers.map(Frame::trailers))
            }
        };
        Poll::Ready(next.map(|frame| frame.map_err(|error| self.on_wire.wire.explain(&error))))
    }

    fn is_end_stream(&self) -> bool {
        self.stream.is_end_stream()
    }
}

/// Our side of a stream, after its headers.
#[derive(Clone)]
pub struct Outgoing {
    stream: Arc<Mutex<SendStream<Bytes>>>,
    on_wire: Arc<WireStream>,
}

impl Outgoing {
    pub fn new(stream: SendStream<Bytes>, on_wire: Arc<WireStream>) -> Self {
        Self { stream: Arc::new(Mutex::new(stream)), on_wire }
    }

    pub fn reset(&self, code: u32) {
        lock(&self.stream).send_reset(code.into());
    }

    /// Sends the body, and notes in `queued` what `h2` has taken. An error is the body's. If the receiver stops
    /// listening, this just returns: its own side of the stream tells why.
    pub async fn forward(&self, body: &mut Body, queued: &mut Sent) -> Result<(), Abort> {
        while !queued.ended {
            let frame = body.frame().await.transpose()?;
            let last = frame.is_none() || body.is_end_stream();
            let taken = match frame.unwrap_or(Frame::data(Bytes::new())).into_data() {
                Ok(data) => {
                    // The first piece goes at once, so that it shares a write with the headers.
                    if queued.bytes > 0 && !data.is_empty() && !self.room(data.len()).await {
                        break;
                    }
                    queued.bytes += data.len() as u64;
                    queued.ended = last;
                    lock(&self.stream).send_data(data, last)
                }
                Err(trailers) => {
                    queued.header_blocks += 1;
                    queued.ended = true;
                    lock(&self.stream).send_trailers(trailers.into_trailers().unwrap_or_default())
                }
            };
            if taken.is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Waits until the receiver's window has taken all earlier data and is still open.
    async fn room(&self, wanted: usize) -> bool {
        let mut stall = None;
        lock(&self.stream).reserve_capacity(wanted);
        poll_fn(|context| {
            let mut stream = lock(&self.stream);
            if stream.capacity() > 0 {
                return Poll::Ready(true);
            }
            stall.get_or_insert_with(|| Stall { since: clock::now(), on_wire: &self.on_wire });
            stream.poll_capacity(context).map(|capacity| matches!(capacity, Some(Ok(_))))
        })
        .await
    }
}

/// Counts a wait when it ends, however it ends.
struct Stall<'a> {
    since: Timestamp,
    on_wire: &'a WireStream,
}

impl Drop for Stall<'_> {
    fn drop(&mut self) {
        self.on_wire.add_stall(clock::now() - self.since);
    }
}

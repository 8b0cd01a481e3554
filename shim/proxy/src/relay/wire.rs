//! What the frames of one connection have said about each of its open streams.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};

use journal::event::{Abort, Party, Traffic};
use os::clock::Micros;
use os::threads::lock;

use super::frames::{self, Frame};

/// A peer has reason to send two or three.
const MOST_GO_AWAYS: usize = 8;

#[derive(Clone)]
pub struct Wire(Arc<Mutex<State>>);

struct State {
    peer: Party,
    peer_is_client: bool,
    streams: BTreeMap<u32, Stream>,
    newest_stream: u32,
    /// Oldest first. One that only repeats the code of the last takes its place.
    go_aways: Vec<GoAway>,
    closed: Option<Abort>,
}

#[derive(Clone, Debug)]
pub struct GoAway {
    pub last_stream: u32,
    pub code: u32,
    pub debug: Vec<u8>,
}

#[derive(Default)]
struct Stream {
    received: Traffic,
    written: Sent,
    stalled: Micros,
    reset: Option<Abort>,
    waker: Option<Waker>,
}

/// How much of our side of a stream has been sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    pub header_blocks: u32,
    pub bytes: u64,
    pub ended: bool,
    pub reset: bool,
}

impl Sent {
    fn covers(self, other: Self) -> bool {
        self.header_blocks >= other.header_blocks
            && self.bytes >= other.bytes
            && self.ended >= other.ended
            && self.reset >= other.reset
    }
}

impl Stream {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl Wire {
    pub fn new(peer: Party, peer_is_client: bool) -> Self {
        let streams = BTreeMap::new();
        Self(Arc::new(Mutex::new(State {
            peer,
            peer_is_client,
            streams,
            newest_stream: 0,
            go_aways: Vec::new(),
            closed: None,
        })))
    }

    pub fn received(&self, frame: &Frame) {
        let state = &mut *lock(&self.0);
        // A client's frames arrive before its call is accepted, so the count starts here.
        if state.peer_is_client && frame.kind == frames::HEADERS && frame.stream > state.newest_stream {
            state.newest_stream = frame.stream;
            state.streams.insert(frame.stream, Stream::default());
        }
        if frame.kind == frames::GOAWAY
            && let Some((code, debug)) = frame.error()
        {
            let last_stream = frame.payload.first_chunk().map_or(u32::MAX, |id| u32::from_be_bytes(*id));
            state.go_aways.pop_if(|last| last.code == code);
            state.go_aways.truncate(MOST_GO_AWAYS - 1);
            state.go_aways.push(GoAway { last_stream, code, debug: debug.to_vec() });
        }
        let Some(stream) = state.streams.get_mut(&frame.stream) else { return };
        let length = u64::from(frame.length);
        match (frame.kind, frame.error()) {
            (frames::DATA, _) => {
                stream.received.frames += 1;
                stream.received.bytes += length;
                stream.received.largest_frame = stream.received.largest_frame.max(length);
            }
            (frames::RST_STREAM, Some((code, _))) => {
                stream.reset.get_or_insert(Abort::Reset { code, by: state.peer });
                stream.wake();
            }
            _ if frame.is_header() => stream.received.header_bytes += length,
            _ => {}
        }
    }

    pub fn written(&self, frame: &Frame) {
        let mut state = lock(&self.0);
        let Some(stream) = state.streams.get_mut(&frame.stream) else { return };
        stream.written.header_blocks += u32::from(frame.ends_headers());
        stream.written.ended |= frame.ends_stream();
        match (frame.kind, frame.error()) {
            (frames::DATA, _) => stream.written.bytes += u64::from(frame.length),
            (frames::RST_STREAM, Some((code, _))) => {
                stream.written.reset = true;
                stream.reset.get_or_insert(Abort::Reset { code, by: Party::Shim });
            }
            _ => {}
        }
        stream.wake();
    }

    /// Ends every stream. The first cause given stands.
    pub fn close(&self, cause: Abort) {
        let mut state = lock(&self.0);
        state.closed.get_or_insert(cause);
        state.streams.values_mut().for_each(Stream::wake);
    }

    pub fn go_aways(&self) -> Vec<GoAway> {
        lock(&self.0).go_aways.clone()
    }

    /// How the connection ended, given that the peer ended it. As in Go, a GOAWAY's error outlasts a later NO_ERROR.
    pub fn peer_ending(&self) -> Abort {
        let state = lock(&self.0);
        let by = state.peer;
        let with_error = state.go_aways.iter().find(|frame| frame.code != 0);
        match with_error.or(state.go_aways.first()) {
            Some(frame) => Abort::GoAway { code: frame.code, by },
            None => Abort::Lost { by },
        }
    }

    /// Says who caused an error that `h2` reported on this connection.
    pub fn explain(&self, error: &h2::Error) -> Abort {
        let by = if error.is_remote() { lock(&self.0).peer } else { Party::Shim };
        match error.reason().map(u32::from) {
            Some(code) if error.is_reset() => Abort::Reset { code, by },
            Some(code) if error.is_go_away() && !error.is_remote() => Abort::GoAway { code, by },
            _ => self.peer_ending(),
        }
    }

    /// Keeps count of a stream for as long as the handle lives.
    pub fn track(&self, id: u32) -> Arc<WireStream> {
        lock(&self.0).streams.entry(id).or_default();
        Arc::new(WireStream { wire: self.clone(), id })
    }
}

pub struct WireStream {
    pub wire: Wire,
    pub id: u32,
}

impl WireStream {
    fn with<T>(&self, read: impl FnOnce(&mut Stream, Option<Abort>) -> T) -> T {
        let state = &mut *lock(&self.wire.0);
        let stream = state.streams.entry(self.id).or_default();
        let abort = stream.reset.or(state.closed);
        read(stream, abort)
    }

    /// The peer's frames so far.
    pub fn received(&self) -> Traffic {
        self.with(|stream, _| stream.received)
    }

    /// How long our data has waited for the peer to make room.
    pub fn stalled(&self) -> Micros {
        self.with(|stream, _| stream.stalled)
    }

    pub fn add_stall(&self, length: Micros) {
        self.with(|stream, _| stream.stalled += length);
    }

    pub fn abort(&self) -> Option<Abort> {
        self.with(|_, abort| abort)
    }

    /// Waits until the stream is reset or its connection closes. Only one task may wait on a stream.
    pub async fn aborted(&self) {
        self.until(|_| false).await;
    }

    /// Waits until `queued` is on its way to the peer, or never will be.
    pub async fn flushed(&self, queued: Sent) {
        self.until(|written| written.covers(queued)).await;
    }

    async fn until(&self, enough: impl Fn(Sent) -> bool) {
        poll_fn(|context| {
            self.with(|stream, abort| {
                if abort.is_some() || enough(stream.written) {
                    return Poll::Ready(());
                }
                stream.waker = Some(context.waker().clone());
                Poll::Pending
            })
        })
        .await;
    }
}

impl Drop for WireStream {
    fn drop(&mut self) {
        lock(&self.wire.0).streams.remove(&self.id);
    }
}

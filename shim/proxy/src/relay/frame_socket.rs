//! Sits between `h2` and the socket, inside TLS, and reports each frame to the [`Wire`].
//!
//! It also gathers writes. `h2` flushes after each DATA frame, which would cost a system call and a TLS record apiece.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf as _, BytesMut};
use journal::event::Party;
use os::threads::lock;
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};
use tokio::time::timeout;

use super::Socket;
use super::frames::{Frame, FrameParser};
use super::wire::Wire;

const READ_BUFFER: usize = 128 * 1024;
const WRITE_BUFFER: usize = 128 * 1024;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct FrameSocket {
    inner: Arc<Mutex<Inner>>,
    pub wire: Wire,
}

struct Inner {
    socket: BufReader<Socket>,
    incoming: FrameParser,
    outgoing: FrameParser,
    unsent: BytesMut,
    /// Frames of ours that wait for a gap between those of `h2`.
    injected: Vec<u8>,
    /// Once set, output is discarded. Input is not: a peer that has stopped listening may have answered first.
    write_failed: bool,
}

impl FrameSocket {
    pub fn new(socket: Socket, peer: Party, peer_is_client: bool) -> Self {
        let inner = Inner {
            socket: BufReader::with_capacity(READ_BUFFER, socket),
            incoming: FrameParser::new(peer_is_client),
            outgoing: FrameParser::new(!peer_is_client),
            unsent: BytesMut::new(),
            injected: Vec::new(),
            write_failed: false,
        };
        Self { inner: Arc::new(Mutex::new(inner)), wire: Wire::new(peer, peer_is_client) }
    }

    /// Runs a future that uses this socket, and sends what each poll of it wrote.
    pub async fn drive<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        poll_fn(|context| {
            let progress = future.as_mut().poll(context);
            let _ = lock(&self.inner).poll_send(context);
            progress
        })
        .await
    }

    /// Sends a frame that `h2` cannot: it has no way to send a GOAWAY with a given code and keep streams open.
    pub fn inject(&self, frame: &Frame) {
        let mut inner = lock(&self.inner);
        inner.injected.extend(frame.encode());
        inner.admit_injected();
    }

    /// Sends what is left and closes our side, then waits for the peer to close its own. A peer that wrote to a
    /// socket already gone would fail on that, and never read our last frames.
    pub async fn close(&self) {
        let closing = async {
            poll_fn(|context| {
                let mut inner = lock(&self.inner);
                ready!(inner.poll_send(context));
                Pin::new(&mut inner.socket).poll_shutdown(context)
            })
            .await?;
            tokio::io::copy(&mut self.clone(), &mut tokio::io::sink()).await
        };
        let _ = timeout(CLOSE_TIMEOUT, closing).await;
    }
}

impl Inner {
    fn admit_injected(&mut self) {
        if !self.injected.is_empty() && self.outgoing.is_between_frames() {
            self.unsent.extend_from_slice(&std::mem::take(&mut self.injected));
        }
    }

    fn poll_send(&mut self, context: &mut Context) -> Poll<()> {
        while !self.unsent.is_empty() && !self.write_failed {
            match ready!(Pin::new(&mut self.socket).poll_write(context, &self.unsent)) {
                Ok(0) | Err(_) => self.write_failed = true,
                Ok(count) => self.unsent.advance(count),
            }
        }
        self.unsent.clear();
        self.write_failed = self.write_failed || ready!(Pin::new(&mut self.socket).poll_flush(context)).is_err();
        Poll::Ready(())
    }
}

impl AsyncRead for FrameSocket {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let mut inner = lock(&self.inner);
        let start = buffer.filled().len();
        ready!(Pin::new(&mut inner.socket).poll_read(context, buffer))?;
        inner.incoming.feed(&buffer.filled()[start..], |frame| self.wire.received(frame));
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for FrameSocket {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(self: Pin<&mut Self>, context: &mut Context, parts: &[IoSlice]) -> Poll<io::Result<usize>> {
        let mut inner = lock(&self.inner);
        if inner.unsent.len() >= WRITE_BUFFER {
            ready!(inner.poll_send(context));
        }
        for part in parts {
            inner.unsent.extend_from_slice(part);
            inner.outgoing.feed(part, |frame| self.wire.written(frame));
        }
        inner.admit_injected();
        Poll::Ready(Ok(parts.iter().map(|part| part.len()).sum()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// Left to [`FrameSocket::drive`].
    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// Left to [`FrameSocket::close`].
    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

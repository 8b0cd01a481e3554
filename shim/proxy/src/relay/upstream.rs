//! The connection on which we are the client, as a tower service.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use h2::client::{Connection, SendRequest};
use http::{Request, Response};
use http_body::Body as _;
use journal::event::{Abort, Party};
use tokio::task::AbortHandle;
use tracing::Instrument as _;

use super::call_streams::CallStreams;
use super::downstream::{Notice, Notices};
use super::frame_socket::FrameSocket;
use super::streams::{Incoming, Outgoing};
use super::wire::{Sent, Wire};
use super::{Answer, Body, Socket, with_limits};

/// Sends no pings: grpc-go closes a connection that pings during a long, quiet call.
#[derive(Clone)]
pub struct Upstream {
    requests: SendRequest<Bytes>,
    wire: Wire,
}

impl Upstream {
    pub async fn connect(socket: Socket, callee: Party, notices: Notices) -> Result<Self, Abort> {
        let frame_socket = FrameSocket::new(socket, callee, false);
        let handshake = with_limits!(h2::client::Builder::new()).enable_push(false).handshake(frame_socket.clone());
        let (requests, connection) = handshake.await.map_err(|error| frame_socket.wire.explain(&error))?;
        let wire = frame_socket.wire.clone();
        tokio::spawn(
            drive(frame_socket, connection, notices).instrument(tracing::debug_span!("upstream", to = callee.key())),
        );
        Ok(Self { requests, wire })
    }

    pub fn forward(&self, request: Request<Body>) -> Answer {
        match self.send(request) {
            Ok(answer) => answer,
            Err(error) => Box::pin(std::future::ready(Err(explain_unanswered(&self.wire, u32::MAX, &error)))),
        }
    }

    fn send(&self, request: Request<Body>) -> Result<Answer, h2::Error> {
        let (head, body) = request.into_parts();
        let streams = CallStreams::of(&head.extensions);
        let ended = body.is_end_stream();
        // A fresh handle, because one that has a stream waiting to open refuses the next.
        let (response, stream) = self.requests.clone().send_request(Request::from_parts(head, ()), ended)?;
        let on_wire = self.wire.track(stream.stream_id().as_u32());
        tracing::debug!(upstream_stream = on_wire.id, "forwarded");
        let _ = streams.callee.set(on_wire.clone());
        let outgoing = Outgoing::new(stream, on_wire.clone());
        let sending = if ended { None } else { start_sending(body, outgoing.clone()) };
        let guard = ResetOnDrop { outgoing, streams, sending };
        Ok(Box::pin(async move {
            let response: Response<_> =
                response.await.map_err(|error| explain_unanswered(&on_wire.wire, on_wire.id, &error))?;
            Ok(response.map(|stream| Incoming::body(stream, on_wire, guard)))
        }))
    }
}

impl tower::Service<Request<Body>> for Upstream {
    type Response = Response<Body>;
    type Error = Abort;
    type Future = Answer;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Abort>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Answer {
        self.forward(request)
    }
}

/// A stream that the peer's GOAWAY left out never reached its code. One that could not be opened counts as the last.
fn explain_unanswered(wire: &Wire, stream: u32, error: &h2::Error) -> Abort {
    match (wire.explain(error), wire.go_aways().pop()) {
        (Abort::GoAway { code, by }, Some(frame)) if stream > frame.last_stream => Abort::Refused { code, by },
        (other, _) => other,
    }
}

/// The request gets a task of its own, since a response may begin before it ends. Most requests are whole when they
/// arrive, and need none.
fn start_sending(mut body: Body, outgoing: Outgoing) -> Option<AbortHandle> {
    let mut sending = Box::pin(async move {
        match outgoing.forward(&mut body, &mut Sent::default()).await {
            Ok(()) => {}
            Err(Abort::Reset { code, .. }) => outgoing.reset(code),
            Err(_) => outgoing.reset(Abort::CANCEL),
        }
    });
    let first_poll = sending.as_mut().poll(&mut Context::from_waker(Waker::noop()));
    first_poll.is_pending().then(|| tokio::spawn(sending).abort_handle())
}

/// Gives the callee the caller's own reset code when the call is dropped. On a finished stream it does nothing.
struct ResetOnDrop {
    outgoing: Outgoing,
    streams: CallStreams,
    sending: Option<AbortHandle>,
}

impl Drop for ResetOnDrop {
    fn drop(&mut self) {
        self.outgoing.reset(match self.streams.caller_abort() {
            Some(Abort::Reset { code, .. }) => code,
            _ => Abort::CANCEL,
        });
        if let Some(sending) = &self.sending {
            sending.abort();
        }
    }
}

async fn drive(frame_socket: FrameSocket, mut connection: Connection<FrameSocket, Bytes>, notices: Notices) {
    let mut announced = 0;
    let running = pin!(poll_fn(|context| {
        let progress = Pin::new(&mut connection).poll(context);
        for frame in frame_socket.wire.go_aways().into_iter().skip(announced) {
            announced += 1;
            let _ = notices.send(Notice::GoAway { code: frame.code, debug: frame.debug });
        }
        progress
    }));
    let ending = match frame_socket.drive(running).await {
        Ok(()) => frame_socket.wire.peer_ending(),
        Err(error) => frame_socket.wire.explain(&error),
    };
    tracing::debug!(%ending, "closed");
    frame_socket.wire.close(ending);
    drop(connection);
    let _ = notices.send(Notice::Closed(ending));
    frame_socket.close().await;
}

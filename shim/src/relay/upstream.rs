//! The leg on which we are the client, as a tower service.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use facts::event::{Abort, Party};
use h2::client::{Connection, SendRequest};
use http::{Request, Response};
use http_body::Body as _;
use tokio::task::AbortHandle;

use super::downstream::{Notice, Notices};
use super::probe::Probe;
use super::streams::{Incoming, Outgoing};
use super::tap::Tap;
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
        let tap = Tap::new(socket, callee, false);
        let handshake = with_limits!(h2::client::Builder::new()).enable_push(false).handshake(tap.clone());
        let (requests, connection) = handshake.await.map_err(|error| tap.wire.explain(&error))?;
        let wire = tap.wire.clone();
        tokio::spawn(drive(tap, connection, notices));
        Ok(Self { requests, wire })
    }

    fn send(&self, request: Request<Body>) -> Result<Answer, h2::Error> {
        let (head, body) = request.into_parts();
        let probe = Probe::of(&head.extensions);
        let ended = body.is_end_stream();
        // A fresh handle, because one that has a stream waiting to open refuses the next.
        let (response, stream) = self.requests.clone().send_request(Request::from_parts(head, ()), ended)?;
        let on_wire = self.wire.track(stream.stream_id().as_u32());
        let _ = probe.callee.set(on_wire.clone());
        let outgoing = Outgoing::new(stream, on_wire.clone());
        let sending = if ended { None } else { start_sending(body, outgoing.clone()) };
        let guard = ResetOnDrop { outgoing, probe, sending };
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
        self.send(request)
            .unwrap_or_else(|error| Box::pin(std::future::ready(Err(explain_unanswered(&self.wire, u32::MAX, &error)))))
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
    probe: Probe,
    sending: Option<AbortHandle>,
}

impl Drop for ResetOnDrop {
    fn drop(&mut self) {
        self.outgoing.reset(match self.probe.caller_abort() {
            Some(Abort::Reset { code, .. }) => code,
            _ => Abort::CANCEL,
        });
        if let Some(sending) = &self.sending {
            sending.abort();
        }
    }
}

async fn drive(tap: Tap, mut connection: Connection<Tap, Bytes>, notices: Notices) {
    let mut announced = 0;
    let running = pin!(poll_fn(|context| {
        let progress = Pin::new(&mut connection).poll(context);
        for frame in tap.wire.go_aways().into_iter().skip(announced) {
            announced += 1;
            let _ = notices.send(Notice::GoAway { code: frame.code, debug: frame.debug });
        }
        progress
    }));
    let ending = match tap.drive(running).await {
        Ok(()) => tap.wire.peer_ending(),
        Err(error) => tap.wire.explain(&error),
    };
    tracing::debug!(%ending, "upstream connection ended");
    tap.wire.close(ending);
    drop(connection);
    let _ = notices.send(Notice::Closed(ending));
    tap.close().await;
}

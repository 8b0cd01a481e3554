//! The connection on which we are the server. Each stream becomes a call of the service, and ends as that call did.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use bytes::Bytes;
use h2::server::{Connection, SendResponse};
use h2::{Reason, RecvStream};
use http::{Request, Response};
use http_body::Body as _;
use journal::event::{Abort, Party};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout};
use tower::{Service as _, ServiceExt as _};
use tracing::Instrument as _;

use super::call_streams::CallStreams;
use super::frame_socket::FrameSocket;
use super::frames::Frame;
use super::streams::{Incoming, Outgoing};
use super::wire::{Sent, WireStream};
use super::{Answer, Body, Relay, Socket, with_limits};

/// How long data that came before an abort may take to reach a caller that is slow to read it.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// What happened to the other connection as a whole, so that this one can do the same.
pub enum Notice {
    GoAway { code: u32, debug: Vec<u8> },
    Closed(Abort),
}

pub type Notices = mpsc::UnboundedSender<Notice>;

/// Serves one connection until its caller or the far side ends it. `before_close` is told why, and can put off the closing.
pub async fn serve<F: Future<Output = ()>>(
    socket: Socket,
    caller: Party,
    service: Relay,
    notices: mpsc::UnboundedReceiver<Notice>,
    before_close: impl FnOnce(Abort) -> F,
) {
    static CONNECTIONS: AtomicU32 = AtomicU32::new(1);
    let number = CONNECTIONS.fetch_add(1, Ordering::Relaxed);
    let span = tracing::debug_span!("connection", number, from = caller.key());
    serve_streams(socket, caller, service, notices, before_close).instrument(span).await;
}

async fn serve_streams<F: Future<Output = ()>>(
    socket: Socket,
    caller: Party,
    service: Relay,
    notices: mpsc::UnboundedReceiver<Notice>,
    before_close: impl FnOnce(Abort) -> F,
) {
    tracing::debug!("accepted");
    let frame_socket = FrameSocket::new(socket, caller, true);
    let mut downstream = Downstream {
        frame_socket: frame_socket.clone(),
        calls: JoinSet::new(),
        cut_off: Vec::new(),
        newest: 0,
        sent_go_away: false,
    };
    let ending =
        match frame_socket.drive(with_limits!(h2::server::Builder::new()).handshake(frame_socket.clone())).await {
            Ok(mut connection) => frame_socket.drive(downstream.run(&mut connection, service, notices)).await,
            Err(error) => frame_socket.wire.explain(&error),
        };
    tracing::debug!(%ending, "closed");
    frame_socket.wire.close(ending);
    before_close(ending).await;
    frame_socket.close().await;
    while downstream.calls.join_next().await.is_some() {}
}

struct Downstream {
    frame_socket: FrameSocket,
    calls: JoinSet<Option<CutOff>>,
    cut_off: Vec<CutOff>,
    newest: u32,
    sent_go_away: bool,
}

/// A call that ends with its connection. Its handle is held until then, because dropping it would send a reset.
struct CutOff {
    cause: Abort,
    _respond: SendResponse<Bytes>,
}

impl Downstream {
    async fn run(
        &mut self,
        connection: &mut Connection<FrameSocket, Bytes>,
        mut service: Relay,
        mut notices: mpsc::UnboundedReceiver<Notice>,
    ) -> Abort {
        // Once the callee is gone, the answers that it gave in time are still delivered.
        let mut closing: Option<(Abort, Instant)> = None;
        loop {
            let deadline = async {
                match closing {
                    Some((_, deadline)) => sleep_until(deadline).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(notice) = notices.recv() => match notice {
                    Notice::GoAway { code, debug } => self.go_away(code, &debug),
                    Notice::Closed(cause) => closing = closing.or(Some((cause, Instant::now() + FLUSH_TIMEOUT))),
                },
                Some(finished) = self.calls.join_next() => if let Ok(Some(call)) = finished {
                    closing = closing.or(Some((call.cause, Instant::now() + FLUSH_TIMEOUT)));
                    self.cut_off.push(call);
                },
                next = connection.accept() => match next {
                    Some(Ok((request, respond))) => self.start(request, respond, &mut service),
                    Some(Err(error)) => return self.frame_socket.wire.explain(&error),
                    None => return self.frame_socket.wire.peer_ending(),
                },
                () = deadline => {}
            }
            if let Some((cause, deadline)) = closing
                && (self.calls.is_empty() || Instant::now() >= deadline)
            {
                if let Abort::GoAway { code, .. } = cause
                    && !self.sent_go_away
                {
                    self.go_away(code, &[]);
                }
                return cause;
            }
        }
    }

    fn start(&mut self, request: Request<RecvStream>, mut respond: SendResponse<Bytes>, service: &mut Relay) {
        let on_wire = self.frame_socket.wire.track(respond.stream_id().as_u32());
        // Our GOAWAY told the caller that later streams were not taken, so it sends them again elsewhere.
        if self.sent_go_away {
            tracing::debug!(stream = on_wire.id, "refusing a stream after GOAWAY");
            return respond.send_reset(Reason::REFUSED_STREAM);
        }
        self.newest = on_wire.id;
        let span = tracing::debug_span!("call", stream = on_wire.id, path = request.uri().path());
        let mut request = request.map(|stream| Incoming::body(stream, on_wire.clone(), ()));
        request.extensions_mut().insert(CallStreams { caller: Some(on_wire.clone()), ..CallStreams::default() });
        let response = span.in_scope(|| call(service, request));
        self.calls.spawn(answer(response, respond, on_wire).instrument(span));
    }

    fn go_away(&mut self, code: u32, debug: &[u8]) {
        tracing::debug!(code, "sending GOAWAY");
        self.sent_go_away = true;
        self.frame_socket.inject(&Frame::go_away(self.newest, code, debug));
    }
}

/// A copy of the service is a copy of every layer, so one is made only for a call that has to wait.
fn call(service: &mut Relay, request: Request<Body>) -> Answer {
    match service.poll_ready(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(())) => service.call(request),
        _ => Box::pin(service.clone().oneshot(request)),
    }
}

async fn answer(response: Answer, mut respond: SendResponse<Bytes>, on_wire: Arc<WireStream>) -> Option<CutOff> {
    let mut queued = Sent::default();
    let relaying = async {
        let (head, mut body) = response.await?.into_parts();
        // A response that is only trailers must stay one HEADERS frame.
        let ended = body.is_end_stream();
        let Ok(stream) = respond.send_response(Response::from_parts(head, ()), ended) else { return Ok(()) };
        queued = Sent { header_blocks: 1, ended, ..Sent::default() };
        let outgoing = Outgoing::new(stream, on_wire.clone());
        outgoing.forward(&mut body, &mut queued).await
    };
    let result = tokio::select! {
        biased;
        result = relaying => result,
        () = on_wire.aborted() => return None,
    };
    let Err(cause) = result else {
        on_wire.flushed(queued).await;
        return None;
    };
    tracing::debug!(%cause, "cutting the call off");
    // A reset discards whatever is still queued.
    let _ = timeout(FLUSH_TIMEOUT, on_wire.flushed(queued)).await;
    respond.send_reset(match cause {
        Abort::Reset { code, .. } => code.into(),
        Abort::Refused { .. } => Reason::REFUSED_STREAM,
        Abort::GoAway { .. } | Abort::Lost { .. } => return Some(CutOff { cause, _respond: respond }),
    });
    let _ = timeout(FLUSH_TIMEOUT, on_wire.flushed(Sent { reset: true, ..Sent::default() })).await;
    None
}

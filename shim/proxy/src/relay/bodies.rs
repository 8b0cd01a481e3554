//! Bodies that the shim makes itself, or puts back together after looking at their start.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body::Frame;
use http_body_util::BodyExt as _;
use journal::event::{Abort, Party, Refused};

use super::Body;

/// Go's client reports a reset that arrives with the headers as if there had been none.
pub const TIME_TO_READ_HEADERS: Duration = Duration::from_millis(50);

pub type Item = Result<Frame<Bytes>, Abort>;

/// Gives `first`, then whatever `rest` has.
pub fn prepend(first: impl IntoIterator<Item = Item>, rest: Body) -> Body {
    Prepended { first: first.into_iter().collect(), rest }.boxed_unsync()
}

struct Prepended {
    first: VecDeque<Item>,
    rest: Body,
}

impl http_body::Body for Prepended {
    type Data = Bytes;
    type Error = Abort;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Item>> {
        match self.first.pop_front() {
            Some(item) => Poll::Ready(Some(item)),
            None => Pin::new(&mut self.rest).poll_frame(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.first.is_empty() && self.rest.is_end_stream()
    }
}

/// A body that `produce` writes, one frame ahead of its reader. It stops when the body is dropped.
pub fn generate<F: Future<Output = ()> + Send + 'static>(
    produce: impl FnOnce(tokio::sync::mpsc::Sender<Item>) -> F,
) -> Body {
    let (sender, frames) = tokio::sync::mpsc::channel(1);
    let reader = sender.clone();
    let producing = produce(sender);
    tokio::spawn(async move {
        tokio::select! {
            () = producing => {}
            () = reader.closed() => {}
        }
    });
    http_body_util::StreamBody::new(tokio_stream::wrappers::ReceiverStream::new(frames)).boxed_unsync()
}

/// `last` is the trailers, or an abort.
pub fn whole(data: impl Into<Bytes>, last: Option<Item>) -> Body {
    let data = data.into();
    let mut items = Vec::new();
    if !data.is_empty() {
        items.push(Ok(Frame::data(data)));
    }
    if let Some(last) = last {
        items.push(last);
    }
    prepend(items, Body::default())
}

pub fn grpc_request(path: &str, body: impl Into<Bytes>) -> Result<Request<Body>, Abort> {
    let request = Request::post(format!("https://localhost{path}"))
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    request.body(whole(body, None)).map_err(|_| Abort::Lost { by: Party::Shim })
}

pub fn grpc_response(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response.headers_mut().insert("content-type", HeaderValue::from_static("application/grpc"));
    response
}

pub fn grpc_trailers(status: u32, message: &str) -> HeaderMap {
    const ESCAPED: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b'%');
    let mut trailers = HeaderMap::new();
    trailers.insert("grpc-status", status.into());
    if let Ok(message) = percent_encoding::utf8_percent_encode(message, ESCAPED).to_string().try_into() {
        trailers.insert("grpc-message", message);
    }
    trailers
}

/// A response that is only trailers.
pub fn grpc_failure(status: u32, message: &str) -> Response<Body> {
    let mut response = grpc_response(Body::default());
    response.headers_mut().extend(grpc_trailers(status, message));
    response
}

/// A failure that the journal is to show as tfshim's own.
pub fn refusal(why: Refused, status: u32, message: &str) -> Response<Body> {
    let mut response = grpc_failure(status, message);
    response.extensions_mut().insert(why);
    response
}

pub fn grpc_answer(body: impl Into<Bytes>, status: u32, message: &str) -> Response<Body> {
    grpc_response(whole(body, Some(Ok(Frame::trailers(grpc_trailers(status, message))))))
}

pub fn grpc_message(headers: &HeaderMap) -> String {
    let written = headers.get("grpc-message").map_or(&[][..], HeaderValue::as_bytes);
    percent_encoding::percent_decode(written).decode_utf8_lossy().into_owned()
}

pub fn grpc_status(headers: &HeaderMap) -> Option<u32> {
    headers.get("grpc-status")?.to_str().ok()?.parse().ok()
}

//! A local HTTP server that stands in for a cloud API or a collector, and remembers what it was sent.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, Request, Response, Version};
use http_body_util::{BodyExt as _, Full, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_stream::StreamExt as _;

use crate::pki::Pki;

/// Go never sends a loopback address through a proxy, so the tests give their API a name.
pub const API_HOST: &str = "api.example.test";
pub const OTHER_HOST: &str = "other.example.test";

#[derive(Clone, Copy, PartialEq)]
pub enum Speaks {
    Plain,
    Http1,
    Http2,
    /// Asks for a client certificate from its own authority.
    Http2ToKnownClients,
}

#[derive(Clone, Debug)]
pub struct Seen {
    pub method: String,
    pub target: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
}

pub enum Reply {
    With(u16, String),
    WithHeader(u16, (&'static str, String), String),
    /// Status 200, with these headers.
    Exactly(Vec<(&'static str, &'static str)>, Vec<u8>),
    /// Status 429, with `Retry-After` in seconds.
    Busy(u32),
    /// Status 200, with a protobuf message.
    Message(Vec<u8>),
    /// An empty message, and status OK.
    Grpc,
    /// INTERNAL_ERROR, after the headers.
    Reset,
    Never,
    After(Duration, Box<Reply>),
}

type Handler = Arc<dyn Fn(Seen) -> Reply + Send + Sync>;
type Body = http_body_util::combinators::UnsyncBoxBody<Bytes, h2::Error>;

/// Serves connections on a thread of its own until it is dropped.
pub struct Listening {
    pub address: String,
    _stop: tokio::sync::oneshot::Sender<()>,
}

impl Listening {
    pub fn start<F: Future<Output = ()> + Send + 'static>(serve: impl Fn(TcpStream) -> F + Send + 'static) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (stop, stopped) = tokio::sync::oneshot::channel();
        let accept = async move {
            let listener = TcpListener::from_std(listener).unwrap();
            while let Ok((socket, _)) = listener.accept().await {
                socket.set_nodelay(true).unwrap();
                tokio::spawn(serve(socket));
            }
        };
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(accept);
            let _ = runtime.block_on(stopped);
        });
        Self { address, _stop: stop }
    }
}

pub struct Server {
    pub address: String,
    pub pki: Pki,
    seen: Arc<Mutex<Vec<Seen>>>,
    _listening: Listening,
}

impl Server {
    pub fn start(speaks: Speaks, reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Self {
        let pki = Pki::generate();
        let seen = Arc::<Mutex<Vec<Seen>>>::default();
        let protocol = if speaks == Speaks::Http1 { "http/1.1" } else { "h2" };
        let tls = pki.acceptor(protocol, speaks == Speaks::Http2ToKnownClients);
        let log = seen.clone();
        let handler: Handler = Arc::new(move |request| {
            log.lock().unwrap().push(request.clone());
            reply(&request)
        });
        let listening = Listening::start(move |socket| accept(socket, speaks, tls.clone(), handler.clone()));
        Self { address: listening.address.clone(), pki, seen, _listening: listening }
    }

    pub fn seen(&self) -> Vec<Seen> {
        self.seen.lock().unwrap().clone()
    }
}

async fn accept(socket: TcpStream, speaks: Speaks, tls: TlsAcceptor, handler: Handler) {
    if speaks == Speaks::Plain {
        serve(socket, speaks, handler).await;
    } else if let Ok(socket) = tls.accept(socket).await {
        let is_http2 = socket.get_ref().1.alpn_protocol() == Some(b"h2");
        serve(socket, if is_http2 { Speaks::Http2 } else { Speaks::Http1 }, handler).await;
    }
}

async fn serve(socket: impl AsyncRead + AsyncWrite + Unpin + Send + 'static, speaks: Speaks, handler: Handler) {
    let service = hyper::service::service_fn(move |request| answer(request, handler.clone()));
    let _ = match speaks {
        Speaks::Http2 => {
            http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), service).await
        }
        _ => http1::Builder::new().serve_connection(TokioIo::new(socket), service).await,
    };
}

async fn answer(request: Request<Incoming>, handler: Handler) -> Result<Response<Body>, hyper::Error> {
    let (head, body) = request.into_parts();
    let method = head.method.to_string();
    let target = head.uri.to_string();
    let seen =
        Seen { method, target, version: head.version, headers: head.headers, body: body.collect().await?.to_bytes() };
    let frames = |frames: Vec<Result<Frame<Bytes>, h2::Error>>| {
        // The pause is part of the reply: Go reports a reset that arrives with the headers as if there had been none.
        let paced = tokio_stream::iter(frames).then(|frame| async {
            tokio::time::sleep(Duration::from_millis(20)).await;
            frame
        });
        StreamBody::new(paced).boxed_unsync()
    };
    let whole = |body: Vec<u8>| Full::from(body).map_err(|never| match never {}).boxed_unsync();
    let mut response = Response::builder();
    let mut reply = handler(seen);
    while let Reply::After(delay, later) = reply {
        tokio::time::sleep(delay).await;
        reply = *later;
    }
    let (status, content_type, body) = match reply {
        Reply::With(status, body) => (status, "application/json", whole(body.into())),
        Reply::WithHeader(status, (name, value), body) => {
            response = response.header(name, value);
            (status, "application/json", whole(body.into()))
        }
        Reply::Exactly(headers, body) => {
            let response = headers.into_iter().fold(response, |response, (name, value)| response.header(name, value));
            return Ok(response.body(whole(body)).unwrap());
        }
        Reply::Busy(seconds) => {
            response = response.header("retry-after", seconds);
            (429, "application/json", whole(Vec::new()))
        }
        Reply::Message(message) => (200, "application/x-protobuf", whole(message)),
        Reply::Grpc => {
            let trailers = HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
            (200, "application/grpc", frames(vec![Ok(Frame::data(vec![0; 5].into())), Ok(Frame::trailers(trailers))]))
        }
        Reply::Reset => (200, "application/json", frames(vec![Err(h2::Reason::INTERNAL_ERROR.into())])),
        Reply::Never | Reply::After(..) => std::future::pending().await,
    };
    Ok(response.status(status).header("content-type", content_type).body(body).unwrap())
}

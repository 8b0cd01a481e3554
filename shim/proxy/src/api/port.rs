//! The proxy's own port: who may use it, CONNECT, and plain HTTP.

use std::sync::Arc;
use std::time::Duration;

use facts::event::Abort;
use http::header::{PROXY_AUTHENTICATE, PROXY_AUTHORIZATION};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::ext::ReasonPhrase;
use hyper_util::rt::TokioIo;
use os::clock;
use tokio::net::TcpListener;
use tower::{ServiceExt as _, service_fn};
use tracing::Instrument as _;

use super::observer::Timings;
use super::{Proxy, connection, http1};
use crate::relay::{Body, Relay, Target};

pub async fn accept(listener: TcpListener, proxy: Arc<Proxy>) {
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // Out of descriptors, most likely. Trying again at once would spin.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let _ = socket.set_nodelay(true);
        let proxy = proxy.clone();
        let service = Relay::new(service_fn(move |request| answer(proxy.clone(), request)));
        tokio::spawn(http1::serve(Box::new(socket), service, std::future::pending()));
    }
}

async fn answer(proxy: Arc<Proxy>, mut request: Request<Body>) -> Result<Response<Body>, Abort> {
    let offered = request.headers_mut().remove(PROXY_AUTHORIZATION).unwrap_or(HeaderValue::from_static(""));
    if aws_lc_rs::constant_time::verify_slices_are_equal(offered.as_bytes(), proxy.credentials.as_bytes()).is_err() {
        let mut refusal = with_status(StatusCode::PROXY_AUTHENTICATION_REQUIRED);
        refusal.headers_mut().insert(PROXY_AUTHENTICATE, HeaderValue::from_static("Basic realm=\"tfshim\""));
        return Ok(refusal);
    }
    let Some(target) = Target::of(request.uri(), 80) else { return Ok(with_status(StatusCode::BAD_REQUEST)) };
    if request.method() == Method::CONNECT {
        Ok(open_tunnel(proxy, target, request).await)
    } else {
        forward_plain(&proxy, &target, request).await
    }
}

async fn open_tunnel(proxy: Arc<Proxy>, target: Target, request: Request<Body>) -> Response<Body> {
    let started = clock::now();
    let server = match proxy.api_journal.connect(&target, "CONNECT", proxy.dialer.tunnel(&target, "https")).await {
        Ok(server) => server,
        Err(reason) => {
            // Go shows the user a proxy's reason phrase, and nothing else.
            let mut failure = with_status(StatusCode::BAD_GATEWAY);
            if let Ok(reason) = ReasonPhrase::try_from(format!("tfshim cannot reach {target}: {reason}")) {
                failure.extensions_mut().insert(reason);
            }
            return failure;
        }
    };
    let connect = clock::now() - started;
    let span = tracing::debug_span!("api connection", %target);
    let tunnel = async move {
        if let Ok(provider) = hyper::upgrade::on(request).await {
            connection::intercept_or_tunnel(&proxy, &target, Box::new(TokioIo::new(provider)), server, connect).await;
        }
    };
    tokio::spawn(tunnel.instrument(span));
    with_status(StatusCode::OK)
}

/// Each request gets a connection of its own, since the next may be for another host.
async fn forward_plain(proxy: &Proxy, target: &Target, mut request: Request<Body>) -> Result<Response<Body>, Abort> {
    let started = clock::now();
    let method = request.method().clone();
    let connected = proxy.api_journal.connect(target, method.as_str(), proxy.dialer.plain(target)).await;
    let (socket, next_proxy) = connected.map_err(|_| http1::SERVER_GONE)?;
    request.headers_mut().remove("proxy-connection");
    match next_proxy {
        Some(next) => {
            if let Some(credentials) = next.authorization() {
                request.headers_mut().insert(PROXY_AUTHORIZATION, credentials);
            }
        }
        None => *request.uri_mut() = request.uri().path_and_query().cloned().map(Into::into).unwrap_or_default(),
    }
    let (server, _closed) = http1::connect(socket).await?;
    proxy.layers(target, Timings { connect: clock::now() - started, tls: None }, server).oneshot(request).await
}

fn with_status(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::default());
    *response.status_mut() = status;
    response
}

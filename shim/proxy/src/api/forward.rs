//! Takes a CONNECT, or a request in plain HTTP, to the real server.

use std::sync::Arc;

use http::header::PROXY_AUTHORIZATION;
use http::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use journal::event::Abort;
use os::clock;
use tower::ServiceExt as _;
use tracing::Instrument as _;

use super::observer::Timings;
use super::{Proxy, connection, http1, port};
use crate::relay::{Body, Target};

pub async fn answer(proxy: Arc<Proxy>, target: Target, request: Request<Body>) -> Result<Response<Body>, Abort> {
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
        Err(reason) => return port::unreachable(&target, &reason),
    };
    let connect = clock::now() - started;
    let span = tracing::debug_span!("api connection", %target);
    let tunnel = async move {
        if let Ok(provider) = hyper::upgrade::on(request).await {
            connection::intercept_or_tunnel(&proxy, &target, Box::new(TokioIo::new(provider)), server, connect).await;
        }
    };
    tokio::spawn(tunnel.instrument(span));
    Response::default()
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

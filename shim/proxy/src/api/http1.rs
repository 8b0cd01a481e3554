//! Both connections in HTTP/1.1, which has no resets: an exchange that is cut short ends its connection.

use std::pin::pin;
use std::sync::Arc;

use http::{Request, Response, StatusCode};
use http_body_util::BodyExt as _;
use hyper::body::Incoming;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use journal::event::{Abort, Party};
use tower::{ServiceExt as _, service_fn};

use crate::relay::{Answer, Body, Relay, Socket};

pub const SERVER_GONE: Abort = Abort::Lost { by: Party::Api };
/// hyper's default is 100, and Go has no limit.
const MOST_HEADERS: usize = 2000;

/// Serves the provider until it leaves, or until the server has closed its own connection.
pub async fn serve(socket: Socket, service: Relay, server_closed: impl Future<Output = ()>) {
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let request = request.map(|body| body.map_err(|_| Abort::Lost { by: Party::Provider }).boxed_unsync());
        Box::pin(service.clone().oneshot(request)) as Answer
    });
    let mut builder = hyper::server::conn::http1::Builder::new();
    builder.preserve_header_case(true).auto_date_header(false).max_headers(MOST_HEADERS);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(socket), service).with_upgrades());
    tokio::select! {
        _ = &mut connection => return,
        () = server_closed => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// The server as a service, and a future that ends when its connection does.
pub async fn connect(socket: Socket) -> Result<(Relay, impl Future<Output = ()>), Abort> {
    let mut builder = hyper::client::conn::http1::Builder::new();
    builder.preserve_header_case(true).max_headers(MOST_HEADERS);
    let (sender, connection) = builder.handshake::<_, Body>(TokioIo::new(socket)).await.map_err(|_| SERVER_GONE)?;
    let driver = tokio::spawn(connection.with_upgrades());
    let sender = Arc::new(tokio::sync::Mutex::new(sender));
    let upgraded = Arc::new(std::sync::atomic::AtomicBool::new(false));
    let was_upgraded = upgraded.clone();
    let service = service_fn(move |mut request: Request<Body>| {
        let sender = sender.clone();
        let upgraded = upgraded.clone();
        async move {
            let provider = request.extensions_mut().remove::<OnUpgrade>();
            upgraded.store(provider.is_some(), std::sync::atomic::Ordering::Relaxed);
            let mut sender = sender.lock().await;
            sender.ready().await.map_err(|_| SERVER_GONE)?;
            let mut response: Response<Incoming> = sender.send_request(request).await.map_err(|_| SERVER_GONE)?;
            if let Some(provider) = provider
                && response.status() == StatusCode::SWITCHING_PROTOCOLS
            {
                tokio::spawn(join(provider, hyper::upgrade::on(&mut response)));
            }
            Ok(response.map(|body| body.map_err(|_| SERVER_GONE).boxed_unsync()))
        }
    });
    let closed = async move {
        let _ = driver.await;
        // An upgrade ends the driver too, and the provider's connection must live on to get its own.
        if was_upgraded.load(std::sync::atomic::Ordering::Relaxed) {
            std::future::pending::<()>().await;
        }
    };
    Ok((Relay::new(service), closed))
}

async fn join(provider: OnUpgrade, server: OnUpgrade) {
    if let Ok((provider, server)) = tokio::try_join!(provider, server) {
        let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(provider), &mut TokioIo::new(server)).await;
    }
}

//! A proxy that answers a provider from recorded API exchanges, and connects to nothing.

mod comparison;
mod playback;
mod recorded_api;

use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use facts::api_exchange::{Ending, Message};
use facts::event::{Abort, Party};
use http::{Method, Request, Response};
use http_body_util::BodyExt as _;
use hyper_util::rt::TokioIo;
use os::environment::variable;
use tokio::task::AbortHandle;
use tower::service_fn;

use super::authority::Authority;
use super::port::{self, Port};
use super::{ProxyError, connection, environment, http1};
use crate::recorder::head_of_request;
use crate::relay::{self, Body, Relay, Socket, Target};

pub use recorded_api::RecordedApi;

const HTTP2: &[u8] = b"h2";

struct Offline {
    api: Arc<RecordedApi>,
    authority: Authority,
}

/// Starts the proxy on the current runtime, and points the provider's command at it. Gives the task that listens.
pub(crate) async fn start(
    api: Arc<RecordedApi>,
    folder: &Path,
    provider: &mut Command,
) -> Result<AbortHandle, ProxyError> {
    let port = Port::open().await?;
    let authority = Authority::generate()?;
    provider.envs(environment::proxy_variables(&port.url()?, ""));
    provider.envs(environment::write_bundles(folder, "", &authority.pem())?);
    provider.envs(aws_placeholders(&api));
    let offline = Arc::new(Offline { api, authority });
    Ok(port.serve(move |target, request| offline.clone().take(target, request)))
}

/// AWS's SDK sends nothing until it has a key and a region, which the recorded run may have had from its environment.
fn aws_placeholders(api: &RecordedApi) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    if api.was_signed_for_aws() {
        variables.push(("AWS_ACCESS_KEY_ID", "offline".to_owned()));
        variables.push(("AWS_SECRET_ACCESS_KEY", "offline".to_owned()));
        let region = api.aws_region().or(variable("AWS_REGION").is_none().then_some("us-east-1"));
        variables.extend(region.map(|region| ("AWS_REGION", region.to_owned())));
    }
    variables
}

impl Offline {
    async fn take(self: Arc<Self>, target: Target, request: Request<Body>) -> Result<Response<Body>, Abort> {
        let is_tunnel = request.method() == Method::CONNECT;
        match self.api.failure_to_connect(&target.host) {
            Some(Ending::Unreachable(reason)) if is_tunnel => return Ok(port::unreachable(&target, reason)),
            Some(Ending::Unreachable(_)) => return Err(http1::SERVER_GONE),
            Some(_) => std::future::pending().await,
            None => {}
        }
        if !is_tunnel {
            return self.answer(target.host, request).await;
        }
        tokio::spawn(async move {
            if let Ok(provider) = hyper::upgrade::on(request).await {
                self.serve_tunnel(target.host, Box::new(TokioIo::new(provider))).await;
            }
        });
        Ok(Response::default())
    }

    /// It speaks HTTP/2 if the recorded server did, because a reset reads differently in HTTP/1.1.
    async fn serve_tunnel(self: Arc<Self>, host: String, provider: Socket) {
        let (provider, hello) = connection::read_hello(provider).await;
        let Some(hello) = hello else {
            return self.api.note_unanswered(format!("a connection to {host} is not HTTP, so it was not recorded"));
        };
        let is_http2 = self.api.spoke_http2(&host) && hello.protocols.iter().any(|name| name == HTTP2);
        let name = hello.name.as_ref().unwrap_or(&host);
        let Ok(acceptor) = self.authority.acceptor(name, is_http2.then(|| HTTP2.to_vec())) else { return };
        let Ok(provider) = acceptor.accept(provider).await else { return };
        let service = Relay::new(service_fn(move |request| self.clone().answer(host.clone(), request)));
        if is_http2 {
            let (_never_sent, notices) = tokio::sync::mpsc::unbounded_channel();
            relay::serve(Box::new(provider), Party::Provider, service, notices, |_| async {}).await;
        } else {
            http1::serve(Box::new(provider), service, std::future::pending()).await;
        }
    }

    async fn answer(self: Arc<Self>, host: String, request: Request<Body>) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes().to_vec();
        let request = Message { head: head_of_request(&head), body, trailers: Vec::new() };
        match self.api.choose(&host, &request) {
            Ok(exchange) => playback::play(exchange, self.api.keeps_timing).await,
            Err(reason) => Ok(playback::refusal(&reason)),
        }
    }
}

//! A proxy that answers a provider from recorded API exchanges, and connects to nothing.

mod comparison;
mod playback;
mod recorded_api;

use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use http::{Method, Request, Response};
use http_body_util::BodyExt as _;
use hyper_util::rt::TokioIo;
use journal::api_exchange::{Ending, Message};
use journal::event::{Abort, Party};
pub use recorded_api::RecordedApi;
use tokio::task::AbortHandle;
use tower::{ServiceExt as _, service_fn};

use super::authority::Authority;
use super::port::{self, Port};
use super::{Gate, ProxyError, Restraints, connection, environment, gate, http1};
use crate::recorder::head_of_request;
use crate::relay::{self, Body, Relay, Socket, Target};

const HTTP2: &[u8] = b"h2";

struct Offline {
    api: Arc<RecordedApi>,
    authority: Authority,
    gate: Option<Arc<dyn Gate>>,
}

/// Starts the proxy on the current runtime, and points the provider's command at it. Gives the task that listens.
pub(crate) async fn start(
    api: Arc<RecordedApi>,
    folder: &Path,
    Restraints { inner_port, gate }: Restraints,
    provider: &mut Command,
) -> Result<AbortHandle, ProxyError> {
    let port = Port::open(inner_port).await?;
    let authority = Authority::generate()?;
    provider.envs(environment::proxy_variables(&port.url(), ""));
    provider.envs(environment::write_bundles(folder, "", &authority.pem())?);
    let has_region = os::spawn::environment_of(provider).contains_key(OsStr::new("AWS_REGION"));
    provider.envs(aws_placeholders(&api, has_region));
    let offline = Arc::new(Offline { api, authority, gate });
    Ok(port.serve(move |target, request| offline.clone().take(target, request)))
}

/// AWS's SDK sends nothing until it has a key and a region, which the recorded run may have had from its environment.
fn aws_placeholders(api: &RecordedApi, has_region: bool) -> Vec<(&'static str, String)> {
    let mut variables = Vec::new();
    if api.was_signed_for_aws() {
        variables.push(("AWS_ACCESS_KEY_ID", "offline".to_owned()));
        variables.push(("AWS_SECRET_ACCESS_KEY", "offline".to_owned()));
        let region = api.aws_region().or((!has_region).then_some("us-east-1"));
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
            return self.server(&target).oneshot(request).await;
        }
        tokio::spawn(async move {
            if let Ok(provider) = hyper::upgrade::on(request).await {
                self.serve_tunnel(target, Box::new(TokioIo::new(provider))).await;
            }
        });
        Ok(Response::default())
    }

    /// It speaks HTTP/2 if the recorded server did, because a reset reads differently in HTTP/1.1.
    async fn serve_tunnel(self: Arc<Self>, target: Target, provider: Socket) {
        let host = &target.host;
        let (provider, hello) = connection::read_hello(provider).await;
        let Some(hello) = hello else {
            return self.api.note_unanswered(format!("a connection to {host} is not HTTP, so it was not recorded"));
        };
        let is_http2 = self.api.spoke_http2(host) && hello.protocols.iter().any(|name| name == HTTP2);
        let name = hello.name.as_ref().unwrap_or(host);
        let Ok(acceptor) = self.authority.acceptor(name, is_http2.then(|| HTTP2.to_vec())) else { return };
        let Ok(provider) = acceptor.accept(provider).await else { return };
        let service = self.server(&target);
        if is_http2 {
            let (_never_sent, notices) = tokio::sync::mpsc::unbounded_channel();
            relay::serve(Box::new(provider), Party::Provider, service, notices, |_| async {}).await;
        } else {
            http1::serve(Box::new(provider), service, std::future::pending()).await;
        }
    }

    fn server(self: &Arc<Self>, target: &Target) -> Relay {
        let (offline, host) = (self.clone(), target.host.clone());
        let recording = Relay::new(service_fn(move |request| offline.clone().answer(host.clone(), request)));
        gate::in_front_of(recording, target, self.gate.as_ref())
    }

    async fn answer(self: Arc<Self>, host: String, request: Request<Body>) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let body = body.collect().await?.to_bytes().to_vec();
        let request = Message { head: head_of_request(&head), body, trailers: Vec::new() };
        match self.api.choose(&host, &request) {
            Ok(exchange) => playback::play(exchange, self.api.keeps_timing).await,
            Err(reason) => Ok(port::not_sent("NotRecorded", &reason)),
        }
    }
}

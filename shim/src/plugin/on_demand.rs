//! The provider as the connections see it: started, still to be started, or not to be had.

use std::sync::Arc;

use facts::codes;
use facts::event::{Abort, Event, Party};
use facts::journal::Journal;
use facts::protocol::{self, framing};
use facts::text::{self, describe};
use http::{Request, Response};
use http_body::Frame;
use os::exit::Exit;
use tokio::sync::{OnceCell, watch};
use tower::{ServiceExt as _, service_fn};

use super::provider::Provider;
use super::signals::{self, Orders};
use crate::relay::{Body, Notices, Relay, Upstream, bodies};

const GONE: Abort = Abort::Lost { by: Party::Provider };

#[derive(Clone, Default)]
enum State {
    #[default]
    Unwanted,
    Wanted,
    Ready(Provider),
    /// With the reason, which goes to Terraform as the error of each call.
    Failed(String),
    /// Terraform asked for a shutdown, and there is no process to do it.
    Dismissed,
}

#[derive(Clone, Default)]
pub struct OnDemand(watch::Sender<State>);

impl OnDemand {
    pub fn ready(&self, provider: Provider) {
        self.0.send_replace(State::Ready(provider));
    }

    pub fn failed(&self, reason: String) {
        self.0.send_replace(State::Failed(reason));
    }

    /// Waits until a call needs the provider, or with `false` until it is clear that none will.
    pub async fn is_needed(&self) -> bool {
        matches!(self.until(|state| !matches!(state, State::Unwanted)).await, State::Wanted)
    }

    /// For a provider that has failed: waits until Terraform is done with it.
    pub async fn dismissed_or_signalled(&self, mut orders: Orders) -> Exit {
        tokio::select! {
            _ = self.until(|state| matches!(state, State::Dismissed)) => Exit::code(1),
            exit = signals::fatal_order(&mut orders) => exit,
        }
    }

    async fn until(&self, reached: impl FnMut(&State) -> bool) -> State {
        self.0.subscribe().wait_for(reached).await.map_or(State::Dismissed, |state| state.clone())
    }

    /// Each connection from Terraform gets its own to the provider, so that the two can end in the same way.
    pub fn service(&self, notices: Notices, journal: &Journal) -> Relay {
        let link =
            Arc::new(Link { provider: self.clone(), upstream: OnceCell::new(), notices, journal: journal.clone() });
        // Begun now, so that the TLS handshakes on the two legs overlap.
        if let State::Ready(provider) = self.0.borrow().clone() {
            let link = link.clone();
            tokio::spawn(async move { link.upstream(&provider).await });
        }
        Relay::new(service_fn(move |request| link.clone().call(request)))
    }
}

/// Terraform shows a diagnostic as it is, and a gRPC status only as "the plugin returned an unexpected error".
fn failure(path: &str, reason: &str) -> Response<Body> {
    if protocol::rpc_name(path) != "GetProviderSchema" {
        return bodies::grpc_failure(codes::FAILED_PRECONDITION, reason);
    }
    let message = framing::frame(&protocol::schema_error(&text::printable(reason)));
    let trailers = Frame::trailers(bodies::grpc_trailers(0, ""));
    bodies::grpc_response(bodies::whole(message, Some(Ok(trailers))))
}

struct Link {
    provider: OnDemand,
    upstream: OnceCell<Result<Upstream, Abort>>,
    notices: Notices,
    journal: Journal,
}

impl Link {
    async fn call(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Abort> {
        if let Some(upstream) = self.upstream.get() {
            return upstream.clone()?.oneshot(request).await;
        }
        // go-plugin opens its two streams on every launch, and they are no reason to start a provider.
        let (path, is_go_plugins) = (request.uri().path(), request.uri().path().starts_with("/plugin."));
        self.provider.0.send_modify(|state| match state {
            State::Unwanted | State::Failed(_) if path == protocol::SHUTDOWN => *state = State::Dismissed,
            State::Unwanted if !is_go_plugins => *state = State::Wanted,
            _ => {}
        });
        let is_settled = |state: &State| {
            matches!(state, State::Ready(_) | State::Dismissed)
                || (matches!(state, State::Failed(_)) && (!is_go_plugins || path == protocol::SHUTDOWN))
        };
        match self.provider.until(is_settled).await {
            State::Ready(provider) => self.upstream(&provider).await?.oneshot(request).await,
            State::Failed(reason) if !is_go_plugins => Ok(failure(path, &reason)),
            _ => {
                self.provider.0.send_replace(State::Dismissed);
                Err(GONE)
            }
        }
    }

    async fn upstream(&self, provider: &Provider) -> Result<Upstream, Abort> {
        let connect = async || {
            let socket = provider.dial().await.map_err(|error| {
                self.journal.record(Event::ConnectionFailed { with: Party::Provider, reason: describe(&error) });
                GONE
            })?;
            Upstream::connect(socket, Party::Provider, self.notices.clone()).await
        };
        self.upstream.get_or_init(connect).await.clone()
    }
}

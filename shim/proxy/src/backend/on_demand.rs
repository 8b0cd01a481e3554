//! The provider as the connections see it: started, still to be started, or not to be had.

use std::sync::Arc;

use http::{Request, Response, response};
use journal::Journal;
use journal::event::{Abort, Event, Party};
use os::clock::{self, Micros};
use os::exit::Exit;
use protocol::rpc::is_about_the_process;
use protocol::{Rpc, codes, framing};
use text::describe;
use tokio::sync::{OnceCell, watch};
use tower::{ServiceExt as _, service_fn};

use crate::provider::Provider;
use crate::provider::signals::Signals;
use crate::relay::{Answer, Body, Notices, PROVIDER_GONE, Relay, Upstream, bodies};

#[derive(Clone, Default)]
enum State {
    #[default]
    Unwanted,
    Wanted,
    Ready(Provider),
    /// With the reason, which goes to Terraform as the error of each call.
    Failed(String),
    /// Terraform asked for a shutdown, and there is no process to do it.
    ShutDown,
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
    pub async fn shut_down_or_signalled(&self, signals: &Signals) -> Exit {
        tokio::select! {
            _ = self.until(|state| matches!(state, State::ShutDown)) => Exit::code(1),
            exit = signals.until_fatal() => exit,
        }
    }

    async fn until(&self, reached: impl FnMut(&State) -> bool) -> State {
        self.0.subscribe().wait_for(reached).await.map_or(State::ShutDown, |state| state.clone())
    }

    /// Each connection from Terraform gets its own to the provider, so that the two can end in the same way.
    pub fn service(&self, notices: Notices, journal: &Journal) -> Relay {
        let connection = Arc::new(LateUpstream {
            provider: self.clone(),
            upstream: OnceCell::new(),
            notices,
            journal: journal.clone(),
        });
        // Begun now, so that the TLS handshakes on the two connections overlap.
        if let State::Ready(provider) = self.0.borrow().clone() {
            let connection = connection.clone();
            tokio::spawn(async move { connection.upstream(&provider).await });
        }
        Relay::new(service_fn(move |request| connection.call(request)))
    }
}

#[derive(Clone)]
struct WaitedForStart(Micros);

/// How much of an answer's time went in starting the provider.
pub fn waited_for_start(head: &response::Parts) -> Micros {
    head.extensions.get().map_or(0, |&WaitedForStart(time)| time)
}

/// Terraform shows a diagnostic as it is, and a gRPC status only as "the plugin returned an unexpected error".
fn failure(rpc: Rpc, reason: &str) -> Response<Body> {
    if rpc != Rpc::GetProviderSchema {
        return bodies::grpc_failure(codes::FAILED_PRECONDITION, reason);
    }
    bodies::grpc_answer(framing::frame(&protocol::schema_error(&text::printable(reason))), 0, "")
}

struct LateUpstream {
    provider: OnDemand,
    upstream: OnceCell<Result<Upstream, Abort>>,
    notices: Notices,
    journal: Journal,
}

impl LateUpstream {
    /// The future of a first call is large, and no later call should pay for moving it.
    fn call(self: &Arc<Self>, request: Request<Body>) -> Answer {
        match self.upstream.get() {
            Some(Ok(upstream)) => upstream.forward(request),
            _ => Box::pin(self.clone().connect_and_call(request)),
        }
    }

    async fn connect_and_call(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Abort> {
        if let Some(upstream) = self.upstream.get() {
            return upstream.clone()?.oneshot(request).await;
        }
        // go-plugin opens its two streams on every launch, and they are no reason to start a provider.
        let needs_provider = !is_about_the_process(request.uri().path());
        let rpc = Rpc::at(request.uri().path());
        self.provider.0.send_modify(|state| match state {
            State::Unwanted | State::Failed(_) if rpc == Rpc::Shutdown => *state = State::ShutDown,
            State::Unwanted if needs_provider => *state = State::Wanted,
            _ => {}
        });
        let is_settled = |state: &State| match state {
            State::Ready(_) | State::ShutDown => true,
            State::Failed(_) => needs_provider || rpc == Rpc::Shutdown,
            State::Unwanted | State::Wanted => false,
        };
        let asked_at = clock::now();
        match self.provider.until(is_settled).await {
            State::Ready(provider) => {
                let waited = WaitedForStart(clock::now() - asked_at);
                let mut response = self.upstream(&provider).await?.oneshot(request).await?;
                response.extensions_mut().insert(waited);
                Ok(response)
            }
            State::Failed(reason) if needs_provider => Ok(failure(rpc, &reason)),
            _ => {
                self.provider.0.send_replace(State::ShutDown);
                Err(PROVIDER_GONE)
            }
        }
    }

    async fn upstream(&self, provider: &Provider) -> Result<Upstream, Abort> {
        let connect = async || {
            let socket = provider.dial().await.map_err(|error| {
                self.journal.record(Event::ConnectionFailed { with: Party::Provider, reason: describe(&error) });
                PROVIDER_GONE
            })?;
            Upstream::connect(socket, Party::Provider, self.notices.clone()).await
        };
        self.upstream.get_or_init(connect).await.clone()
    }
}

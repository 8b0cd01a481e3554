//! Lets open calls finish after the CLI has asked its provider to stop, and answers those that outlast their time.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt as _;
use journal::Journal;
use journal::event::{Abort, Event, Refused};
use os::clock::{self, MILLISECOND, Micros, Timestamp};
use protocol::rpc::{Carries, Effect};
use protocol::{Rpc, codes, framing};
use tokio::sync::watch;
use tower::{Layer, ServiceExt as _, service_fn};

use crate::relay::{Body, Relay, bodies};

/// GitHub kills a cancelled step after 10 s. These leave the CLI the rest, to save its state and unlock it.
const STOP_AFTER_CANCEL: Micros = 4_000 * MILLISECOND;
const CUT_AFTER_CANCEL: Micros = 5_500 * MILLISECOND;
const SUMMARY: &str = "tfshim cut this call off, because the time was up";
const DETAIL: &str = "The provider had not answered, and the state must be saved before the job is killed. \
    What the call began may still take effect. `tfshim recover` lists what may exist.";

/// The moments at which a run with a deadline is ended, step by step.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub struct Countdown {
    /// The CLI is interrupted, and starts nothing new.
    pub interrupt: Timestamp,
    /// The providers are told to stop.
    pub stop: Timestamp,
    /// Calls that are still open are answered in their place.
    pub cut: Timestamp,
    pub end: Timestamp,
}

#[derive(Clone)]
pub struct DeadlineLayer {
    countdown: Option<Countdown>,
    /// Whether an interrupt before the deadline means that the job is being cancelled.
    may_be_cancelled: bool,
    cut: Arc<watch::Sender<Timestamp>>,
    journal: Journal,
}

impl DeadlineLayer {
    pub fn new(countdown: Option<Countdown>, may_be_cancelled: bool, journal: &Journal) -> Option<Self> {
        let cut = Arc::new(watch::Sender::new(countdown.map_or(Timestamp::MAX, |countdown| countdown.cut)));
        (countdown.is_some() || may_be_cancelled).then(|| Self {
            countdown,
            may_be_cancelled,
            cut,
            journal: journal.clone(),
        })
    }

    pub async fn time_is_up(&self) {
        let mut cut = self.cut.subscribe();
        loop {
            let moment = *cut.borrow_and_update();
            tokio::select! {
                () = sleep_until(moment) => return,
                _ = cut.changed() => {}
            }
        }
    }

    async fn answer(self, request: Request<Body>, inner: Relay) -> Result<Response<Body>, Abort> {
        let rpc = Rpc::at(request.uri().path());
        if rpc == Rpc::StopProvider
            && let Some(moment) = self.when_to_stop()
        {
            return self.hold_stop(request, inner, moment).await;
        }
        if !may_be_cut(rpc) {
            return inner.oneshot(request).await;
        }
        if clock::now() >= *self.cut.borrow() {
            return Ok(cut_off(rpc));
        }
        let mut answer = Box::pin(inner.oneshot(request));
        tokio::select! {
            biased;
            answer = &mut answer => return answer,
            () = self.time_is_up() => {}
        }
        // The call goes on, so that `--protect` still keeps an answer that comes late.
        tokio::spawn(answer);
        Ok(cut_off(rpc))
    }

    /// Absent for the user's own Ctrl-C, which stops the provider at once.
    fn when_to_stop(&self) -> Option<Timestamp> {
        let now = clock::now();
        match self.countdown {
            Some(countdown) if now >= countdown.interrupt => Some(countdown.stop),
            _ if self.may_be_cancelled => {
                self.cut.send_modify(|cut| *cut = (*cut).min(now + CUT_AFTER_CANCEL));
                Some(now + STOP_AFTER_CANCEL)
            }
            _ => None,
        }
    }

    /// The CLI records no result until `Stop` is answered, so only the provider's copy waits.
    async fn hold_stop(self, request: Request<Body>, inner: Relay, until: Timestamp) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let request = Request::from_parts(head, bodies::whole(body.collect().await?.to_bytes(), None));
        self.journal.record(Event::StopHeld);
        tokio::spawn(async move {
            sleep_until(until).await;
            self.journal.record(Event::StopPassedOn);
            inner.oneshot(request).await?.collect().await
        });
        Ok(bodies::grpc_answer(framing::frame(&[]), 0, ""))
    }
}

impl Layer<Relay> for DeadlineLayer {
    type Service = Relay;

    fn layer(&self, inner: Relay) -> Relay {
        let layer = self.clone();
        Relay::new(service_fn(move |request| layer.clone().answer(request, inner.clone())))
    }
}

/// The calls that save and unlock a state are what the time is for.
fn may_be_cut(rpc: Rpc) -> bool {
    rpc.name().is_some() && rpc.effect() != Effect::Controls && rpc.carries() != Carries::StateStore
}

/// With an error and no state, the CLI keeps the prior object whole. A gRPC error can erase its private data.
fn cut_off(rpc: Rpc) -> Response<Body> {
    let mut response = match protocol::error_answer::body(rpc, SUMMARY, DETAIL) {
        Some(body) => bodies::grpc_answer(body, 0, ""),
        None => bodies::grpc_failure(codes::FAILED_PRECONDITION, SUMMARY),
    };
    response.extensions_mut().insert(Refused::CutOff);
    response
}

async fn sleep_until(moment: Timestamp) {
    tokio::time::sleep(Duration::from_micros(moment - clock::now())).await;
}

//! Answers one launch's calls from a recording.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Write as _;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http::{Request, Response};
use http_body_util::BodyExt as _;
use journal::event::{Abort, CallEnd, Event, Party, ProviderExit, Refused};
use journal::ids::{CallId, CallNumber, LaunchNumber};
use journal::{Journal, Outcome};
use os::exit::Exit;
use os::threads::lock;
use protocol::content::RequestKey;
use protocol::rpc::name_at;
use protocol::{Rpc, codes, framing};
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::script::{self, Death, RecordedCall, Script};
use super::{Backend, nearest_request};
use crate::provider::StartError;
use crate::provider::signals::Signals;
use crate::relay::{Body, Notices, PROVIDER_GONE, Relay, bodies, call_number};

/// A crash waits until Terraform has been quiet for this long, so that what was answered before it is answered again.
const QUIET: Duration = Duration::from_millis(200);
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Player {
    playback: Arc<Playback>,
    signals: Signals,
    has_tls: bool,
}

struct Playback {
    script: Script,
    by_request: HashMap<RequestKey, Vec<usize>>,
    /// The configuration that each recorded launch got.
    configurations: HashMap<LaunchNumber, RequestKey>,
    journal: Journal,
    state: Mutex<State>,
    ended: watch::Sender<Option<Exit>>,
}

struct State {
    used: HashSet<CallId>,
    configuration: Option<RequestKey>,
    last_call: Instant,
}

impl Player {
    pub fn new(script: Script, journal: &Journal, signals: Signals, has_tls: bool) -> Self {
        let mut configurations = HashMap::new();
        for call in script.calls.iter().filter(|call| call.is_whole && call.rpc() == Rpc::ConfigureProvider) {
            configurations.insert(call.id.launch, RequestKey::of(&call.path, &call.request));
        }
        let playback = Playback {
            by_request: script::by_request(&script.calls),
            script,
            configurations,
            journal: journal.clone(),
            state: Mutex::new(State { used: HashSet::new(), configuration: None, last_call: Instant::now() }),
            ended: watch::Sender::default(),
        };
        Self { playback: Arc::new(playback), signals, has_tls }
    }
}

impl Backend for Player {
    async fn start(&mut self) -> Result<u32, StartError> {
        let Playback { script, journal, .. } = &*self.playback;
        if script.keeps_timing
            && let Some(time) = script.start_time
        {
            sleep(Duration::from_micros(time)).await;
        }
        journal.record(Event::StoodIn { protocol: script.protocol, tls: self.has_tls, saved: None });
        Ok(script.protocol)
    }

    fn connect(&self, _: Notices) -> Relay {
        let playback = self.playback.clone();
        Relay::new(tower::service_fn(move |request| playback.clone().call(request)))
    }

    async fn wait_for_end(&self) -> Exit {
        tokio::select! {
            exit = self.playback.ended() => exit,
            exit = self.signals.until_fatal() => exit,
        }
    }
}

impl Playback {
    async fn ended(&self) -> Exit {
        match self.ended.subscribe().wait_for(Option::is_some).await {
            Ok(exit) => exit.unwrap_or_default(),
            Err(_) => Exit::default(),
        }
    }

    async fn call(self: Arc<Self>, request: Request<Body>) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let path = head.uri.path();
        let rpc = Rpc::at(path);
        if rpc == Rpc::Shutdown {
            self.ended.send_replace(Some(Exit::code(0)));
        }
        if rpc.is_go_plugins() {
            self.ended().await;
            return Err(PROVIDER_GONE);
        }

        let body = body.collect().await?.to_bytes();
        let key = RequestKey::of(path, &body);
        let candidates = match self.by_request.get(&key) {
            Some(positions) => positions.iter().map(|&position| &self.script.calls[position]).collect(),
            None => self.refused_early(path, &body),
        };
        let mut address = None;
        if script::differ_by_address(&candidates)
            && let Some(own) = call_number(&head.extensions)
        {
            address = self.wait_for_address(own).await;
        }
        match self.choose(rpc, key, &candidates, address.as_deref()) {
            Some(recorded) => self.repeat(recorded).await,
            None => Ok(self.answer_unrecorded(path, &body, candidates.len())),
        }
    }

    /// A provider that refuses a request for its size does not wait for the rest, so only its start was recorded.
    fn refused_early(&self, path: &str, body: &[u8]) -> Vec<&RecordedCall> {
        let fits = |call: &&RecordedCall| {
            let was_cut =
                call.outcome == Outcome::Status && call.end.as_ref().is_some_and(|end| end.request.messages == 0);
            let begins_alike = call.request.len() > framing::PREFIX && body.starts_with(&call.request);
            was_cut && begins_alike && name_at(&call.path) == name_at(path)
        };
        self.script.calls.iter().filter(fits).collect()
    }

    /// Such a replay runs one resource at a time, so the address is known as soon as Terraform's line has been read.
    async fn wait_for_address(&self, call: CallNumber) -> Option<String> {
        let deadline = Instant::now() + ADDRESS_TIMEOUT;
        while Instant::now() < deadline {
            sleep(Duration::from_millis(8)).await;
            if let Some(address) = self.script.lookups.address_of(call) {
                return Some(address);
            }
        }
        None
    }

    /// A change is answered once. Anything else may be asked again.
    fn choose<'a>(
        &self,
        rpc: Rpc,
        key: RequestKey,
        candidates: &[&'a RecordedCall],
        address: Option<&str>,
    ) -> Option<&'a RecordedCall> {
        let mut state = lock(&self.state);
        state.last_call = Instant::now();
        if rpc == Rpc::ConfigureProvider {
            state.configuration = Some(key);
        }
        let available =
            candidates.iter().copied().filter(|call| !rpc.changes_things() || !state.used.contains(&call.id));
        // In the order of their weight.
        let chosen = available.max_by_key(|call| {
            (
                address.is_some() && call.address.as_deref() == address,
                self.configurations.get(&call.id.launch) == state.configuration.as_ref(),
                call.is_of_replayed_command,
                call.is_of_same_launch,
                !state.used.contains(&call.id),
                call.outcome != Outcome::Cancelled,
                Reverse(call.from),
            )
        })?;
        tracing::debug!(recorded = %chosen.id, "answering from the recording");
        state.used.insert(chosen.id);
        Some(chosen)
    }

    async fn repeat(&self, recorded: &RecordedCall) -> Result<Response<Body>, Abort> {
        if self.script.keeps_timing {
            sleep(Duration::from_micros(recorded.duration)).await;
        }
        if let Some(death) = &recorded.death {
            self.die(death).await;
            return Err(PROVIDER_GONE);
        }
        let body = recorded.response.clone();
        match &recorded.end {
            Some(CallEnd { abort: None, grpc_status, grpc_message, .. }) => {
                Ok(bodies::grpc_answer(body, grpc_status.unwrap_or(0), grpc_message.as_deref().unwrap_or_default()))
            }
            Some(CallEnd { abort: Some(abort), first_byte, .. }) if abort.by() != Party::Terraform => {
                match first_byte {
                    Some(_) => Ok(bodies::grpc_response(bodies::whole(body, Some(Err(*abort))))),
                    None => Err(*abort),
                }
            }
            _ => {
                let reason = format!("tfshim replay: the recording ends before {} was answered", recorded.id);
                Ok(bodies::refusal(Refused::NotRecorded, codes::FAILED_PRECONDITION, &reason))
            }
        }
    }

    async fn die(&self, Death { exit, crash }: &Death) {
        while lock(&self.state).last_call.elapsed() < QUIET {
            sleep(QUIET / 4).await;
        }
        let had_ended = self.ended.send_replace(Some(*exit)).is_some();
        if had_ended {
            return;
        }
        if let Some(text) = crash {
            let _ = writeln!(std::io::stderr(), "{text}");
            self.journal.record(Event::Crash { text: text.clone() });
        }
        self.journal.record(Event::ProviderExited(ProviderExit { exit: *exit, ..ProviderExit::default() }));
    }

    /// `times_recorded` is above 0 for a change whose answers have all been used.
    fn answer_unrecorded(&self, path: &str, body: &[u8], times_recorded: usize) -> Response<Body> {
        let rpc = Rpc::at(path);
        if rpc == Rpc::StopProvider {
            return bodies::grpc_answer(framing::frame(&[]), 0, "");
        }
        if rpc.describes_provider() {
            return bodies::refusal(
                Refused::NotRecorded,
                codes::UNIMPLEMENTED,
                "tfshim replay: this was never recorded",
            );
        }
        let reason = if times_recorded > 0 {
            format!(
                "this {} request was recorded {times_recorded} times, and has now been sent once more.",
                name_at(path)
            )
        } else {
            nearest_request::describe(&self.script, path, body)
        };
        bodies::refusal(Refused::NotRecorded, codes::FAILED_PRECONDITION, &format!("tfshim replay: {reason}"))
    }
}

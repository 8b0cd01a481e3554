//! Answers one launch's calls from a recording.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::io::Write as _;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use analysis::model::{Call, Launch, Outcome, Run, RunReader};
use analysis::recording::Recording;
use facts::address::Address;
use facts::codes;
use facts::event::{Abort, Event, Exchange, Party, ProviderExit};
use facts::journal::{Journal, ReadError};
use facts::protocol::message::{self, Part, Shapes, Side};
use facts::protocol::{self, content, framing};
use facts::recording_file::RecordingError;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::BodyExt as _;
use os::exit::Exit;
use os::threads::lock;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use crate::relay::{Body, Relay, bodies};
use crate::session::Session;
use crate::session::settings::ReplaySettings;

const GONE: Abort = Abort::Lost { by: Party::Provider };
/// A crash waits until Terraform has been quiet for this long, so that what was answered before it is answered again.
const QUIET: Duration = Duration::from_millis(200);
const ADDRESS_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Journal(#[from] ReadError),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error("{0}")]
    NeverStarted(String),
}

#[derive(Clone)]
pub struct Player(Arc<Shared>);

struct Shared {
    settings: ReplaySettings,
    run: Run,
    recording: Recording,
    protocol: u32,
    /// The recorded calls by the key of their content.
    answers: HashMap<String, Vec<usize>>,
    /// The key of the configuration that each recorded launch got.
    configurations: HashMap<usize, String>,
    /// The recorded launch that had the same place in its command as ours has.
    twin: Option<usize>,
    number: Option<u32>,
    journal: Journal,
    state: Mutex<State>,
    ended: watch::Sender<Option<Exit>>,
}

struct State {
    used: HashSet<usize>,
    configuration: Option<String>,
    last_call: Instant,
    /// Our own run, which learns addresses from Terraform's output.
    live: RunReader,
}

/// The calls of a recording that can be replayed, by the key of their content.
pub fn index(run: &Run, recording: &Recording) -> HashMap<String, Vec<usize>> {
    let mut answers = HashMap::<_, Vec<_>>::new();
    for call in run.calls.iter().filter(|call| !call.is_go_plugins() && recording.is_whole(run, call)) {
        answers.entry(read(&call.rpc, recording.request(call)).1).or_default().push(call.position);
    }
    answers
}

fn read(rpc: &str, body: &[u8]) -> (Vec<Part>, String) {
    let parts = content::resource_parts(message::parts(rpc, Side::Request, body, &Shapes::default()));
    let key = content::key(rpc, &parts, body);
    (parts, key)
}

impl Player {
    pub fn load(
        session: &Session,
        provider: &Address,
        number: Option<u32>,
        journal: &Journal,
    ) -> Result<Self, LoadError> {
        let settings =
            session.settings.replay.clone().ok_or_else(|| LoadError::NeverStarted("this is no replay".into()))?;
        let (run, provider, mut live) =
            (analysis::model::load(&settings.folder)?, provider.to_string(), RunReader::new(&session.run_folder));
        let is_ours = |launch: &&Launch| launch.start.provider == provider;
        let earlier =
            live.catch_up()?.launches.iter().filter(is_ours).filter(|launch| Some(launch.number) < number).count();
        let twin = run
            .launches
            .iter()
            .filter(is_ours)
            .filter(|launch| launch.start.command == Some(settings.command))
            .nth(earlier);
        let protocol = run.launches.iter().filter(is_ours).find_map(|launch| launch.protocol);
        let (Some(protocol), None) = (protocol, twin.and_then(|twin| twin.start_failure.as_ref())) else {
            return Err(LoadError::NeverStarted(
                twin.and_then(Launch::failure).unwrap_or_else(|| "it never started in the recording".into()),
            ));
        };
        if let Some(time) = twin.and_then(Launch::time_to_handshake).filter(|_| settings.timing) {
            std::thread::sleep(Duration::from_micros(time));
        }
        let recording = Recording::read(&settings.folder, &run, |call| is_ours(&run.launch_of(call)))?;
        let mut answers = index(&run, &recording);
        answers.values_mut().for_each(|calls| calls.retain(|&call| is_ours(&run.launch_of(&run.calls[call]))));
        let configured = answers.iter().filter(|(key, _)| key.starts_with("ConfigureProvider "));
        let configurations = configured
            .flat_map(|(key, calls)| calls.iter().map(|&call| (run.calls[call].launch, key.clone())))
            .collect();
        let state = Mutex::new(State { used: HashSet::new(), configuration: None, last_call: Instant::now(), live });
        let (twin, journal) = (twin.map(|twin| twin.position), journal.clone());
        Ok(Self(Arc::new(Shared {
            settings,
            run,
            recording,
            protocol,
            answers,
            configurations,
            twin,
            number,
            journal,
            state,
            ended: Default::default(),
        })))
    }

    pub fn protocol(&self) -> u32 {
        self.0.protocol
    }

    pub async fn ended(&self) -> Exit {
        self.0.ended.subscribe().wait_for(Option::is_some).await.ok().and_then(|exit| *exit).unwrap_or_default()
    }

    pub fn service(&self) -> Relay {
        let player = self.clone();
        Relay::new(tower::service_fn(move |request| player.clone().call(request)))
    }

    async fn call(self, request: Request<Body>) -> Result<Response<Body>, Abort> {
        let (shared, (head, body)) = (&self.0, request.into_parts());
        let rpc = protocol::rpc_name(head.uri.path());
        if protocol::is_go_plugins(head.uri.path()) {
            if head.uri.path() == protocol::SHUTDOWN {
                shared.ended.send_replace(Some(Exit::code(0)));
            }
            self.ended().await;
            return Err(GONE);
        }
        let body = body.collect().await?.to_bytes();
        let key = read(rpc, &body).1;
        let candidates: Vec<_> =
            shared.answers.get(&key).into_iter().flatten().map(|&call| &shared.run.calls[call]).collect();
        let candidates = if candidates.is_empty() { shared.refused_early(rpc, &body) } else { candidates };
        let own = head.extensions.get::<Exchange>().and_then(|exchange| exchange.call());
        let address = if needs_address(&shared.run, &shared.recording, &candidates) {
            shared.address_of(own).await
        } else {
            None
        };
        match shared.choose(rpc, key, &candidates, address.as_deref()) {
            Some(recorded) => self.repeat(recorded).await,
            None if rpc == "StopProvider" => {
                Ok(answer(framing::frame(&[]), Ok(Frame::trailers(bodies::grpc_trailers(0, "")))))
            }
            None if protocol::describes_provider(rpc) => {
                Ok(bodies::grpc_failure(codes::UNIMPLEMENTED, "tfshim replay: this was never recorded"))
            }
            None => {
                Ok(bodies::grpc_failure(codes::FAILED_PRECONDITION, &shared.explain_miss(rpc, &body, candidates.len())))
            }
        }
    }

    async fn repeat(&self, recorded: &Call) -> Result<Response<Body>, Abort> {
        let (shared, launch) = (&self.0, self.0.run.launch_of(recorded));
        if shared.settings.timing {
            sleep(Duration::from_micros(recorded.duration())).await;
        }
        let body = shared.recording.response(&shared.run, recorded).to_vec();
        let died = launch
            .exit
            .map(|(_, exit)| exit)
            .filter(|exit| exit.killed_because.is_none() && launch.shutdown_at.is_none());
        match (recorded.end.as_deref(), recorded.abort(), died) {
            (None, _, Some(exit)) | (_, Some(Abort::Lost { .. }), Some(exit)) => {
                Err(self.crash(launch, exit.exit).await)
            }
            (Some(end), Some(abort), _) if abort.by() != Party::Terraform => {
                end.first_byte.map(|_| answer(body, Err(abort))).ok_or(abort)
            }
            (Some(end), None, _) => {
                let (status, words) = (end.grpc_status.unwrap_or(0), end.grpc_message.as_deref().unwrap_or_default());
                Ok(answer(body, Ok(Frame::trailers(bodies::grpc_trailers(status, words)))))
            }
            _ => Ok(bodies::grpc_failure(
                codes::FAILED_PRECONDITION,
                &format!("tfshim replay: the recording ends before {} was answered", recorded.id),
            )),
        }
    }

    async fn crash(&self, launch: &Launch, exit: Exit) -> Abort {
        let shared = &self.0;
        while lock(&shared.state).last_call.elapsed() < QUIET {
            sleep(QUIET / 4).await;
        }
        if shared.ended.send_replace(Some(exit)).is_none() {
            if let Some(text) = launch.crash.clone() {
                let _ = writeln!(std::io::stderr(), "{text}");
                shared.journal.record(Event::Crash { text });
            }
            shared.journal.record(Event::ProviderExited(ProviderExit { exit, ..ProviderExit::default() }));
        }
        GONE
    }
}

fn answer(body: Vec<u8>, last: bodies::Item) -> Response<Body> {
    bodies::grpc_response(bodies::whole(body, Some(last)))
}

/// Whether resources that were sent the very same request got different answers, as `count` copies of one do.
pub fn needs_address(run: &Run, recording: &Recording, same: &[&Call]) -> bool {
    let differs = |call: &&Call| {
        call.address != same[0].address
            && (call.outcome != same[0].outcome || recording.response(run, call) != recording.response(run, same[0]))
    };
    same.iter().any(differs) && same[0].rpc != "PlanResourceChange"
}

impl Shared {
    /// Such a replay runs one resource at a time, so the address is known as soon as Terraform's line has been read.
    async fn address_of(&self, call: Option<u32>) -> Option<String> {
        let deadline = Instant::now() + ADDRESS_PATIENCE;
        while Instant::now() < deadline {
            sleep(Duration::from_millis(8)).await;
            let live = &mut lock(&self.state).live;
            live.catch_up().ok()?;
            let run = live.connected();
            let own = run
                .calls
                .iter()
                .rfind(|each| Some(each.number) == call && Some(run.launch_of(each).number) == self.number);
            if let Some(address) = own.and_then(|own| own.address.clone()) {
                return Some(address);
            }
        }
        None
    }

    /// A provider that refuses a request for its size does not wait for the rest, so only its start was recorded.
    fn refused_early(&self, rpc: &str, body: &[u8]) -> Vec<&Call> {
        let is_cut = |call: &&Call| {
            call.rpc == rpc
                && call.outcome == Outcome::Status
                && call.request().is_some_and(|request| request.messages == 0)
        };
        let begins_alike = |call: &&Call| {
            self.recording.request(call).len() > framing::PREFIX && body.starts_with(self.recording.request(call))
        };
        self.run.calls.iter().filter(is_cut).filter(begins_alike).collect()
    }

    /// A change is answered once. Anything else may be asked again.
    fn choose<'a>(&self, rpc: &str, key: String, candidates: &[&'a Call], address: Option<&str>) -> Option<&'a Call> {
        let mut state = lock(&self.state);
        state.last_call = Instant::now();
        if rpc == "ConfigureProvider" {
            state.configuration = Some(key);
        }
        let fit = |call: &&&Call| {
            (
                address.is_some() && call.address.as_deref() == address,
                self.configurations.get(&call.launch) == state.configuration.as_ref(),
                self.run.launch_of(call).start.command == Some(self.settings.command),
                Some(call.launch) == self.twin,
                !state.used.contains(&call.position),
                call.outcome != Outcome::Cancelled,
                Reverse(call.from),
            )
        };
        let chosen = *candidates
            .iter()
            .filter(|call| !(protocol::changes_things(rpc) && state.used.contains(&call.position)))
            .max_by_key(fit)?;
        state.used.insert(chosen.position);
        Some(chosen)
    }

    fn explain_miss(&self, rpc: &str, body: &[u8], used: usize) -> String {
        const MOST: usize = 6;
        if used > 0 {
            return format!(
                "tfshim replay: this {rpc} request was recorded {used} times, and has now been sent once more."
            );
        }
        let asked = read(rpc, body).0;
        let same_kind =
            self.answers.values().flatten().map(|&call| &self.run.calls[call]).filter(|call| call.rpc == rpc);
        let compared = same_kind.map(|call| {
            (
                call,
                content::differences(
                    &content::resource_parts(self.recording.parts(&self.run, call, Side::Request)),
                    &asked,
                ),
            )
        });
        let Some((nearest, mut differences)) = compared.min_by_key(|(call, all)| {
            (
                all.iter().any(|each| each.path == "type_name"),
                all.iter().filter(|each| each.values.iter().any(|value| value == "(unknown)")).count(),
                all.len(),
                call.position,
            )
        }) else {
            return format!("tfshim replay: no {rpc} request was recorded.");
        };
        // Another type's schema cannot say which of this request's values are secret.
        if differences.iter().any(|each| each.path == "type_name") {
            differences.retain(|each| each.path == "type_name");
        }
        let lines = differences
            .iter()
            .take(MOST)
            .map(|each| format!("\n  {}: was {}, is now {}", each.path, each.values[0], each.values[1]));
        let more =
            differences.len().checked_sub(MOST).filter(|&more| more > 0).map(|more| format!("\n  and {more} more"));
        format!(
            "tfshim replay: this request was never recorded. The nearest is {} ({}), which differs in:{}",
            nearest.id,
            nearest.title(),
            lines.chain(more).collect::<String>()
        )
    }
}

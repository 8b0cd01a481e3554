//! Applies one event after another to a run. Any event may be missing, so none depends on an earlier one being there.

use std::collections::HashMap;

use journal::event::{
    Abort, ApiBody, ApiEnd, ApiStart, CallEnd, Compared, Entry, Event, Exchange, Party, ProviderExit,
};
use journal::ids::{ApiSource, CallId, CallNumber, CommandNumber, LaunchNumber, LogPosition, RequestId, RuleIndex};
use journal::{Loss, Outcome, Source};
use os::clock::{Micros, Timestamp};
use protocol::Rpc;

use super::call::Likeness;
use super::index::{CallIndex, CommandIndex, LaunchIndex, RequestIndex};
use super::inspection::Inspected;
use super::launch::{LockWait, Served};
use super::walk_builder::WalkBuilder;
use super::{ApiRequest, Call, Command, Launch, Lifetime, Run};

/// Longer than the rest between two samples, which are proof of a launch's own time.
const LOG_LEAD: Micros = 60 * os::clock::SECOND;
/// What an event adds to is looked for among this many of the newest of its kind.
const RECENT: usize = 1024;

#[derive(Default)]
pub struct RunBuilder {
    pub run: Run,
    commands: HashMap<CommandNumber, CommandIndex>,
    launches: HashMap<LaunchNumber, LaunchIndex>,
    walks: HashMap<CommandIndex, WalkBuilder>,
    open_calls: HashMap<CallId, CallIndex>,
    open_requests: HashMap<RequestId, RequestIndex>,
}

impl RunBuilder {
    pub fn apply(&mut self, source: Source, Entry { at, event }: Entry) {
        let life = self.lifetime(source);
        let at = plausible_time(at, &event, *life);
        life.include(at);
        if let Event::Ended { exit } = event {
            life.ended = true;
            life.exit = exit;
        }
        if !self.run.life.ended {
            self.run.life.include(at);
        }
        match (source, event) {
            (_, Event::Lost { events, reason }) => self.run.losses.push(Loss { events, reason }),
            (Source::Run, Event::RunStarted(start)) => self.run.start = *start,
            (Source::Run, Event::Interrupted) => self.run.was_stopped = true,
            (Source::Run, Event::Spawned { pid }) => self.run.pid = Some(pid),
            (Source::Run, Event::TimeIsUp(limit)) => self.run.time_limit = Some(limit),
            (Source::Run, _) => {}
            (Source::Command(number), Event::Logged(position, line)) => {
                let command = self.command(number).index;
                let walk = self.walks.entry(command).or_insert_with(|| WalkBuilder::new(command));
                walk.apply(&mut self.run, position, at, line);
            }
            (Source::Command(number), event) => apply_to_command(self.command(number), at, event),
            (Source::Launch(number), event) => self.apply_to_launch(number, at, event),
        }
    }

    /// Brings what is still open up to `now` if its writer is alive, and otherwise up to its last event.
    pub fn settle(&mut self, live: &[Source], now: Timestamp) {
        let mut sources = vec![Source::Run];
        sources.extend(self.commands.keys().copied().map(Source::Command));
        sources.extend(self.launches.keys().copied().map(Source::Launch));
        for source in sources {
            let life = self.lifetime(source);
            life.live = live.contains(&source) && !life.ended;
            if life.live {
                life.include(now);
            }
        }
        for &index in self.open_calls.values() {
            let call = &mut self.run.calls[index];
            call.until = self.run.launches[call.launch].life.until;
        }
        for &index in self.open_requests.values() {
            let request = &mut self.run.api_requests[index];
            // A log has no line for a request that got no response, so there the end is simply not known.
            if request.start.source == ApiSource::Proxy {
                request.until = self.run.launches[request.launch].life.until;
            }
        }
    }

    fn lifetime(&mut self, source: Source) -> &mut Lifetime {
        match source {
            Source::Run => &mut self.run.life,
            Source::Command(number) => &mut self.command(number).life,
            Source::Launch(number) => &mut self.launch(number).life,
        }
    }

    fn command(&mut self, number: CommandNumber) -> &mut Command {
        let next = CommandIndex(self.run.commands.len());
        let index = *self.commands.entry(number).or_insert(next);
        if index == next {
            self.run.commands.push(Command { index, number, ..Command::default() });
        }
        &mut self.run.commands[index]
    }

    fn launch(&mut self, number: LaunchNumber) -> &mut Launch {
        let next = LaunchIndex(self.run.launches.len());
        let index = *self.launches.entry(number).or_insert(next);
        if index == next {
            self.run.launches.push(Launch { index, number, ..Launch::default() });
        }
        &mut self.run.launches[index]
    }

    fn open_call(&mut self, id: CallId) -> Option<&mut Call> {
        let index = *self.open_calls.get(&id)?;
        Some(&mut self.run.calls[index])
    }

    fn apply_to_launch(&mut self, launch: LaunchNumber, at: Timestamp, event: Event) {
        let call_id = |number| CallId { launch, number };
        match event {
            Event::CallStarted { call, method, log } => self.start_call(call_id(call), at, method, log),
            Event::CallDescribed { call, subject } => {
                if let Some(call) = self.open_call(call_id(call)) {
                    call.subject = subject;
                }
            }
            Event::Cached { call, saved } => {
                if let Some(call) = self.open_call(call_id(call)) {
                    call.cached = Some(saved);
                }
            }
            Event::CallEnded(end) => self.end_call(call_id(end.call), at, end),
            Event::Checked(_) | Event::AtFailure(_) | Event::Compared(_) => drop(self.add_to_call(launch, at, event)),
            Event::ApiStarted(start) => self.start_request(launch, at, *start),
            Event::ApiEnded(end) => self.end_request(launch, at, *end),
            Event::ApiBodyRead(body) => self.add_body(launch, *body),
            Event::FaultInjected { rule, into } => self.add_fault(launch, into, rule),
            Event::ProviderExited(exit) => self.end_provider(launch, at, exit),
            other => apply_to_process(self.launch(launch), at, other),
        }
    }

    fn start_call(&mut self, id: CallId, at: Timestamp, method: String, log: Option<LogPosition>) {
        let index = CallIndex(self.run.calls.len());
        let rpc = Rpc::at(&method);
        let launch = self.launch(id.launch);
        if rpc == Rpc::Shutdown && launch.exit.is_none() {
            launch.shutdown_at.get_or_insert(at);
        }
        if rpc == Rpc::StopProvider {
            launch.interrupted_at.get_or_insert(at);
        }
        launch.calls.push(index);
        let call = Call {
            id,
            index,
            launch: launch.index,
            method,
            rpc,
            subject: Default::default(),
            address: None,
            resource: None,
            possible_addresses: Default::default(),
            phase: None,
            visit: None,
            log,
            requests: Vec::new(),
            shared_requests: Vec::new(),
            from: at,
            until: at,
            end: None,
            outcome: Outcome::Open,
            cached: None,
            check: None,
            at_failure: None,
            comparisons: Vec::new(),
            faults: Vec::new(),
        };
        self.run.calls.push(call);
        self.open_calls.insert(id, index);
    }

    fn end_call(&mut self, id: CallId, at: Timestamp, end: Box<CallEnd>) {
        let Some(index) = self.open_calls.remove(&id) else { return };
        let call = &mut self.run.calls[index];
        let shutting_down = self.run.launches[call.launch].shutdown_at.is_some();
        call.outcome = Outcome::of(call.rpc, &end, shutting_down);
        call.until = at;
        call.end = Some(end);
    }

    /// Open or not.
    fn numbered_call(&mut self, launch: LaunchNumber, number: CallNumber) -> Option<&mut Call> {
        let launch = self.launch(launch).index;
        let calls = &self.run.launches[launch].calls;
        let position = calls.binary_search_by_key(&number, |&call| self.run.calls[call].id.number).ok()?;
        Some(&mut self.run.calls[calls[position]])
    }

    /// What was worked out once the call had ended.
    fn add_to_call(&mut self, launch: LaunchNumber, at: Timestamp, event: Event) -> Option<()> {
        match event {
            Event::Checked(check) => {
                let call = self.numbered_call(launch, check.call)?;
                call.check = Some(check);
            }
            Event::AtFailure(seen) => {
                let call = self.numbered_call(launch, seen.call)?;
                call.at_failure = Some(Box::new((at, *seen)));
            }
            Event::Compared(compared) => {
                let other = self.numbered_call(launch, compared.other)?.index;
                let Compared { call, shared, different, .. } = *compared;
                self.numbered_call(launch, call)?.comparisons.push(Likeness { other, shared, different });
            }
            _ => {}
        }
        Some(())
    }

    fn start_request(&mut self, launch: LaunchNumber, at: Timestamp, start: ApiStart) {
        let id = RequestId { launch, source: start.source, number: start.request };
        let index = RequestIndex(self.run.api_requests.len());
        let request = ApiRequest {
            id,
            index,
            launch: self.launch(launch).index,
            call: None,
            start,
            end: None,
            from: at,
            until: at,
            duplicate: false,
            faults: Vec::new(),
        };
        self.run.api_requests.push(request);
        self.open_requests.insert(id, index);
    }

    fn end_request(&mut self, launch: LaunchNumber, at: Timestamp, end: ApiEnd) {
        let id = RequestId { launch, source: end.source, number: end.request };
        let Some(index) = self.open_requests.remove(&id) else { return };
        let request = &mut self.run.api_requests[index];
        request.until = at.max(request.from);
        request.end = Some(end);
    }

    /// It comes soon after its request's end.
    fn add_body(&mut self, launch: LaunchNumber, body: ApiBody) {
        let id = RequestId { launch, source: ApiSource::Log, number: body.request };
        let request = self.run.api_requests.iter_mut().rev().take(RECENT).find(|request| request.id == id);
        if let Some(end) = request.and_then(|request| request.end.as_mut()) {
            end.add(body);
        }
    }

    fn add_fault(&mut self, launch: LaunchNumber, into: Exchange, rule: RuleIndex) {
        match into {
            Exchange::Start => self.launch(launch).faults.push(rule),
            Exchange::Call(number) => {
                if let Some(call) = self.open_call(CallId { launch, number }) {
                    call.faults.push(rule);
                }
            }
            Exchange::ApiRequest(number) => {
                if let Some(&index) = self.open_requests.get(&RequestId { launch, source: ApiSource::Proxy, number }) {
                    self.run.api_requests[index].faults.push(rule);
                }
            }
        }
    }

    fn end_provider(&mut self, number: LaunchNumber, at: Timestamp, exit: ProviderExit) {
        let index = self.launch(number).index;
        // Terraform also asks a provider that has just died to shut down.
        if !exit.exit.is_success() && lost_a_call_before_shutdown(&self.run, &self.run.launches[index]) {
            self.run.launches[index].shutdown_at = None;
        }
        self.run.launches[index].exit = Some((at, exit));
    }
}

/// A time from a provider's log may be anything.
fn plausible_time(at: Timestamp, event: &Event, life: Lifetime) -> Timestamp {
    let may_be_from_log = matches!(event, Event::ApiStarted(_) | Event::ApiEnded(_) | Event::ApiServed { .. });
    if may_be_from_log && life.until > Timestamp(0) { at.clamp(life.from, life.until + LOG_LEAD) } else { at }
}

fn lost_a_call_before_shutdown(run: &Run, launch: &Launch) -> bool {
    let Some(asked) = launch.shutdown_at else { return false };
    run.calls_of(launch).any(|call| call.abort() == Some(Abort::Lost { by: Party::Provider }) && call.until <= asked)
}

fn apply_to_process(launch: &mut Launch, at: Timestamp, event: Event) {
    match event {
        Event::LaunchStarted(start) => launch.start = *start,
        Event::Spawned { pid } => {
            launch.pid = Some(pid);
            launch.spawned_at = Some(at);
        }
        Event::StoodIn { protocol, tls, saved } => {
            launch.stood_in_at = Some(at);
            launch.protocol = Some(protocol);
            launch.tls = tls;
            launch.saved = saved;
        }
        Event::Handshake { protocol, tls } => {
            launch.handshake_at = Some(at);
            launch.protocol = Some(protocol);
            launch.tls = tls;
        }
        Event::SchemaTrimmed { types } => launch.types_left_out = types,
        Event::SchemaFromOutside => launch.has_schema_from_outside = true,
        Event::SchemaKeptWhole { reason } => launch.schema_kept_whole = Some(reason),
        Event::LockFileMended { outcome } => launch.lock_file_note = Some(outcome),
        Event::Unchecked { reason } => launch.unchecked = Some(reason),
        Event::StartFailed(failure) => launch.start_failure = Some(failure),
        Event::ConnectionFailed { with, reason } => launch.connection_failures.push((with, reason)),
        Event::Crash { text } => launch.crash = Some(text),
        Event::ApiServed { group, with_errors } => {
            launch.served.insert(group, Served { at, with_errors });
        }
        Event::Limits(limits) => launch.limits = limits,
        Event::Sample(sample) => launch.samples.push((at, sample)),
        Event::Inspected(inspection) => {
            launch.inspections.push(Inspected::new(at, *inspection, launch.inspections.last()));
        }
        Event::Warned(warning) => launch.warnings.push((at, *warning)),
        Event::DialFailed(failure) => launch.dial_failures.push((at, failure)),
        Event::WaitsForState(states) => launch.wanted_states.push((at, states)),
        Event::LockWait { lock, is_over: false } => launch.lock_waits.push(LockWait { lock, from: at, until: None }),
        Event::LockWait { lock, is_over: true } => {
            let recent = launch.lock_waits.len().saturating_sub(RECENT);
            let mut open =
                launch.lock_waits[recent..].iter_mut().filter(|wait| wait.lock == lock && wait.until.is_none());
            if let Some(wait) = open.next() {
                wait.until = Some(at);
            }
        }
        Event::ChecksSkipped(calls) => launch.checks_skipped = calls,
        Event::ProxySet(proxy) => launch.proxy = Some(proxy),
        Event::Trusts(store) => launch.trust_store = Some(store),
        Event::FilesHeld(held) => launch.files_held.push(*held),
        Event::StopHeld => launch.interrupted_at = None,
        Event::StopPassedOn => launch.interrupted_at = Some(at),
        Event::Unprotected { reason } => launch.unprotected = Some(reason),
        Event::TurnsStopped => launch.turns_stopped = true,
        Event::OomKills { count } => launch.oom_kills = count,
        Event::InterceptionRejected { host, reason } => launch.rejections.push((host, reason)),
        _ => {}
    }
}

fn apply_to_command(command: &mut Command, at: Timestamp, event: Event) {
    match event {
        Event::CommandStarted(start) => command.start = *start,
        Event::Untraced { reason } => command.untraced.push(reason),
        Event::NotKept { reason } => command.not_kept.push(reason),
        Event::Progress(line) => command.progress.push((at, *line)),
        Event::StillGoing(address, work) => drop(command.last_seen_going.entry(work).or_default().insert(address, at)),
        Event::Interrupted => command.was_interrupted = true,
        Event::Spawned { pid } => command.pid = Some(pid),
        Event::Inspected(inspection) => command.inspections.push((at, *inspection)),
        Event::TimeIsUp(limit) => command.time_limit = Some((at, limit)),
        Event::CreatedEarlier { address, by } => drop(command.created_earlier.insert(address, by)),
        Event::Protected => command.is_protected = true,
        Event::Unprotected { reason } => command.unprotected.push(reason),
        Event::LeftRunning => command.left_running = true,
        Event::Prompt { waiting: true } => command.prompts.push((at, None)),
        Event::Prompt { waiting: false } => {
            if let Some((_, until)) = command.prompts.last_mut() {
                *until = Some(at);
            }
        }
        Event::LogRead(position) => command.log_read = Some(position),
        Event::Block(number, address) => drop(command.blocks.insert(address, number)),
        Event::Ordered(block, others) => {
            for other in others {
                command.ordered.entry(block).or_default().push(other);
                command.ordered.entry(other).or_default().push(block);
            }
        }
        _ => {}
    }
}

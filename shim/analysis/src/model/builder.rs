//! Applies one event after another to a run. Any event may be missing, so none depends on an earlier one being there.

use std::collections::HashMap;

use facts::event::{Abort, ApiSource, ApiStart, Entry, Event, Exchange, Party};
use facts::journal::Source;
use facts::protocol;
use os::clock::Micros;

use super::{ApiRequest, Call, Command, Launch, Lifetime, Outcome, Run};

/// Longer than the rest between two samples, which are proof of a launch's own time.
const LOG_LEAD: Micros = 60 * os::clock::SECOND;

#[derive(Default)]
pub struct RunBuilder {
    pub run: Run,
    positions: HashMap<Source, usize>,
    /// By the launch's position and the call's number.
    open_calls: HashMap<(usize, u32), usize>,
    open_requests: HashMap<(usize, bool, u32), usize>,
}

impl RunBuilder {
    pub fn apply(&mut self, source: Source, Entry { at, event }: Entry) {
        let life = self.life(source);
        // A time from a provider's log may be anything.
        let at = match &event {
            Event::ApiStarted(_) | Event::ApiEnded(_) | Event::ApiServed { .. } if life.until > 0 => {
                at.clamp(life.from, life.until.saturating_add(LOG_LEAD))
            }
            _ => at,
        };
        life.include(at);
        if let Event::Ended { exit } = event {
            (life.ended, life.exit) = (true, exit);
        }
        if !self.run.life.ended {
            self.run.life.include(at);
        }
        match (source, event) {
            (_, Event::Lost { events, reason }) => self.run.losses.push((events, reason)),
            (Source::Run, Event::RunStarted(start)) => self.run.start = *start,
            (Source::Run, _) => {}
            (Source::Command(_), event) => apply_to_command(&mut self.run.commands[self.positions[&source]], at, event),
            (Source::Launch(_), event) => self.apply_to_launch(self.positions[&source], at, event),
        }
    }

    /// Brings what is still open up to `now` if its writer is alive, and otherwise up to its last event.
    pub fn settle(&mut self, live: &[Source], now: Micros) {
        for source in self.positions.keys().copied().chain([Source::Run]).collect::<Vec<_>>() {
            let life = self.life(source);
            life.live = live.contains(&source) && !life.ended;
            if life.live {
                life.include(now);
            }
        }
        for (&(launch, _), &call) in &self.open_calls {
            self.run.calls[call].until = self.run.launches[launch].life.until;
        }
        // A log has no line for a request that got no response, so there the end is simply not known.
        for (&(launch, ..), &request) in self.open_requests.iter().filter(|((_, proxied, _), _)| *proxied) {
            self.run.api_requests[request].until = self.run.launches[launch].life.until;
        }
    }

    fn life(&mut self, source: Source) -> &mut Lifetime {
        let Run { commands, launches, life, .. } = &mut self.run;
        match source {
            Source::Run => life,
            Source::Command(number) => {
                let position = *self.positions.entry(source).or_insert_with(|| {
                    commands.push(Command { number, ..Command::default() });
                    commands.len() - 1
                });
                &mut commands[position].life
            }
            Source::Launch(number) => {
                let position = *self.positions.entry(source).or_insert_with(|| {
                    launches.push(Launch { position: launches.len(), number, ..Launch::default() });
                    launches.len() - 1
                });
                &mut launches[position].life
            }
        }
    }

    fn start_request(&mut self, launch: usize, at: Micros, start: ApiStart) {
        let (position, proxied) = (self.run.api_requests.len(), start.source == ApiSource::Proxy);
        self.open_requests.insert((launch, proxied, start.request), position);
        let id = format!("{}.{}{}", self.run.launches[launch].id(), if proxied { 'A' } else { 'G' }, start.request);
        self.run.api_requests.push(ApiRequest {
            id,
            position,
            launch,
            call: None,
            start,
            end: None,
            from: at,
            until: at,
            duplicate: false,
            faults: Vec::new(),
        });
    }

    fn apply_to_launch(&mut self, position: usize, at: Micros, event: Event) {
        let (launch, calls) = (&mut self.run.launches[position], &mut self.run.calls);
        match event {
            Event::LaunchStarted(start) => launch.start = *start,
            Event::Spawned { pid } => (launch.pid, launch.spawned_at) = (Some(pid), Some(at)),
            Event::StoodIn { protocol, tls, saved } => {
                (launch.stood_in_at, launch.protocol, launch.tls, launch.saved) = (Some(at), Some(protocol), tls, saved)
            }
            Event::Cached { call, saved } => {
                self.open_calls.get(&(position, call)).into_iter().for_each(|&call| calls[call].cached = Some(saved))
            }
            Event::Handshake { protocol, tls } => {
                (launch.handshake_at, launch.protocol, launch.tls) = (Some(at), Some(protocol), tls)
            }
            Event::Unchecked { reason } => launch.unchecked = Some(reason),
            Event::StartFailed(failure) => launch.start_failure = Some(failure),
            Event::ConnectionFailed { with, reason } => launch.connection_failures.push((with, reason)),
            Event::Crash { text } => launch.crash = Some(text),
            Event::ProviderExited(exit) => {
                launch.exit = Some((at, exit));
                // Terraform also asks a provider that has just died to shut down.
                let lost_before = |&call: &usize| calls[call].abort() == Some(Abort::Lost { by: Party::Provider });
                if !exit.exit.is_success() {
                    launch.shutdown_at = launch.shutdown_at.filter(|&asked| {
                        !launch.calls.iter().any(|call| lost_before(call) && calls[*call].until <= asked)
                    });
                }
            }
            Event::ApiServed { group } => drop(launch.served.insert(group, at)),
            Event::Limits(limits) => launch.limits = limits,
            Event::Sample(sample) => launch.samples.push((at, sample)),
            Event::OomKills { count } => launch.oom_kills = count,
            Event::InterceptionRejected { host, reason } => launch.rejections.push((host, reason)),
            Event::ApiStarted(start) => self.start_request(position, at, *start),
            Event::ApiEnded(end) => {
                if let Some(request) =
                    self.open_requests.remove(&(position, end.source == ApiSource::Proxy, end.request))
                {
                    let request = &mut self.run.api_requests[request];
                    (request.until, request.end) = (at.max(request.from), Some(*end));
                }
            }
            Event::FaultInjected { rule, into } => {
                let struck = match into {
                    Exchange::Start => Some(&mut launch.faults),
                    Exchange::Call(call) => self.open_calls.get(&(position, call)).map(|&call| &mut calls[call].faults),
                    Exchange::ApiRequest(request) => self
                        .open_requests
                        .get(&(position, true, request))
                        .map(|&request| &mut self.run.api_requests[request].faults),
                };
                struck.into_iter().for_each(|faults| faults.push(rule));
            }
            Event::CallStarted { call, method } => {
                if method == protocol::SHUTDOWN && launch.exit.is_none() {
                    launch.shutdown_at.get_or_insert(at);
                }
                if protocol::rpc_name(&method) == "StopProvider" {
                    launch.interrupted_at.get_or_insert(at);
                }
                self.open_calls.insert((position, call), calls.len());
                launch.calls.push(calls.len());
                calls.push(Call {
                    id: format!("{}.{call}", launch.id()),
                    number: call,
                    position: calls.len(),
                    launch: position,
                    rpc: protocol::rpc_name(&method).to_owned(),
                    method,
                    subject: Default::default(),
                    address: None,
                    from: at,
                    until: at,
                    end: None,
                    outcome: Outcome::Open,
                    cached: None,
                    attributes: None,
                    faults: Vec::new(),
                });
            }
            Event::CallDescribed { call, subject } => {
                if let Some(&call) = self.open_calls.get(&(position, call)) {
                    calls[call].subject = subject;
                }
            }
            Event::CallEnded(end) => {
                if let Some(call) = self.open_calls.remove(&(position, end.call)).map(|call| &mut calls[call]) {
                    call.outcome = Outcome::of(&call.method, &end, launch.shutdown_at.is_some());
                    (call.until, call.end) = (at, Some(end));
                }
            }
            _ => {}
        }
    }
}

fn apply_to_command(command: &mut Command, at: Micros, event: Event) {
    match event {
        Event::CommandStarted(start) => command.start = *start,
        Event::Untraced { reason } => command.untraced.push(reason),
        Event::NotKept { reason } => command.not_kept.push(reason),
        Event::Progress(line) => command.progress.push((at, *line)),
        Event::LeftRunning => command.left_running = true,
        Event::Prompt { waiting } => command.at_prompt = waiting,
        _ => {}
    }
}

impl Lifetime {
    fn include(&mut self, at: Micros) {
        self.from = if self.until == 0 { at } else { self.from.min(at) };
        self.until = self.until.max(at);
    }
}

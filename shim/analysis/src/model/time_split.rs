//! Says what a stretch of a command's time was spent on, in parts that add up to it.

use std::collections::{BTreeMap, HashMap, HashSet};

use journal::event::Step;
use os::clock::Micros;
use protocol::rpc::Carries;

use super::stats::{Interval, OpenTime, Union, covered, overlap, total};
use super::{ApiRequest, Call, Command, Launch, LaunchIndex, Run, Visit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    Dependency,
    Slot,
    Api,
    Retries,
    ProviderCpu,
    ProviderWaiting,
    ProviderStart,
    Provisioner,
    NotTraced,
    UnnamedCall,
    Held,
    Prompt,
    Cli,
    Wrapper,
}

impl Part {
    /// Its name in JSON and on spans, its name in a table, and words for it that follow a length of time.
    fn names(self) -> [&'static str; 3] {
        match self {
            Self::Dependency => ["dependency", "dependency", "waiting for a dependency"],
            Self::Slot => ["slot", "slot", "waiting for a -parallelism slot"],
            Self::Api => ["api", "API", "waiting for the API"],
            Self::Retries => ["retries", "retries", "between retries"],
            Self::ProviderCpu => ["provider_cpu", "provider CPU", "in the provider's CPU"],
            Self::ProviderWaiting => ["provider_waiting", "provider wait", "waiting in the provider"],
            Self::ProviderStart => ["provider_start", "start-up", "starting providers"],
            Self::Provisioner => ["provisioner", "provisioner", "in a provisioner"],
            Self::NotTraced => ["not_traced", "not traced", "in a provider that is not traced"],
            Self::UnnamedCall => ["unnamed_call", "unnamed call", "in calls that could not be named"],
            Self::Held => ["held", "tfshim", "held by tfshim, to name calls"],
            Self::Prompt => ["prompt", "prompt", "waiting for your answer"],
            Self::Cli => ["cli", "CLI", "in the CLI's own work"],
            Self::Wrapper => ["wrapper", "wrapper", "in the wrapper"],
        }
    }

    pub fn key(self) -> &'static str {
        self.names()[0]
    }

    pub fn label(self) -> &'static str {
        self.names()[1]
    }

    pub fn words(self) -> &'static str {
        self.names()[2]
    }
}

/// No part is zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Split(pub BTreeMap<Part, Micros>);

impl Split {
    pub fn add(&mut self, part: Part, time: Micros) {
        if time > 0 {
            let sum = self.0.entry(part).or_default();
            *sum = sum.saturating_add(time);
        }
    }

    pub fn extend(&mut self, other: &Self) {
        for (&part, &time) in &other.0 {
            self.add(part, time);
        }
    }

    pub fn time_in(&self, part: Part) -> Micros {
        self.0.get(&part).copied().unwrap_or(0)
    }

    pub fn largest_first(&self) -> Vec<(Part, Micros)> {
        super::stats::top(self.0.iter().map(|(&part, &time)| (part, time)), usize::MAX, |(_, time)| *time)
    }
}

/// Hands out the moments of one interval. Each goes to the first part that claims it.
struct Claims {
    whole: Interval,
    claimed: Vec<Interval>,
    claimed_time: Micros,
    split: Split,
}

impl Claims {
    fn within((from, until): Interval) -> Self {
        Self { whole: (from, until.max(from)), claimed: Vec::new(), claimed_time: 0, split: Split::default() }
    }

    /// Gives the time that nothing had claimed yet.
    fn take(&mut self, intervals: impl IntoIterator<Item = Interval>) -> Micros {
        self.claimed.extend(intervals.into_iter().filter_map(|interval| overlap(interval, self.whole)));
        let before = std::mem::replace(&mut self.claimed_time, covered(self.claimed.iter().copied()));
        self.claimed_time - before
    }

    fn claim(&mut self, part: Part, intervals: impl IntoIterator<Item = Interval>) {
        let time = self.take(intervals);
        self.split.add(part, time);
    }

    fn rest_is(mut self, part: Part) -> Split {
        self.claim(part, [self.whole]);
        self.split
    }
}

/// What is needed to split the time of one command.
pub struct Splitter<'a> {
    run: &'a Run,
    command: &'a Command,
    launches: Vec<&'a Launch>,
    /// Those that no resource waits for alone, such as `ConfigureProvider`.
    calls_for_no_resource: Vec<&'a Call>,
    traced_types: HashSet<&'a str>,
    call_splitter: CallSplitter<'a>,
    all_slots_taken: Union,
}

impl<'a> Splitter<'a> {
    pub fn new(run: &'a Run, command: &'a Command) -> Self {
        let launches: Vec<_> = run.launches_of(command).collect();
        let calls = || launches.iter().flat_map(|launch| run.provider_calls_of(launch));
        let is_for_no_resource = |call: &&Call| {
            matches!(
                call.rpc.carries(),
                Carries::Nothing | Carries::ProviderConfig | Carries::StateStore | Carries::Action
            )
        };
        let visits = run.phases_of(command).flat_map(|phase| run.visits_of(phase));
        Self {
            run,
            command,
            calls_for_no_resource: calls().filter(is_for_no_resource).collect(),
            traced_types: calls().filter_map(Call::type_name).collect(),
            call_splitter: CallSplitter::new(run, launches.iter().copied()),
            all_slots_taken: match command.start.parallelism {
                Some(slots) => Union::where_at_least(slots, visits.map(|visit| visit.interval(run))),
                None => Union::default(),
            },
            launches,
        }
    }

    /// For time before, between or after the chains of resources.
    pub fn outside_resources(&self, interval: Interval) -> Split {
        if self.command.log_read.is_some() {
            return self.between_resources(interval, Part::Cli);
        }
        // With no log, nothing tells the CLI's own work from that of its providers.
        let mut claims = Claims::within(interval);
        let calls = self.launches.iter().flat_map(|launch| self.run.provider_calls_of(launch));
        claims.claim(Part::UnnamedCall, calls.map(Call::interval));
        claims.claim(Part::ProviderStart, self.launches.iter().map(|launch| launch.start_up()));
        let is_untraced = self.command.start.starts_providers && !self.command.untraced.is_empty();
        claims.rest_is(if is_untraced { Part::NotTraced } else { Part::Cli })
    }

    /// For time in which no one resource is at work. What nothing else explains is `rest`.
    pub fn between_resources(&self, interval: Interval, rest: Part) -> Split {
        let mut claims = Claims::within(interval);
        claims.claim(Part::Prompt, self.prompts());
        claims.claim(Part::Slot, self.all_slots_taken.near(interval));
        let calls = self.calls_for_no_resource.iter().filter(|call| overlap(call.interval(), interval).is_some());
        self.call_splitter.claim_calls(&mut claims, &calls.copied().collect::<Vec<_>>());
        claims.claim(Part::ProviderStart, self.launches.iter().map(|launch| launch.start_up()));
        claims.claim(Part::NotTraced, self.untraced_starts());
        claims.rest_is(rest)
    }

    /// From when it was ready until its end.
    pub fn of_visit(&self, visit: &Visit, interval: Interval) -> Split {
        let mut claims = Claims::within(interval);
        let (began, _) = visit.interval(self.run);
        let waiting = (visit.ready.at, began);
        // A slot is handed on in a moment in which it looks free.
        if self.all_slots_taken.near(waiting).next().is_some() {
            claims.claim(Part::Slot, [waiting]);
        }
        let calls: Vec<_> = visit.calls.iter().map(|&call| &self.run.calls[call]).collect();
        self.call_splitter.claim_calls(&mut claims, &calls);
        for (step, wait) in visit.waits(self.run) {
            let has_named_call = calls.iter().any(|call| overlap(call.interval(), wait).is_some());
            match step {
                Step::Provisions => claims.claim(Part::Provisioner, [wait]),
                _ if has_named_call || is_built_in(visit) => {}
                _ if self.is_traced(visit) => claims.claim(Part::UnnamedCall, [wait]),
                _ => claims.claim(Part::NotTraced, [wait]),
            }
        }
        claims.rest_is(Part::Cli)
    }

    /// The time that went in the CLI's own work. While resources are under way, it has the share of their time in which
    /// they waited for no provider and no provisioner.
    pub fn time_in_cli(&self) -> Micros {
        let calls = || self.launches.iter().flat_map(|launch| self.run.provider_calls_of(launch));
        let visits = || self.run.phases_of(self.command).flat_map(|phase| self.run.visits_of(phase));
        let mut waits = self.untraced_work();
        waits.extend(calls().map(|call| (call.from, call.held().map_or(call.until, |(answered, _)| answered))));
        let steps = visits().flat_map(|visit| visit.waits(self.run));
        waits.extend(steps.filter(|(step, _)| *step == Step::Provisions).map(|(_, wait)| wait));

        let mut claims = Claims::within(self.command.life.interval());
        claims.take(self.prompts());
        claims.take(self.launches.iter().map(|launch| launch.start_up()));
        let under_way = claims.take(visits().map(|visit| visit.interval(self.run)));
        claims.take(waits.iter().copied());
        let outside_resources = claims.rest_is(Part::Cli).time_in(Part::Cli);

        let held = lengths(calls().filter_map(Call::held));
        let of_resources = lengths(visits().map(|visit| visit.interval(self.run))).saturating_sub(held);
        let share = of_resources.saturating_sub(lengths(waits)) as f64 / of_resources.max(1) as f64;
        outside_resources.saturating_add((under_way as f64 * share) as Micros)
    }

    fn prompts(&self) -> impl Iterator<Item = Interval> {
        self.command.prompts.iter().map(|&(from, until)| (from, until.unwrap_or(self.command.life.until)))
    }

    pub fn is_traced(&self, visit: &Visit) -> bool {
        self.traced_types.contains(visit.type_name())
    }

    /// When the CLI was waiting for a provider that is not traced.
    pub fn untraced_work(&self) -> Vec<Interval> {
        let mut intervals = self.untraced_starts();
        let visits = self.run.phases_of(self.command).flat_map(|phase| self.run.visits_of(phase));
        for visit in visits.filter(|visit| !self.is_traced(visit) && !is_built_in(visit)) {
            let waits = visit.waits(self.run).into_iter().filter(|(step, _)| *step != Step::Provisions);
            intervals.extend(waits.map(|(_, wait)| wait));
        }
        intervals
    }

    fn untraced_starts(&self) -> Vec<Interval> {
        let is_untraced = |provider: &str| {
            let is_traced = self.launches.iter().any(|launch| launch.start.provider == provider);
            !is_traced && !provider.starts_with("terraform.io/builtin/")
        };
        let starts = self.command.provider_starts.iter().filter(|start| is_untraced(&start.provider));
        starts.map(|start| (start.from, start.until.unwrap_or(self.command.life.until))).collect()
    }
}

/// What is needed to split the time of the calls of some launches.
pub struct CallSplitter<'a> {
    run: &'a Run,
    open_calls: HashMap<LaunchIndex, OpenTime>,
}

impl<'a> CallSplitter<'a> {
    pub fn new(run: &'a Run, launches: impl IntoIterator<Item = &'a Launch>) -> Self {
        let open_time = |launch| OpenTime::of(run.provider_calls_of(launch).map(Call::interval));
        Self { run, open_calls: launches.into_iter().map(|launch| (launch.index, open_time(launch))).collect() }
    }

    pub fn of_call(&self, call: &Call) -> Split {
        let mut claims = Claims::within(call.interval());
        self.claim_calls(&mut claims, &[call]);
        claims.split
    }

    fn claim_calls(&self, claims: &mut Claims, calls: &[&Call]) {
        for call in calls {
            let requests: Vec<_> = self.run.requests_of(call).collect();
            claims.claim(Part::Held, call.held());
            // What goes on in a tunnel is not known, and it stays open while nothing does.
            let seen = requests.iter().filter(|request| request.start.tunnelled.is_none());
            claims.claim(Part::Api, seen.map(|request| request.interval()));
            claims.claim(Part::Retries, pauses_before_retries(call, &requests));
            let rest = claims.take([call.interval()]);
            let cpu = self.share_of_cpu(call).min(rest);
            claims.split.add(Part::ProviderCpu, cpu);
            claims.split.add(Part::ProviderWaiting, rest - cpu);
        }
    }

    /// Only the whole process is measured, so the calls that were open at the time share its CPU time evenly.
    fn share_of_cpu(&self, call: &Call) -> Micros {
        let cpu = self.run.launch_of(call).cpu_within(call.interval());
        let Some(open_calls) = self.open_calls.get(&call.launch) else { return cpu };
        let share = call.duration() as f64 / open_calls.within(call.interval()).max(1) as f64;
        (cpu as f64 * share) as Micros
    }
}

fn lengths(intervals: impl IntoIterator<Item = Interval>) -> Micros {
    total(intervals.into_iter().map(|(from, until)| until - from))
}

/// Such as `terraform_data`, which the CLI serves itself.
pub fn is_built_in(visit: &Visit) -> bool {
    visit.type_name().starts_with("terraform_")
}

/// From each request that is tried again until the next attempt. After a last one that failed, an open call is taken to
/// be waiting for its next.
fn pauses_before_retries(call: &Call, requests: &[&ApiRequest]) -> Vec<Interval> {
    // To ask again for an object that is not there yet is to poll.
    let is_refused = |request: &ApiRequest| request.is_error() && request.status() != Some(404);
    let mut pauses = Vec::new();
    for [request, next] in requests.array_windows() {
        let is_repeated = next.start.attempt > Some(1) || (is_refused(request) && request.name() == next.name());
        if is_repeated {
            pauses.push((request.until, next.from));
        }
    }
    if let Some(last) = requests.last().filter(|last| last.failure().is_some() && call.end.is_none()) {
        pauses.push((last.until, call.until));
    }
    pauses
}

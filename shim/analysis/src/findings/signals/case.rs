//! All that is known of one slow call.

use journal::event::Goroutines;
use os::clock::{Micros, Timestamp};

use super::Profile;
use crate::model::inspection::{Inspected, Wait};
use crate::model::stats::{Interval, Overlaps, group_by};
use crate::model::{ApiRequest, Call, Launch, Run};

/// Only the newest requests that may be a call's are looked at.
const MOST_UNCLAIMED: usize = 1000;

pub struct Case<'a> {
    pub run: &'a Run,
    pub launch: &'a Launch,
    pub call: &'a Call,
    /// What a call does once it has been told to stop is not why it was slow.
    pub until: Timestamp,
    /// Its own, in order. If it has none, those of its time that are known to be no other call's.
    pub requests: Vec<&'a ApiRequest>,
    pub requests_are_its_own: bool,
    /// Those taken while it was open, up to the last that is typical of it.
    pub inspections: &'a [Inspected],
    pub profile: Profile<'a>,
    /// How many slow calls of its RPC, itself included, were open at its end with no known cause.
    rivals: usize,
}

/// Requests of one call that had the same name and went alike.
pub struct Series<'a> {
    pub requests: Vec<&'a ApiRequest>,
    /// From the first until the call went on to something else.
    pub interval: Interval,
}

impl<'a> Case<'a> {
    /// The calls are those of one launch.
    pub fn all(run: &'a Run, calls: &[&'a Call]) -> Vec<Self> {
        let Some(first) = calls.first() else { return Vec::new() };
        let requests = run.api().filter(|request| request.launch == first.launch && request.call.is_none());
        let mut unclaimed: Vec<_> = requests.collect();
        unclaimed.sort_by_key(|request| request.from);
        let with_no_request =
            Overlaps::of(calls.iter().filter(|call| call.requests.is_empty()).map(|call| call.interval()));
        let mut cases = Vec::new();
        for of_one_rpc in group_by(calls, |call| call.rpc_name()).into_values() {
            let rivals = Overlaps::of(of_one_rpc.iter().map(|call| call.interval()));
            cases.extend(of_one_rpc.iter().map(|call| Self::of(run, call, &unclaimed, &with_no_request, &rivals)));
        }
        cases
    }

    fn of(
        run: &'a Run,
        call: &'a Call,
        unclaimed: &[&'a ApiRequest],
        with_no_request: &Overlaps,
        of_its_rpc: &Overlaps,
    ) -> Self {
        let launch = run.launch_of(call);
        let stopped_at = launch.interrupted_at.filter(|&at| call.was_open_at(at));
        let until = stopped_at.unwrap_or(call.until);
        let could_be_its = |request: &&ApiRequest| {
            let serving = request.start.serving.as_ref();
            serving.is_none_or(|serving| serving.rpc == call.rpc_name() && serving.type_name == call.subject.type_name)
        };
        let mut requests: Vec<_> =
            run.requests_of(call).filter(|it| stopped_at.is_none_or(|at| it.from <= at)).collect();
        let known = requests.len();
        if requests.iter().all(|request| request.start.serving.is_none()) {
            let begun = &unclaimed[..unclaimed.partition_point(|request| request.from <= until)];
            let newest = begun.iter().copied().rev().take(MOST_UNCLAIMED);
            requests.extend(newest.take_while(|request| request.from >= call.from).filter(could_be_its));
        }
        requests.sort_by_key(|request| request.from);
        let is_alone = with_no_request.count(call.interval()) <= usize::from(call.requests.is_empty());
        let requests_are_its_own = requests.len() == known || is_alone;
        let inspections = launch.inspections_within((call.from, until));
        let profile = Profile::of(call, inspections);
        let inspections = profile.typical_sample(inspections.len()).map_or(inspections, |last| &inspections[..=last]);
        let last_look = inspections.last().map_or(until, |inspected| inspected.at);
        let rivals = of_its_rpc.count((last_look, last_look));
        Self { run, launch, call, until, requests, requests_are_its_own, inspections, profile, rivals }
    }

    pub fn age(&self) -> Micros {
        self.until - self.call.from
    }

    pub fn interval(&self) -> Interval {
        (self.call.from, self.until)
    }

    pub fn last(&self) -> Option<&'a Inspected> {
        self.inspections.last()
    }

    /// Whether something that went on for so long is a real part of the call's time.
    pub fn is_explained_by(&self, time: Micros) -> bool {
        time >= self.age() / 3
    }

    /// The goroutines that may be this call's, or be helping it, and that wait in one of these ways.
    pub fn stacks_waiting(&self, waits: &[Wait]) -> Vec<&'a Goroutines> {
        let stacks = self.last().map_or(&[][..], Inspected::stacks).iter();
        let may_be_its = |stack: &&Goroutines| stack.rpc.as_ref().is_none_or(|rpc| rpc == self.call.rpc_name());
        stacks.filter(may_be_its).filter(|stack| waits.contains(&Wait::of(stack))).collect()
    }

    /// True as well if no goroutine could be read.
    pub fn may_wait(&self, waits: &[Wait]) -> bool {
        self.last().is_none_or(|last| last.goroutines.is_err()) || !self.stacks_waiting(waits).is_empty()
    }

    /// A goroutine shows its RPC and not its call. So it is certain only if there is one like it for each such call.
    pub fn surely_waits(&self, waits: &[Wait]) -> bool {
        self.rivals <= self.stacks_waiting(waits).iter().map(|stack| stack.count).sum::<usize>().max(1)
    }

    /// Of those that have three requests or more and explain the call's time, the one that went on until latest.
    pub fn series(&self, belongs: impl Fn(&ApiRequest) -> bool) -> Option<Series<'a>> {
        let members = self.requests.iter().copied().filter(|request| belongs(request));
        let groups = group_by(members, |request| (request.name(), request.result()));
        let series = groups.into_values().filter(|requests| requests.len() >= 3).map(|requests| {
            let last = requests[requests.len() - 1];
            let next = self.requests.iter().find(|other| other.from > last.from && !other.is_unanswered());
            Series { interval: (requests[0].from, next.map_or(self.until, |next| next.from)), requests }
        });
        series.filter(|series| self.is_explained_by(series.duration())).max_by_key(|series| series.interval.1)
    }
}

impl<'a> Series<'a> {
    pub fn duration(&self) -> Micros {
        self.interval.1 - self.interval.0
    }

    pub fn last(&self) -> &'a ApiRequest {
        self.requests[self.requests.len() - 1]
    }
}

//! What else was going on around a call, and how it compares with other calls.

use std::collections::{BTreeMap, BTreeSet};

use journal::Outcome;
use journal::event::Warning;
use os::clock::{Micros, SECOND, Timestamp};
use protocol::{Change, Rpc};

use crate::model::stats::{Overlaps, overlap};
use crate::model::{Call, Launch, Run};

const JUST_BEFORE: Micros = 2 * SECOND;
/// A line of the log is read a little after it was written.
const LOG_DELAY: Micros = SECOND / 30;

pub struct Company<'a> {
    pub run: &'a Run,
    pub call: &'a Call,
}

/// A change that ran beside the call or just before it.
pub struct Neighbour<'a> {
    pub call: &'a Call,
    pub overlapped: bool,
    /// The attributes of our call whose values this one has too.
    pub shared: &'a [String],
}

impl<'a> Company<'a> {
    /// Those that share the most come first.
    pub fn neighbours(&self) -> Vec<Neighbour<'a>> {
        let mut neighbours = Vec::new();
        for comparison in &self.call.comparisons {
            let other = &self.run.calls[comparison.other];
            let overlapped = overlap(other.interval(), self.call.interval()).is_some();
            let came_just_before = other.until <= self.call.from && self.call.from - other.until <= JUST_BEFORE;
            if other.rpc.changes_things() && !comparison.shared.is_empty() && (overlapped || came_just_before) {
                neighbours.push(Neighbour { call: other, overlapped, shared: &comparison.shared });
            }
        }
        neighbours.sort_by_key(|neighbour| std::cmp::Reverse((neighbour.overlapped, neighbour.shared.len())));
        neighbours
    }

    /// The calls of its kind that succeeded: those of its command, or else those of the other commands.
    pub fn passed(&self) -> Vec<&'a Call> {
        let command = self.run.launch_of(self.call).start.command;
        let kind = |call: &'a Call| (call.rpc, call.type_name(), call.subject.change);
        let alike =
            self.run.calls.iter().filter(|other| other.outcome == Outcome::Ok && kind(other) == kind(self.call));
        let (own, others): (Vec<_>, _) = alike.partition(|other| self.run.launch_of(other).start.command == command);
        if own.is_empty() { others } else { own }
    }

    /// Whether this call overlapped another of its RPC and type, and none of those that passed did so with one that passed.
    pub fn alone_had_company(&self, passed: &[&Call]) -> bool {
        let overlaps = Overlaps::of(passed.iter().map(|call| call.interval()));
        overlaps.count(self.call.interval()) > 0 && passed.iter().all(|call| overlaps.count(call.interval()) == 1)
    }

    /// The attributes in which it differs from each call of its kind that passed and was compared with it.
    pub fn differing_attributes(&self) -> BTreeSet<&'a str> {
        let is_fit = |other: &Call| {
            other.outcome == Outcome::Ok && (other.rpc, other.type_name()) == (self.call.rpc, self.call.type_name())
        };
        let with_passed = self.call.comparisons.iter().filter(|comparison| is_fit(&self.run.calls[comparison.other]));
        let sets =
            with_passed.map(|comparison| comparison.different.iter().map(String::as_str).collect::<BTreeSet<_>>());
        sets.reduce(|all, next| &all & &next).unwrap_or_default()
    }

    /// Those that its `provider` block sets, with tokens for their values. Absent if that is not known.
    pub fn arguments_of(&self, launch: &'a Launch) -> Option<&'a BTreeMap<String, String>> {
        self.configuration_of(launch)?.checked().set_arguments.as_ref()
    }

    /// What the provider logged while the call was open, unless it said that it was serving another kind of call.
    pub fn warnings(&self) -> impl Iterator<Item = &'a Warning> {
        let call = self.call;
        let is_of_its_time = move |at: Timestamp| call.from <= at && at <= call.until + LOG_DELAY;
        let warnings = self.run.launch_of(call).warnings.iter().filter(move |(at, _)| is_of_its_time(*at));
        warnings.map(|(_, warning)| warning).filter(move |warning| {
            warning.rpc.as_ref().is_none_or(|rpc| rpc == call.rpc_name())
                && warning.type_name.as_deref().is_none_or(|name| call.type_name() == Some(name))
        })
    }

    /// Whether the CLI planned its address as a change to an object that it has not deleted since.
    pub fn is_replacing_a_live_object(&self) -> bool {
        let command = self.run.launch_of(self.call).start.command;
        let earlier =
            self.run.calls.iter().filter(|other| other.address.is_some() && other.address == self.call.address);
        let earlier = Vec::from_iter(
            earlier.filter(|other| self.run.launch_of(other).start.command == command && other.from < self.call.from),
        );
        earlier.iter().any(|other| other.subject.proposed == Some(Change::Update))
            && earlier.iter().all(|other| other.subject.change != Some(Change::Delete))
    }

    pub fn unknown_arguments(&self) -> &'a [String] {
        let configuration = self.configuration_of(self.run.launch_of(self.call));
        configuration.map_or(&[], |call| &call.checked().unknown_arguments)
    }

    pub fn configuration_of(&self, launch: &'a Launch) -> Option<&'a Call> {
        self.run.calls_of(launch).find(|call| call.rpc == Rpc::ConfigureProvider)
    }
}

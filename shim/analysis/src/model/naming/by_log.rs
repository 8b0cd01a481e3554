//! Names calls by where they lie among the lines of the CLI's log.
//!
//! Each call lies in one opening of its kind, and no two lie in the same. A call is named only if every way of placing
//! all the calls puts it in the same visit.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use journal::event::Step;
use protocol::Rpc;
use protocol::rpc::Carries;

use super::openings::{self, CallKind, Opening};
use crate::model::assignment::{self, Impossible};
use crate::model::matching::enclosing;
use crate::model::stats::group_by;
use crate::model::{Call, CallIndex, Run, Visit, VisitIndex};

/// What one kind of call shows passes to the next kind in each round, and a visit has no more kinds than this.
const MOST_ROUNDS: usize = 6;

pub fn name_calls(run: &mut Run) {
    let mut found = Vec::new();
    let placed = run.calls.iter().filter(|call| is_covered_by_log(run, call));
    let calls = group_by(placed, |&call| (call.phase, call.type_name()));
    let visits = group_by(&run.visits, |&visit| (Some(visit.phase), Some(visit.type_name())));
    for (phase_and_type, calls) in &calls {
        if let Some(visits) = visits.get(phase_and_type) {
            found.extend(possible_visits(run, calls, visits));
        }
    }
    for (call, visits) in found {
        name(run, call, &visits);
    }
}

fn is_covered_by_log(run: &Run, call: &Call) -> bool {
    let Some(phase) = run.phase_of(call) else { return false };
    call.log.is_some() && call.log <= run.commands[phase.command].log_read
}

fn name(run: &mut Run, call: CallIndex, possible: &[VisitIndex]) {
    let Some(&first) = possible.first() else { return };
    let call = &mut run.calls[call];
    let visit = &run.visits[first];
    let is_one_block = possible.iter().all(|&other| run.visits[other].block == visit.block);
    let is_one_instance = !visit.task.is_for_a_block() || visit.is_shared && visit.address != visit.block;
    let is_one_address = possible.iter().all(|&other| run.visits[other].address == visit.address);
    call.resource = is_one_block.then(|| visit.block.clone());
    call.address = (is_one_address && is_one_instance).then(|| visit.address.clone());
    let mut addresses = BTreeSet::new();
    if call.address.is_none() && call.is_open_or_failed() {
        addresses.extend(possible.iter().map(|&other| &run.visits[other].address));
    }
    call.possible_addresses = addresses.into_iter().cloned().collect();
    if possible.iter().all(|&other| other == first) {
        call.visit = Some(first);
        run.visits[first].calls.push(call.index);
    }
}

/// For the calls and visits of one type in one phase.
fn possible_visits(run: &Run, calls: &[&Call], visits: &[&Visit]) -> Vec<(CallIndex, Vec<VisitIndex>)> {
    let all_openings = visits.iter().flat_map(|visit| openings::of(visit));
    let mut openings = group_by(all_openings, |opening| opening.kind);
    let mut groups = BTreeMap::new();
    for (kind, calls) in group_by(calls.iter().copied(), |call| openings::kind_of(call)) {
        let mut group = Group::new(run, calls, openings.remove(&kind).unwrap_or_default());
        // A kind that the CLI calls in a way that we do not know is left out.
        if group.narrow(kind).is_ok() {
            groups.insert(kind, group);
        }
    }
    if narrow_by_order(run, &mut groups).is_err() {
        return Vec::new();
    }
    let mut found = Vec::new();
    for group in groups.values() {
        for (call, places) in group.calls.iter().zip(&group.candidates) {
            found.push((call.index, places.iter().map(|&place| group.openings[place].visit).collect()));
        }
    }
    found
}

/// The calls and the openings of one kind.
struct Group<'a> {
    calls: Vec<&'a Call>,
    openings: Vec<Opening>,
    /// For each call, positions in `openings`.
    candidates: Vec<Vec<usize>>,
}

impl<'a> Group<'a> {
    fn new(run: &Run, mut calls: Vec<&'a Call>, openings: Vec<Opening>) -> Self {
        calls.sort_by_key(|call| call.log);
        let outer: Vec<_> =
            openings.iter().map(|opening| (opening.from.0.saturating_add(1), opening.until.0)).collect();
        let inner: Vec<_> = calls.iter().map(|call| extent_in_log(call)).collect();
        let mut candidates = enclosing(&outer, &inner, |_, _| true);
        for (call, places) in calls.iter().zip(&mut candidates) {
            let is_as_printed = |place: &usize| {
                let address = &run.visits[openings[*place].visit].address;
                Some(address) == call.address.as_ref() || call.possible_addresses.binary_search(address).is_ok()
            };
            if places.iter().any(is_as_printed) {
                places.retain(is_as_printed);
            }
            let may_have_failed =
                |place: &usize| run.visits[openings[*place].visit].end.is_none_or(|end| end.step == Step::Failed);
            if fails_its_visit(call) && places.iter().any(may_have_failed) {
                places.retain(may_have_failed);
            }
            // Taking the opening that closes first leaves the most room for the later calls.
            places.sort_by_key(|&place| openings[place].until);
        }
        Self { calls, openings, candidates }
    }

    fn narrow(&mut self, (rpc, _): CallKind) -> Result<(), Impossible> {
        // One visit closes all the instances of its block.
        if rpc == Rpc::CloseEphemeralResource {
            return Ok(());
        }
        assignment::narrow(&mut self.candidates)
    }
}

/// An error in a data source may only fail a `check` block.
fn fails_its_visit(call: &Call) -> bool {
    call.failed() && call.rpc.carries() == Carries::Resource
}

fn extent_in_log(call: &Call) -> (u64, u64) {
    let from = call.log.unwrap_or_default();
    let answered = call.end.as_ref().and_then(|end| end.log);
    (from.0, answered.unwrap_or(from).0)
}

/// A visit makes one call after the other, all to one launch. So a call that is placed rules out others.
fn narrow_by_order(run: &Run, groups: &mut BTreeMap<CallKind, Group>) -> Result<(), Impossible> {
    for _ in 0..MOST_ROUNDS {
        let placed = placed_calls(run, groups);
        let mut has_changed = false;
        for (&kind, group) in groups.iter_mut() {
            let mut ruled_out = 0;
            for (call, places) in group.calls.iter().zip(&mut group.candidates) {
                ruled_out += places.extract_if(.., |&mut place| !fits(call, &group.openings[place], &placed)).count();
            }
            if ruled_out > 0 {
                group.narrow(kind)?;
                has_changed = true;
            }
        }
        if !has_changed {
            break;
        }
    }
    Ok(())
}

/// For each visit, its calls so far, with their order.
type Placed<'a> = HashMap<VisitIndex, Vec<(usize, &'a Call)>>;

fn placed_calls<'a>(run: &Run, groups: &BTreeMap<CallKind, Group<'a>>) -> Placed<'a> {
    let mut placed = Placed::new();
    for group in groups.values() {
        for (&call, places) in group.calls.iter().zip(&group.candidates) {
            let &[only] = &places[..] else { continue };
            let opening = &group.openings[only];
            if !run.visits[opening.visit].is_shared && opening.kind.0 != Rpc::GenerateResourceConfig {
                placed.entry(opening.visit).or_default().push((opening.order, call));
            }
        }
    }
    placed
}

fn fits(call: &Call, opening: &Opening, placed: &Placed) -> bool {
    let Some(others) = placed.get(&opening.visit) else { return true };
    let is_in_order = |&(order, other): &(usize, &Call)| match order.cmp(&opening.order) {
        _ if other.launch != call.launch => false,
        _ if call.rpc == Rpc::GenerateResourceConfig => true,
        std::cmp::Ordering::Less => other.until <= call.from,
        std::cmp::Ordering::Equal => true,
        std::cmp::Ordering::Greater => call.until <= other.from,
    };
    others.iter().all(is_in_order)
}

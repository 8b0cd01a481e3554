//! Calls wait for a lock, and nothing that could release it is at work. What shows it is their goroutines, or else the
//! locks in the log.
//! You see: `Still creating...`.

use journal::Outcome;
use os::clock::{Micros, SECOND, Timestamp};
use protocol::Rpc;
use text::units::{count, duration};

use super::inside;
use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Case;
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::inspection::{Inspected, Wait};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "deadlock", severity: Level::Error, find: Finder::WhySlow(diagnose), cause: injection::never };

const ADVICE: &str = "run with -parallelism=1, or order these resources with `depends_on`. It is a bug in the provider: \
    `tfshim stacks` prints what its authors need.";
const BLOCKED: [Wait; 2] = [Wait::Lock, Wait::Channel];
/// Nothing must have moved for this long.
const SHORTEST_STANDSTILL: Micros = 2 * SECOND;

fn diagnose(case: &Case) -> Option<Diagnosis> {
    if super::succeeded(case.run, case.call) {
        return None;
    }
    let (since, diagnosis) = by_stacks(case).or_else(|| by_log(case))?;
    let standstill = (since, case.until);
    let time = case.until - since;
    if time < SHORTEST_STANDSTILL || has_moved(case, since) || case.launch.activity(standstill)?.is_busy() {
        return None;
    }
    Some(diagnosis.because(format!("For {} no call has ended, and no API request has been seen.", duration(time))))
}

fn open_calls(case: &Case, at: Timestamp) -> usize {
    case.run.provider_calls_of(case.launch).filter(|call| call.was_open_at(at)).count()
}

/// With the time since which it has been so.
fn by_stacks(case: &Case) -> Option<(Timestamp, Diagnosis)> {
    let is_at_a_standstill = |inspected: &&Inspected| {
        let serving = inspected.stacks().iter().filter(|stack| stack.rpc.is_some());
        let all_are_seen = serving.map(|stack| stack.count).sum::<usize>() >= open_calls(case, inspected.at);
        all_are_seen
            && inspected.stacks().iter().all(|stack| is_blocked(inspected, Wait::of(stack), stack.rpc.is_some()))
    };
    let first = case.inspections.iter().rev().take_while(is_at_a_standstill).last()?;
    let stacks: Vec<_> = case.stacks_waiting(&BLOCKED).into_iter().filter(|stack| stack.rpc.is_some()).collect();
    let stack = stacks.iter().min_by_key(|stack| Wait::of(stack))?;
    // A channel may well be one on which a library is to deliver a server's answer.
    if Wait::of(stack) != Wait::Lock && !case.last()?.connections().is_empty() {
        return None;
    }
    let cause =
        format!("of a deadlock in the provider: it waits {} in {}", Wait::of(stack).words(), inside::place(stack));
    let mut diagnosis = Diagnosis::new(cause, ADVICE);
    let serving = case.last()?.stacks().iter().filter(|stack| stack.rpc.is_some());
    let calls = count(open_calls(case, first.at), "open call");
    diagnosis.evidence.push(format!("The provider has {calls}, and none is doing anything that could end the wait."));
    diagnosis.evidence.extend(serving.filter(|other| other != stack).take(3).map(inside::stack));
    Some((first.at, diagnosis))
}

/// A goroutine that serves no call and waits for an event is a background job, unless a call may be waiting for it.
fn is_blocked(inspected: &Inspected, wait: Wait, serves_a_call: bool) -> bool {
    let only_locks = || inspected.stacks().iter().all(|stack| stack.rpc.is_none() || Wait::of(stack) == Wait::Lock);
    BLOCKED.contains(&wait) || (!serves_a_call && wait == Wait::Event && only_locks())
}

/// For a provider whose goroutines cannot be read.
fn by_log(case: &Case) -> Option<(Timestamp, Diagnosis)> {
    let open = case.launch.lock_waits.iter().filter(|wait| wait.until.is_none_or(|until| until > case.until));
    let starts: Vec<_> = open.map(|wait| wait.from).collect();
    if starts.len() < open_calls(case, case.until) || !case.may_wait(&[Wait::Lock]) {
        return None;
    }
    let cause = "of a deadlock in the provider: each of its open calls waits for a lock".to_owned();
    let logged = format!("Its log shows {} that never ended.", count(starts.len(), "wait"));
    Some((starts.into_iter().max()?, Diagnosis::new(cause, ADVICE).because(logged)))
}

fn has_moved(case: &Case, since: Timestamp) -> bool {
    let is_within = |at: Timestamp| since < at && at < case.until;
    let mut requests = case.run.api().filter(|request| request.launch == case.launch.index);
    let mut calls = case.run.provider_calls_of(case.launch).filter(|call| call.rpc != Rpc::StopProvider);
    requests.any(|request| is_within(request.from))
        || calls.any(|call| call.outcome == Outcome::Ok && is_within(call.until))
}

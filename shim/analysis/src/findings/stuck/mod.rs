//! Why a call is slow or stuck. Each rule here names one cause, and this file words their findings alike.

pub(super) mod api_retries;
pub(super) mod cannot_connect;
pub(super) mod child_process;
pub(super) mod cpu_starved;
pub(super) mod deadlock;
pub mod inside;
pub(super) mod no_answer;
pub(super) mod polling;
pub(super) mod sleeping;
#[cfg(test)]
mod tests;

use journal::Outcome;
use os::clock::SECOND;
use protocol::Rpc;
use text::units::{count, duration};

use super::diagnosis::Diagnosis;
use super::finding::Slowness;
use super::signals::{Case, Company};
use super::{Finding, Level, account, evidence};
use crate::model::stats::{group_by, top};
use crate::model::{Call, Run};

/// People give up on a call long before `--long-call`. If its cause is a fault, they are told so from this age on.
const WORTH_A_LOOK: u64 = 8 * SECOND;
const MOST_FINDINGS: usize = 5;

/// go-plugin's streams are open for as long as the provider runs, but its Shutdown should be quick.
pub fn is_long(run: &Run, call: &Call) -> bool {
    call.rpc != Rpc::GoPlugin && call.duration() >= run.start.thresholds.long_call
}

pub(super) fn succeeded(run: &Run, call: &Call) -> bool {
    call.outcome == Outcome::Ok && !run.was_interrupted(call)
}

pub(super) fn is_worth_a_look(run: &Run, call: &Call) -> bool {
    let was_given_up = !call.rpc.is_go_plugins() && call.duration() >= WORTH_A_LOOK && !succeeded(run, call);
    was_given_up || is_long(run, call) || run.was_cut_off(call)
}

pub(super) fn findings(diagnosed: Vec<(&Case, Diagnosis)>) -> Vec<Finding> {
    let alike = group_by(diagnosed, |(case, diagnosis)| (succeeded(case.run, case.call), diagnosis.topic.clone()));
    let groups = alike.into_values().map(|group| top(group, usize::MAX, |(case, _)| case.call.duration()));
    top(groups, MOST_FINDINGS, |group| group[0].0.call.duration()).iter().map(|group| word(group)).collect()
}

/// The longest call comes first.
fn word(group: &[(&Case, Diagnosis)]) -> Finding {
    let (case, diagnosis) = &group[0];
    let calls: Vec<_> = group.iter().map(|(case, _)| case.call).collect();
    let is_certain = group.iter().all(|(_, diagnosis)| diagnosis.is_of_this_call);
    let subject = match calls.len() {
        number @ 2.. if !is_certain => format!("At least one of {}", count(number, "call")),
        _ => case.call.title(),
    };
    let mut finding = Finding::new(format!("{subject} {}{}.", how_it_went(case, diagnosis), diagnosis.clause()));
    finding.level = level(case, diagnosis);
    finding.cause_of_slowness = is_certain.then(|| diagnosis.clause());
    finding.evidence.clone_from(&diagnosis.evidence);
    let has_said_why = case.call.errors().next().is_some() && !case.run.was_interrupted(case.call);
    let slowness = if is_certain { Slowness::Explained } else { Slowness::PartlyExplained };
    finding
        .because_if(has_said_why, format!("It then said: {}", evidence::complaint(case.call)))
        .because_of_all(account::warnings(&Company { run: case.run, call: case.call }))
        .because(evidence::affected(&calls))
        .because(case.last().and_then(inside::why_no_stacks))
        .advising(diagnosis.advice.clone())
        .likely_if(diagnosis.settled_by.as_deref())
        .about_requests(&Vec::from_iter(diagnosis.requests.iter().map(|&request| &case.run.api_requests[request])))
        .quoting(&calls)
        .with_slowness(slowness)
}

/// Work that may be healthy is not called stuck.
fn how_it_went(case: &Case, diagnosis: &Diagnosis) -> String {
    let time = duration(case.age());
    let is_going_on = case.call.outcome == Outcome::Open && case.launch.life.live;
    let was_stopped = matches!(case.call.outcome, Outcome::Open | Outcome::Lost | Outcome::Cancelled)
        || case.run.was_interrupted(case.call);
    match diagnosis.may_be_healthy {
        _ if succeeded(case.run, case.call) => format!("took {time}"),
        _ if !was_stopped => format!("failed after {time}"),
        true if is_going_on => format!("has been waiting for {time}"),
        true => format!("had been waiting for {time}"),
        false if is_going_on => format!("has been stuck for {time}"),
        false => format!("was stuck for {time}"),
    }
}

fn level(case: &Case, diagnosis: &Diagnosis) -> Level {
    let is_going_on = case.call.outcome == Outcome::Open && case.launch.life.live;
    let was_stopped_in_order = case.run.was_interrupted(case.call) && case.launch.shutdown_at.is_some();
    if succeeded(case.run, case.call) {
        Level::Note
    } else if diagnosis.may_be_healthy && (is_going_on || was_stopped_in_order) {
        Level::Warning
    } else {
        Level::Error
    }
}

//! Why a call is slow or stuck. Each rule here names one cause, and this file words their findings alike.

pub(super) mod api_retries;
pub(super) mod cannot_connect;
mod case;
pub(super) mod child_process;
pub(super) mod cpu_starved;
pub(super) mod deadlock;
pub mod inside;
pub(super) mod no_answer;
pub(super) mod polling;
#[cfg(test)]
mod tests;

pub(super) use case::Case;
use journal::Outcome;
use os::clock::SECOND;
use protocol::Rpc;
use text::units::{count, duration};

use super::finding::Slowness;
use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::{group_by, top};
use crate::model::{ApiRequest, Call, Run};

/// People give up on a call long before `--long-call`. If its cause is a fault, they are told so from this age on.
const WORTH_A_LOOK: u64 = 8 * SECOND;
const MOST_FINDINGS: usize = 5;

pub(super) struct Diagnosis<'a> {
    /// It follows "because", and is the same for all the calls that share it.
    pub cause: String,
    pub evidence: Vec<String>,
    pub advice: String,
    /// A healthy call may look the same, as one does that waits for a database to be built.
    pub may_be_healthy: bool,
    /// False if the evidence is that of some call like this one, and it is not known of which.
    pub is_certain: bool,
    pub requests: Vec<&'a ApiRequest>,
}

impl<'a> Diagnosis<'a> {
    pub fn new(cause: String, advice: impl Into<String>) -> Self {
        let advice = advice.into();
        Self { cause, advice, evidence: Vec::new(), may_be_healthy: false, is_certain: true, requests: Vec::new() }
    }

    pub fn because(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }

    pub fn may_be_healthy(self) -> Self {
        Self { may_be_healthy: true, ..self }
    }

    pub fn certain_if(self, is_certain: bool) -> Self {
        Self { is_certain, ..self }
    }

    pub fn shown_by(self, requests: &[&'a ApiRequest]) -> Self {
        Self { requests: requests.to_vec(), ..self }
    }
}

/// go-plugin's streams are open for as long as the provider runs, but its Shutdown should be quick.
pub fn is_long(run: &Run, call: &Call) -> bool {
    call.rpc != Rpc::GoPlugin && call.duration() >= run.start.thresholds.long_call
}

pub(super) fn succeeded(run: &Run, call: &Call) -> bool {
    call.outcome == Outcome::Ok && !run.was_interrupted(call)
}

pub(super) fn is_worth_a_look(run: &Run, call: &Call) -> bool {
    let was_given_up = !call.rpc.is_go_plugins() && call.duration() >= WORTH_A_LOOK && !succeeded(run, call);
    was_given_up || is_long(run, call)
}

pub(super) fn find(
    unexplained: &Unexplained,
    diagnose: for<'a> fn(&Case<'a>) -> Option<Diagnosis<'a>>,
) -> Vec<Finding> {
    let run = unexplained.run;
    let slow = run.calls.iter().filter(|call| is_worth_a_look(run, call));
    let slow = slow.filter(|call| unexplained.slowness(call) != Slowness::Explained);
    let mut diagnosed = Vec::new();
    for calls in group_by(slow, |call| call.launch).into_values() {
        for case in Case::all(run, &calls) {
            let is_worth_saying = |found: &Diagnosis| !found.may_be_healthy || is_long(run, case.call);
            if let Some(diagnosis) = diagnose(&case).filter(is_worth_saying) {
                diagnosed.push((case, diagnosis));
            }
        }
    }
    let alike = group_by(diagnosed, |(case, diagnosis)| (succeeded(run, case.call), diagnosis.cause.clone()));
    let groups = alike.into_values().map(|group| top(group, usize::MAX, |(case, _)| case.call.duration()));
    top(groups, MOST_FINDINGS, |group| group[0].0.call.duration()).iter().map(|group| word(group)).collect()
}

/// The longest call comes first.
fn word(group: &[(Case, Diagnosis)]) -> Finding {
    let (case, diagnosis) = &group[0];
    let calls: Vec<_> = group.iter().map(|(case, _)| case.call).collect();
    let is_certain = group.iter().all(|(_, diagnosis)| diagnosis.is_certain);
    let subject = match calls.len() {
        number @ 2.. if !is_certain => format!("At least one of {}", count(number, "call")),
        _ => case.call.title(),
    };
    let mut finding = Finding::new(format!("{subject} {} because {}.", how_it_went(case), diagnosis.cause));
    finding.level = level(case, diagnosis);
    finding.evidence.clone_from(&diagnosis.evidence);
    let has_said_why = case.call.errors().next().is_some() && !case.run.was_interrupted(case.call);
    let slowness = if is_certain { Slowness::Explained } else { Slowness::PartlyExplained };
    finding
        .because_if(has_said_why, format!("It then said: {}", evidence::complaint(case.call)))
        .because(evidence::affected(&calls))
        .because(case.last().and_then(inside::why_no_stacks))
        .advising(diagnosis.advice.clone())
        .about_requests(&diagnosis.requests)
        .quoting(&calls)
        .with_slowness(slowness)
}

fn how_it_went(case: &Case) -> String {
    let time = duration(case.age());
    match case.call.outcome {
        Outcome::Open if case.launch.life.live => format!("has been stuck for {time}"),
        _ if succeeded(case.run, case.call) => format!("took {time}"),
        Outcome::Open | Outcome::Lost | Outcome::Cancelled => format!("was stuck for {time}"),
        _ if case.run.was_interrupted(case.call) => format!("was stuck for {time}"),
        _ => format!("failed after {time}"),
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

//! Everyday errors. Each rule here adds the measured fact that makes a cause of the message, and this file words
//! their findings alike.

pub(super) mod certificate;
pub(super) mod clock_skew;
pub(super) mod connection;
pub(super) mod credentials;
mod failure;
pub(super) mod open_files;
pub(super) mod proxy_refused;
#[cfg(test)]
mod tests;
pub(super) mod unexpected_answer;

pub(super) use failure::Failure;

use super::finding::Slowness;
use super::{Finding, evidence};
use crate::model::stats::group_by;
use crate::model::{Call, Run};

const MOST_FINDINGS: usize = 10;
/// A rule may look through all the requests of the run for each call that it is asked about.
const MOST_CALLS: usize = 1000;

pub(super) struct Reason {
    /// It follows "because".
    cause: String,
    /// Calls that share this share a finding. It is the cause, unless that has a figure that varies.
    topic: String,
    evidence: Vec<String>,
    advice: String,
}

impl Reason {
    fn new(cause: String, advice: impl Into<String>) -> Self {
        Self { topic: cause.clone(), cause, evidence: Vec::new(), advice: advice.into() }
    }

    fn under(self, topic: impl Into<String>) -> Self {
        Self { topic: topic.into(), ..self }
    }

    fn because(mut self, evidence: impl Into<Option<String>>) -> Self {
        self.evidence.extend(evidence.into());
        self
    }
}

pub(super) fn explain<'a>(
    run: &'a Run,
    calls: impl Iterator<Item = &'a Call>,
    reason_for: fn(&Failure) -> Option<Reason>,
) -> Vec<Finding> {
    let with_reason = calls.filter_map(|call| Some((call, reason_for(&Failure::of(run, call))?))).take(MOST_CALLS);
    let mut groups: Vec<_> = group_by(with_reason, |(_, reason)| reason.topic.clone()).into_values().collect();
    groups.sort_by_key(|group| group[0].0.until);
    groups.iter().take(MOST_FINDINGS).map(|group| word(run, group)).collect()
}

fn word(run: &Run, group: &[(&Call, Reason)]) -> Finding {
    let (first, reason) = &group[0];
    let calls: Vec<_> = group.iter().map(|&(call, _)| call).collect();
    let last_requests: Vec<_> = calls.iter().filter_map(|call| run.requests_of(call).last()).collect();
    Finding::new(format!("{} failed because {}.", evidence::calls(&calls), reason.cause))
        .only_a_note_if(calls.iter().all(|call| run.was_tolerated(call)))
        .because_of_all(reason.evidence.clone())
        .because(evidence::said(first))
        .because(evidence::affected(&calls))
        .advising(reason.advice.clone())
        .about_requests(&last_requests)
        .explaining(&calls)
        .with_slowness(Slowness::Explained)
}

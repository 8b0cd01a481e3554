//! Everyday errors. Each rule here adds the measured fact that makes a cause of the message, and this file words
//! their findings alike.

pub(super) mod certificate;
pub(super) mod clock_skew;
pub(super) mod connection;
pub(super) mod created_earlier;
pub(super) mod credentials;
pub(super) mod open_files;
pub(super) mod other_provider;
pub(super) mod proxy_refused;
pub(super) mod race;
pub(super) mod replacement_collides;
pub(super) mod retried_change;
#[cfg(test)]
mod tests;
pub(super) mod unexpected_answer;

use super::diagnosis::Diagnosis;
use super::finding::Slowness;
use super::{Finding, evidence};
use crate::model::stats::group_by;
use crate::model::{Call, Run};

const MOST_FINDINGS: usize = 10;

pub(super) fn findings(run: &Run, diagnosed: Vec<(&Call, Diagnosis)>) -> Vec<Finding> {
    let alike = group_by(diagnosed, |(_, diagnosis)| (diagnosis.topic.clone(), diagnosis.settled_by.is_some()));
    let mut groups: Vec<_> = alike.into_values().collect();
    groups.sort_by_key(|group| group[0].0.until);
    groups.iter().take(MOST_FINDINGS).map(|group| word(run, group)).collect()
}

fn word(run: &Run, group: &[(&Call, Diagnosis)]) -> Finding {
    let (first, diagnosis) = &group[0];
    let calls: Vec<_> = group.iter().map(|&(call, _)| call).collect();
    let last_requests: Vec<_> = calls.iter().filter_map(|call| run.requests_of(call).last()).collect();
    Finding::new(format!("{} failed{}.", evidence::calls(&calls), diagnosis.clause()))
        .only_a_note_if(calls.iter().all(|call| run.was_tolerated(call)))
        .because_of_all(diagnosis.evidence.clone())
        .because(evidence::said(first))
        .because(evidence::affected(&calls))
        .advising(diagnosis.advice.clone())
        .likely_if(diagnosis.settled_by.as_deref())
        .about_requests(&last_requests)
        .explaining(&calls)
        // What is only likely must not hide what was measured of its time.
        .with_slowness(if diagnosis.settled_by.is_some() { Slowness::PartlyExplained } else { Slowness::Explained })
}

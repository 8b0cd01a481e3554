//! Tells a planned change that only undoes what the provider made of a value from one that the user asked for.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher as _, RandomState};

use journal::event::{Reading, Rewrite};
use protocol::checks::{CallValues, How, Mismatch, SizedMismatch, has_unknown};
use protocol::value::Value;

use super::earlier_applies::EarlierApplies;

const MOST_FROM_REFRESHES: usize = 16 * 1024;
const MOST_FOR_A_CALL: usize = 8;

pub struct Rewrites {
    /// The hashes of what refreshes have changed, each with its object.
    from_refreshes: HashSet<u64>,
    hasher: RandomState,
    earlier_applies: Option<EarlierApplies>,
}

impl Rewrites {
    pub fn new(earlier_applies: Option<EarlierApplies>) -> Self {
        Self { from_refreshes: HashSet::new(), hasher: RandomState::new(), earlier_applies }
    }

    /// Any other change that a refresh finds may be real drift.
    pub fn note_refresh(&mut self, type_name: &str, refreshed: &Value, changes: &[SizedMismatch]) {
        // A resource is planned soon after its refresh.
        if self.from_refreshes.len() >= MOST_FROM_REFRESHES {
            self.from_refreshes.clear();
        }
        for change in changes.iter().filter(|change| change.mismatch.how.is_only_in_form()) {
            self.from_refreshes.insert(self.hash(type_name, refreshed, &change.mismatch));
        }
    }

    pub fn note_apply(&mut self, type_name: &str, broken: &[SizedMismatch]) {
        if let Some(earlier_applies) = &mut self.earlier_applies {
            earlier_applies.note(type_name, broken);
        }
    }

    /// `changes` are the places at which the state is not what is planned.
    pub fn among(&mut self, plan: &CallValues, prior: &Value, changes: &[SizedMismatch]) -> Vec<Rewrite> {
        let is_null_against_empty = |change: &SizedMismatch| change.mismatch.how == How::NullAgainstEmpty;
        // The older SDK has some of those in each of its changes, and they cause none.
        let has_another_cause =
            !changes.iter().all(is_null_against_empty) || plan.planned.as_ref().is_some_and(has_unknown);
        let mut rewrites = BTreeSet::new();
        for change in changes {
            if is_null_against_empty(change) && plan.is_from_older_sdk && has_another_cause {
                continue;
            }
            let by_apply = self.earlier_applies.as_mut().and_then(|applies| applies.have_made(&plan.type_name, change));
            let seen_in = match by_apply {
                _ if self.from_refreshes.contains(&self.hash(&plan.type_name, prior, &change.mismatch)) => {
                    Some(Reading::Refresh)
                }
                Some(true) => Some(Reading::EarlierApply),
                None if change.mismatch.how.is_only_in_form() && !is_null_against_empty(change) => None,
                _ => continue,
            };
            rewrites.insert(Rewrite { mismatch: change.mismatch.clone(), seen_in });
        }
        rewrites.into_iter().take(MOST_FOR_A_CALL).collect()
    }

    fn hash(&self, type_name: &str, state: &Value, mismatch: &Mismatch) -> u64 {
        self.hasher.hash_one((type_name, state["id"].as_str().or(state["name"].as_str()), mismatch))
    }
}

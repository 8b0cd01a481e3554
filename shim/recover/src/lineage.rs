//! Whether a state is the one that a run worked on.

use std::collections::BTreeSet;
use std::path::Path;

use terraform::resource::Instance;
use terraform::state::State;
use terraform::workdir;

use crate::change::Change;
use crate::error::RecoverError;
use crate::protected::Protected;
use crate::verdict::{Status, Verdict};

pub fn check(
    protected: &Protected,
    state: &State,
    directory: &Path,
    judged: (&[Change], &[Verdict]),
) -> Result<(), RecoverError> {
    match (protected.base.lineage(), state.lineage()) {
        (Some(expected), Some(found)) if expected == found => Ok(()),
        (Some(expected), found) => {
            Err(RecoverError::OtherLineage { expected, found: found.unwrap_or_else(|| "none yet".to_owned()) })
        }
        (None, found) => {
            check_backend(protected, directory)?;
            match found {
                Some(found) if !may_be_the_runs(protected, state, judged) => Err(RecoverError::UnknownLineage(found)),
                _ => Ok(()),
            }
        }
    }
}

/// A first apply has no lineage to go by.
fn check_backend(protected: &Protected, directory: &Path) -> Result<(), RecoverError> {
    let (then, now) = (&protected.beginning.backend, workdir::backend(directory));
    match then.keys().chain(now.keys()).find(|name| then.get(*name) != now.get(*name)) {
        Some(name) => Err(RecoverError::OtherBackend(name.clone())),
        None => Ok(()),
    }
}

/// It has one of the run's objects, or only addresses that the run was to apply.
fn may_be_the_runs(protected: &Protected, state: &State, (changes, verdicts): (&[Change], &[Verdict])) -> bool {
    let is_saved = |(change, verdict): (&Change, &Verdict)| change.result.is_some() && verdict.status == Status::Saved;
    let in_graph: BTreeSet<_> = protected.notes.all().filter_map(|(address, _)| Instance::parse(address)).collect();
    changes.iter().zip(verdicts).any(is_saved) || state.objects.keys().all(|instance| in_graph.contains(instance))
}

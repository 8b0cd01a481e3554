//! What the runs after an apply have done to the same state.

use std::collections::BTreeSet;
use std::path::Path;

use analysis::model::{self, changes};
use journal::{Home, Outcome};
use protocol::Change as Action;

use crate::apply::Apply;

/// The addresses that they created or updated. It is empty for an apply of another machine.
pub fn made_since(home: &Home, apply: &Apply) -> BTreeSet<String> {
    let mut addresses = BTreeSet::new();
    let runs = home.runs();
    let Some(own) = runs.iter().position(|run| run.id == apply.run) else { return addresses };
    let may_apply = |run: &&journal::StoredRun| !run.start.direct || run.start.command.contains(" apply");
    for run in runs[..=own].iter().filter(may_apply).filter_map(|stored| model::load(&stored.folder).ok()) {
        let later = run.commands.iter().filter(|command| {
            (run.id != apply.run || command.number > apply.number)
                && Path::new(&command.start.directory) == apply.directory
                && command.start.workspace.as_ref() == Some(&apply.workspace)
        });
        let calls = later.flat_map(|command| changes::of(&run, command));
        let made = calls.filter(|call| call.outcome == Outcome::Ok && call.subject.change != Some(Action::Delete));
        addresses.extend(made.filter_map(|call| call.address.clone()));
    }
    addresses
}

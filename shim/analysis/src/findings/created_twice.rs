//! An address was created again, for which a killed run may have left an object outside the state.
//! You see: Nothing, and later a duplicate.

use journal::Outcome;
use protocol::Change;

use super::{Finder, Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::stats::group_by;
use crate::model::{Call, changes};

pub(super) const RULE: Rule =
    Rule { name: "created-twice", severity: Level::Warning, find: Finder::InRun(find), cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let mut again = Vec::new();
    for command in run.commands.iter().filter(|command| !command.created_earlier.is_empty()) {
        let created = changes::of(run, command)
            .filter(|call| call.subject.change == Some(Change::Create) && call.outcome == Outcome::Ok);
        again.extend(created.filter_map(|call| Some((&command.created_earlier.get(call.address.as_ref()?)?.0, call))));
    }
    let explain = |(earlier, group): (&String, Vec<(&String, &Call)>)| {
        let calls: Vec<_> = group.into_iter().map(|(_, call)| call).collect();
        let what = evidence::and_others(calls[0].target().unwrap_or_default(), calls.len());
        Finding::new(format!("Run {earlier} had also begun to create {what}, so there may now be duplicates."))
            .with_no_cause()
            .because(format!("Run {earlier} did not end in order, and the state had nothing at those addresses."))
            .because(evidence::affected(&calls))
            .advising(format!("run `tfshim recover {earlier}`, and look at the service for each object that it lists."))
            .about(&calls)
    };
    group_by(again, |(earlier, _)| *earlier).into_iter().map(explain).collect()
}

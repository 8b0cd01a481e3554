//! Two changes to the same thing ran at once, and the server takes only one at a time. What shows it is a change that
//! overlapped the failed one and shares values with it.
//! You see: `concurrently updated`, `another operation is in progress`, `409`.

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::{Code, Failure, Phrase};
use crate::findings::{Finder, Level, Rule, account, injection};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "race", severity: Level::Error, find: Finder::WhyFailed(diagnose), cause: injection::by_status };

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let is_a_conflict = matches!(failure.status().or_else(|| failure.words.status()), Some(409 | 412 | 423));
    let is_about_others = failure.has_code(Code::Busy) || failure.words.has(Phrase::Concurrency);
    let has_another_reason =
        failure.says_that_it_exists() || failure.has_code(Code::InUse) || failure.has_code(Code::Quota);
    if !failure.call.rpc.changes_things() || has_another_reason || !(is_a_conflict || is_about_others) {
        return None;
    }
    // If none of them got through, something else holds the object.
    let neighbours = failure.company().neighbours();
    let rival = neighbours.iter().find(|neighbour| neighbour.overlapped && !neighbour.call.failed())?;
    let cause = format!("it raced with {}, which ran at the same time", rival.call.target()?);
    let shared = format!("Both have the same value for {}.", account::names(rival.shared));
    let diagnosis =
        Diagnosis::new(cause, "order the two with `depends_on`.").under(failure.launch.provider()).because(shared);
    Some(diagnosis.likely("apply again with -parallelism=1."))
}

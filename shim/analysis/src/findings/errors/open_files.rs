//! The provider has reached its limit of open files. The finding has the limit, and what was open.
//! You see: `too many open files`.

use journal::event::FilesHeld;
use protocol::error_text;
use text::units::count;

use super::{Failure, Reason};
use crate::findings::{Finding, Level, Rule, Unexplained, injection};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "open-files", severity: Level::Error, rank: 49, find, cause: injection::never };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    super::explain(unexplained.run, unexplained.provider_errors(), reason_for)
}

fn reason_for(failure: &Failure) -> Option<Reason> {
    // The words may also be the server's, about itself.
    if !error_text::speaks_of_open_files(&failure.text) || failure.status() >= Some(500) {
        return None;
    }
    let held = failure.launch.files_held.iter().max_by_key(|held| held.open.count)?;
    let limit = held.open.limit?;
    let calls = failure.run.provider_calls_of(failure.launch);
    let at_once = calls.filter(|call| call.rpc.reaches_outside() && call.was_open_at(failure.call.from)).count();
    // Each call needs a few. Far more than that were left open by earlier calls.
    let has_leaked = held.open.count > 16 + 8 * at_once as u64;
    let advice = match has_leaked {
        true => "raise the limit with `ulimit -n`, and report to the provider that it leaves files open.",
        false => "raise the limit with `ulimit -n`, or lower -parallelism.",
    };
    let reason = Reason::new(format!("{} may have only {limit} files open", failure.launch.title()), advice)
        .because(format!("Just after the error it had {} open: {}.", held.open.count, kinds(held)))
        .because(held.commonest_peer.map(|(peer, sockets)| format!("Of its sockets, {sockets} went to {peer}.")))
        .because(format!("It was serving {} at once.", count(at_once, "call")));
    Some(reason)
}

fn kinds(held: &FilesHeld) -> String {
    let kinds = held.kinds;
    let mut counts =
        vec![(kinds.sockets, "socket"), (kinds.files, "file"), (kinds.pipes, "pipe"), (kinds.others, "other")];
    counts.retain(|&(number, _)| number > 0);
    counts.sort_by_key(|&(number, _)| std::cmp::Reverse(number));
    counts.iter().map(|&(number, noun)| count(number, noun)).collect::<Vec<_>>().join(", ")
}

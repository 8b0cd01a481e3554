//! The provider has reached its limit of open files. The finding has the limit, and what was open.
//! You see: `too many open files`.

use journal::event::FilesHeld;
use text::units::count;

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::{Failure, Phrase};
use crate::findings::{Finder, Level, Rule, injection};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "open-files", severity: Level::Error, find: Finder::WhyFailed(diagnose), cause: injection::never };

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    if !failure.words.has(Phrase::OpenFiles) || failure.status() >= Some(400) {
        return None;
    }
    let held = failure.launch.files_held.iter().max_by_key(|held| held.open.count)?;
    // Far below its limit, the words were about another process or machine.
    let limit = held.open.limit.filter(|&limit| held.open.count >= limit / 4)?;
    let calls = failure.run.provider_calls_of(failure.launch);
    let at_once = calls.filter(|call| call.rpc.reaches_outside() && call.was_open_at(failure.call.from)).count();
    // Each call needs a few. Far more than that were left open by earlier calls.
    let has_leaked = held.open.count > 16 + 8 * at_once as u64;
    let advice = match has_leaked {
        true => "raise the limit with `ulimit -n`, and report to the provider that it leaves files open.",
        false => "raise the limit with `ulimit -n`, or lower -parallelism.",
    };
    let reason = Diagnosis::new(format!("{} may have only {limit} files open", failure.launch.title()), advice)
        .because(format!("Just after an error it had {} open: {}.", held.open.count, kinds(held)))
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

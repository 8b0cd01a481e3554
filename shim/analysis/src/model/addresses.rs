//! Gives calls the addresses that the CLI printed. A call that two addresses could fit gets none.

use std::collections::{BTreeMap, HashMap, HashSet};

use facts::event::{Change, ProgressLine, Work};
use os::clock::{Micros, SECOND};

use super::stats::group_by;
use super::{Call, Command, Outcome, Run};

/// A line is printed before its call starts, and read by us no later than this after.
const READING_DELAY: Micros = SECOND;

type Line = (Micros, ProgressLine);
type Names<'a> = HashMap<usize, &'a str>;

pub fn name_calls(run: &mut Run) {
    let by_command = group_by(&run.calls, |call| run.launch_of(call).start.command);
    let mut found = Vec::new();
    for command in run.commands.iter().filter(|command| !command.progress.is_empty()) {
        let calls = by_command.get(&Some(command.number)).map_or(&[][..], Vec::as_slice);
        found.extend(
            names_in(command, calls, run.losses.is_empty()).into_iter().map(|(call, name)| (call, name.to_owned())),
        );
    }
    run.calls.iter_mut().for_each(|call| call.address = None);
    found.into_iter().for_each(|(call, name)| run.calls[call].address = Some(name));
}

/// The addresses that the call could be for, if it failed or is open.
pub fn unfinished<'a>(run: &'a Run, call: &Call) -> Vec<&'a str> {
    // A refresh prints no line when it is done.
    let work = work_of(call).filter(|&work| work != Work::Refresh);
    let lines = run.command_of(run.launch_of(call)).into_iter().flat_map(|command| &command.progress);
    let alike = lines
        .map(|(_, line)| line)
        .filter(|line| Some(line.work) == work && Some(&line.type_name) == call.subject.type_name.as_ref());
    let (done, begun): (Vec<_>, Vec<_>) = alike.partition(|line| line.done);
    let done: HashSet<_> = done.iter().map(|line| line.address.as_str()).collect();
    begun.iter().map(|line| line.address.as_str()).filter(|address| !done.contains(address)).collect()
}

fn work_of(call: &Call) -> Option<Work> {
    Some(match (&*call.rpc, call.subject.change) {
        ("ReadResource", _) => Work::Refresh,
        ("ReadDataSource", _) => Work::Read,
        (_, Some(Change::Create)) => Work::Create,
        (_, Some(Change::Update)) => Work::Update,
        (_, Some(Change::Delete)) => Work::Delete,
        _ => return None,
    })
}

/// Elimination is sound only if nothing is missing, so it needs a journal that is `whole`.
fn names_in<'a>(command: &'a Command, calls: &[&Call], whole: bool) -> Names<'a> {
    let lines = group_by(&command.progress, |&(_, line)| (Some(line.work), Some(line.type_name.as_str())));
    let mut names = Names::new();
    for (kind, mut calls) in group_by(calls.iter().copied(), |&call| (work_of(call), call.subject.type_name.as_deref()))
    {
        let (Some(work), Some(lines)) = (kind.0, lines.get(&kind)) else { continue };
        calls.sort_by_key(|call| call.from);
        by_id(work, &calls, lines, &mut names);
        if whole {
            by_elimination(work, &calls, lines, command.start.parallelism == Some(1), &mut names);
        }
    }
    // A plan has no line of its own, but its prior state is one that was refreshed.
    let refreshed =
        command.progress.iter().map(|(_, line)| line).filter(|line| line.work == Work::Refresh && line.id.is_some());
    let refreshed = group_by(refreshed, |&line| (Some(line.type_name.as_str()), line.id.as_deref()));
    for call in calls.iter().filter(|call| call.rpc == "PlanResourceChange") {
        if let Some([line]) =
            refreshed.get(&(call.subject.type_name.as_deref(), call.subject.id.as_deref())).map(Vec::as_slice)
        {
            names.insert(call.position, &line.address);
        }
    }
    names
}

fn by_id<'a>(work: Work, calls: &[&Call], lines: &[&'a Line], names: &mut Names<'a>) {
    // What is new has an id only once it is done.
    let after = matches!(work, Work::Create | Work::Read);
    let lines =
        group_by(lines.iter().map(|(_, line)| line).filter(|line| line.done == after), |&line| line.id.as_deref());
    let ids: BTreeMap<_, _> = group_by(calls, |&call| match &call.end {
        Some(end) if after => end.result_id.as_deref().filter(|_| call.outcome == Outcome::Ok),
        _ => call.subject.id.as_deref().filter(|_| !after),
    });
    for (id, calls) in ids.into_iter().filter(|(id, _)| id.is_some()) {
        let Some(lines) = lines.get(&id).filter(|lines| calls.len() <= lines.len()) else { continue };
        if lines.iter().all(|line| line.address == lines[0].address) {
            names.extend(calls.iter().map(|call| (call.position, lines[0].address.as_str())));
        }
    }
}

fn by_elimination<'a>(work: Work, calls: &[&Call], lines: &[&'a Line], one_at_a_time: bool, names: &mut Names<'a>) {
    let (done, started): (Vec<&Line>, Vec<&Line>) = lines.iter().partition(|(_, line)| line.done);
    if started.len() != calls.len() {
        return;
    }
    if one_at_a_time {
        return names.extend(calls.iter().zip(started).map(|(call, (_, line))| (call.position, line.address.as_str())));
    }
    let taken: HashSet<_> = calls.iter().filter_map(|call| names.get(&call.position).copied()).collect();
    let finished: HashSet<_> = done.iter().map(|(_, line)| line.address.as_str()).collect();
    // Calls that succeeded belong to addresses that finished, and the others to the rest.
    let can_tell =
        work != Work::Refresh && done.len() == calls.iter().filter(|call| call.outcome == Outcome::Ok).count();
    for succeeded in [true, false] {
        let is_left = |call: &&&Call| {
            !names.contains_key(&call.position) && (!can_tell || call.outcome == Outcome::Ok) == succeeded
        };
        let calls: Vec<_> = calls.iter().filter(is_left).collect();
        let is_free = |(_, line): &&&Line| {
            !taken.contains(&*line.address) && (!can_tell || finished.contains(&*line.address)) == succeeded
        };
        let started: Vec<_> = started.iter().filter(is_free).collect();
        if started.len() != calls.len() {
            continue;
        }
        // In order of time, a call is alone with its line if the next line came well after it began, and the
        // call before it was such a call too.
        let splits = |index: usize| {
            started
                .get(index + 1)
                .is_none_or(|(at, line)| !line.late && *at > calls[index].from.saturating_add(READING_DELAY))
        };
        for index in (0..calls.len()).filter(|&index| splits(index) && (index == 0 || splits(index - 1))) {
            names.insert(calls[index].position, &started[index].1.address);
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::model::testing::APPLY;
    use crate::model::testing::Story;
    use crate::model::testing::error;
    use crate::model::testing::ok;
    use facts::event::CallEnd;

    fn created(id: &str) -> CallEnd {
        CallEnd { result_id: Some(id.into()), ..ok() }
    }

    fn names(story: Story) -> Vec<String> {
        story.finish().calls.into_iter().map(|call| call.address.unwrap_or_default()).collect()
    }

    fn starting(addresses: &[&str]) -> Story {
        addresses.iter().fold(Story::launched(), |story, address| story.progress(10, address, None))
    }

    #[test]
    fn ids_decide_and_order_does_not() {
        let story = starting(&["a", "b"]).call(APPLY, 11..20, created("2")).call(APPLY, 12..20, created("1"));
        assert_eq!(names(story.progress(21, "a", Some("1")).progress(21, "b", Some("2"))), ["b", "a"]);
    }

    #[test]
    fn a_shared_id_names_nobody_but_the_one_failure_is_still_named() {
        let story = starting(&["a", "b", "c"]).call(APPLY, 11..20, created("1")).call(APPLY, 12..20, error("no")).call(
            APPLY,
            13..20,
            created("1"),
        );
        assert_eq!(names(story.progress(21, "a", Some("1")).progress(21, "c", Some("1"))), ["", "b", ""]);
    }

    #[test]
    fn two_failures_are_named_only_if_they_were_apart() {
        let together = starting(&["a", "b"]).call(APPLY, 11..20, error("no")).open(APPLY, 12);
        assert_eq!(names(together), ["", ""]);
        let apart = starting(&["a"]).call(APPLY, 11..20, error("no")).progress(5000, "b", None).open(APPLY, 5001);
        assert_eq!(names(apart), ["a", "b"]);
    }

    #[test]
    fn a_line_that_is_missing_stops_elimination() {
        assert_eq!(names(starting(&["a"]).call(APPLY, 11..20, created("1")).open(APPLY, 12)), ["", ""]);
    }
}

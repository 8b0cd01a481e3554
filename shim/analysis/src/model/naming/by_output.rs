//! Gives calls the addresses that the CLI printed. A call that two addresses could fit gets none.

use std::collections::{HashMap, HashSet};

use facts::event::{Change, ProgressLine, Work};
use facts::protocol::{Outcome, Rpc};
use os::clock::{Micros, SECOND};

use crate::model::stats::group_by;
use crate::model::{Call, CallIndex, Command, Run};

/// A line is printed before its call starts, and read by us no later than this after.
const READING_DELAY: Micros = SECOND;

/// With the time at which it was read.
type Line = (Micros, ProgressLine);
type Names<'a> = HashMap<CallIndex, &'a str>;

pub fn name_calls(run: &mut Run) {
    let by_command = group_by(&run.calls, |call| run.launch_of(call).start.command);
    let mut found = HashMap::new();
    for command in run.commands.iter().filter(|command| !command.progress.is_empty()) {
        let Some(calls) = by_command.get(&Some(command.number)) else { continue };
        for (call, address) in names_in(command, calls, run.losses.is_empty()) {
            found.insert(call, address.to_owned());
        }
    }
    for call in &mut run.calls {
        call.address = found.remove(&call.index);
    }
}

/// The addresses that the call could be for, if it failed or is open.
pub fn unfinished<'a>(run: &'a Run, call: &Call) -> Vec<&'a str> {
    let Some(command) = run.command_of(run.launch_of(call)) else { return Vec::new() };
    let work = work_of(call);
    // A refresh prints no line when it is done.
    if work == Some(Work::Refresh) {
        return Vec::new();
    }
    let mut begun = Vec::new();
    let mut done = HashSet::new();
    for (_, line) in &command.progress {
        if Some(line.work) != work || Some(line.type_name.as_str()) != call.type_name() {
            continue;
        }
        if line.done {
            done.insert(line.address.as_str());
        } else {
            begun.push(line.address.as_str());
        }
    }
    begun.retain(|address| !done.contains(address));
    begun
}

fn work_of(call: &Call) -> Option<Work> {
    match (call.rpc, call.subject.change) {
        (Rpc::ReadResource, _) => Some(Work::Refresh),
        (Rpc::ReadDataSource, _) => Some(Work::Read),
        (_, Some(Change::Create)) => Some(Work::Create),
        (_, Some(Change::Update)) => Some(Work::Update),
        (_, Some(Change::Delete)) => Some(Work::Delete),
        _ => None,
    }
}

/// Elimination is sound only if nothing is missing, so it needs a journal that is `whole`.
fn names_in<'a>(command: &'a Command, calls: &[&Call], whole: bool) -> Names<'a> {
    let lines_by_kind = group_by(&command.progress, |&(_, line)| (Some(line.work), Some(line.type_name.as_str())));
    let calls_by_kind = group_by(calls.iter().copied(), |&call| (work_of(call), call.type_name()));
    let mut names = Names::new();
    for (kind, mut calls) in calls_by_kind {
        let (Some(work), _) = kind else { continue };
        let Some(lines) = lines_by_kind.get(&kind) else { continue };
        calls.sort_by_key(|call| call.from);
        name_by_id(work, &calls, lines, &mut names);
        if whole {
            name_by_elimination(work, &calls, lines, command.start.parallelism == Some(1), &mut names);
        }
    }
    name_plans(command, calls, &mut names);
    names
}

/// A plan and an upgrade have no line of their own, but their state is one that was refreshed.
fn name_plans<'a>(command: &'a Command, calls: &[&Call], names: &mut Names<'a>) {
    let lines = command.progress.iter().map(|(_, line)| line);
    let refreshes = lines.filter(|line| line.work == Work::Refresh && line.id.is_some());
    let by_resource = group_by(refreshes, |&line| (Some(line.type_name.as_str()), line.id.as_deref()));
    for call in calls {
        let id = match call.rpc {
            Rpc::PlanResourceChange => call.subject.id.as_deref(),
            Rpc::UpgradeResourceState => result_id(call),
            _ => continue,
        };
        let resource = (call.type_name(), id);
        if let Some([only]) = by_resource.get(&resource).map(Vec::as_slice) {
            names.insert(call.index, &only.address);
        }
    }
}

fn name_by_id<'a>(work: Work, calls: &[&Call], lines: &[&'a Line], names: &mut Names<'a>) {
    // What is new has an id only once it is done.
    let id_comes_last = matches!(work, Work::Create | Work::Read);
    let lines = lines.iter().map(|(_, line)| line).filter(|line| line.done == id_comes_last);
    let lines_by_id = group_by(lines, |&line| line.id.as_deref());
    let calls_by_id = group_by(calls, |&call| if id_comes_last { result_id(call) } else { call.subject.id.as_deref() });
    for (id, calls) in calls_by_id {
        let Some(lines) = lines_by_id.get(&id) else { continue };
        let address = lines[0].address.as_str();
        let is_one_resource = lines.iter().all(|line| line.address == address);
        if id.is_some() && is_one_resource && calls.len() <= lines.len() {
            names.extend(calls.iter().map(|call| (call.index, address)));
        }
    }
}

fn result_id(call: &Call) -> Option<&str> {
    if call.outcome != Outcome::Ok {
        return None;
    }
    call.end.as_ref()?.result_id.as_deref()
}

fn name_by_elimination<'a>(
    work: Work,
    calls: &[&Call],
    lines: &[&'a Line],
    one_at_a_time: bool,
    names: &mut Names<'a>,
) {
    let (done, mut begun): (Vec<&Line>, Vec<&Line>) = lines.iter().partition(|(_, line)| line.done);
    if begun.len() != calls.len() {
        return;
    }
    if one_at_a_time {
        for (call, (_, line)) in calls.iter().zip(begun) {
            names.insert(call.index, &line.address);
        }
        return;
    }
    let taken: HashSet<_> = calls.iter().filter_map(|call| names.get(&call.index).copied()).collect();
    begun.retain(|(_, line)| !taken.contains(line.address.as_str()));
    let unnamed: Vec<_> = calls.iter().copied().filter(|call| !names.contains_key(&call.index)).collect();

    let successes = calls.iter().filter(|call| call.outcome == Outcome::Ok).count();
    if work == Work::Refresh || done.len() != successes {
        return name_by_time(&unnamed, &begun, names);
    }
    // Calls that succeeded belong to addresses that finished, and the others to the rest.
    let finished: HashSet<_> = done.iter().map(|(_, line)| &line.address).collect();
    let (succeeded, failed): (Vec<&Call>, Vec<&Call>) = unnamed.iter().partition(|call| call.outcome == Outcome::Ok);
    let (of_finished, of_others): (Vec<&Line>, Vec<&Line>) =
        begun.iter().partition(|(_, line)| finished.contains(&line.address));
    name_by_time(&succeeded, &of_finished, names);
    name_by_time(&failed, &of_others, names);
}

/// A call is alone with its line if the next line came well after it began, and the call before it was such a call too.
fn name_by_time<'a>(calls: &[&Call], lines: &[&'a Line], names: &mut Names<'a>) {
    if lines.len() != calls.len() {
        return;
    }
    let mut is_apart_from_previous = true;
    for (position, call) in calls.iter().enumerate() {
        let is_apart_from_next = match lines.get(position + 1) {
            Some((read_at, next)) => !next.late && *read_at > call.from.saturating_add(READING_DELAY),
            None => true,
        };
        if is_apart_from_previous && is_apart_from_next {
            let (_, line) = lines[position];
            names.insert(call.index, &line.address);
        }
        is_apart_from_previous = is_apart_from_next;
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

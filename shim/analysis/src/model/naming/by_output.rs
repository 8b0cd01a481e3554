//! Gives calls the addresses that the CLI printed. A call that two addresses could fit gets none.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use journal::Outcome;
use journal::event::{ProgressLine, Work};
use os::clock::{Micros, SECOND, Timestamp};
use protocol::{Change, Rpc};

use crate::model::stats::group_by;
use crate::model::{Call, CallIndex, Command, Run, assignment};

/// A line is printed before its call starts, and read by us no later than this after.
const READING_DELAY: Micros = SECOND;
/// Of calls and lines. Beyond this, all the calls that are left get the same list.
const MOST_PAIRS: usize = 250_000;

/// With the time at which it was read.
type Line = (Timestamp, ProgressLine);
type Names<'a> = HashMap<CallIndex, &'a str>;

#[derive(Default)]
struct Naming<'a> {
    names: Names<'a>,
    possible: HashMap<CallIndex, Arc<[String]>>,
}

pub fn name_calls(run: &mut Run) {
    let by_command = group_by(&run.calls, |call| run.launch_of(call).start.command);
    let mut naming = Naming::default();
    for command in run.commands.iter().filter(|command| !command.progress.is_empty()) {
        let Some(calls) = by_command.get(&Some(command.number)) else { continue };
        name_in_command(command, calls, run.losses.is_empty(), &mut naming);
    }
    let Naming { names, mut possible } = naming;
    let mut names: HashMap<_, _> = names.into_iter().map(|(call, address)| (call, address.to_owned())).collect();
    for call in &mut run.calls {
        call.address = names.remove(&call.index);
        call.possible_addresses = possible.remove(&call.index).unwrap_or_default();
    }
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
fn name_in_command<'a>(command: &'a Command, calls: &[&Call], whole: bool, naming: &mut Naming<'a>) {
    let lines_by_kind = group_by(&command.progress, |&(_, line)| (Some(line.work), Some(line.type_name.as_str())));
    let calls_by_kind = group_by(calls.iter().copied(), |&call| (work_of(call), call.type_name()));
    for (kind, mut calls) in calls_by_kind {
        let (Some(work), _) = kind else { continue };
        let Some(lines) = lines_by_kind.get(&kind) else { continue };
        calls.sort_by_key(|call| call.from);
        // What is new has an id only once it is done, and an update can change one.
        if matches!(work, Work::Create | Work::Read | Work::Update) {
            name_by_id(Moment::End, &calls, lines, &mut naming.names);
        }
        if matches!(work, Work::Refresh | Work::Update | Work::Delete) {
            name_by_id(Moment::Start, &calls, lines, &mut naming.names);
        }
        if whole {
            name_by_elimination(work, &calls, lines, command.start.parallelism == Some(1), &mut naming.names);
            narrow_unfinished(&calls, lines, command.last_seen_going.get(&work), naming);
        }
    }
    name_plans(command, calls, &mut naming.names);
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

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Start,
    End,
}

/// By the id that a resource has at that moment.
fn name_by_id<'a>(moment: Moment, calls: &[&Call], lines: &[&'a Line], names: &mut Names<'a>) {
    let at_end = moment == Moment::End;
    let lines = lines.iter().map(|(_, line)| line).filter(|line| line.done == at_end);
    let lines_by_id = group_by(lines, |&line| line.id.as_deref());
    let calls_by_id = group_by(calls, |&call| if at_end { result_id(call) } else { call.subject.id.as_deref() });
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
            Some((read_at, next)) => !next.late && *read_at > call.from + READING_DELAY,
            None => true,
        };
        if is_apart_from_previous && is_apart_from_next {
            let (_, line) = lines[position];
            names.insert(call.index, &line.address);
        }
        is_apart_from_previous = is_apart_from_next;
    }
}

/// Gives each call that is open or has failed the addresses that were begun, are not done, and are no other call's.
fn narrow_unfinished<'a>(
    calls: &[&Call],
    lines: &[&'a Line],
    last_seen_going: Option<&HashMap<String, Timestamp>>,
    naming: &mut Naming<'a>,
) {
    let (done, mut begun): (Vec<_>, Vec<_>) = lines.iter().map(|(_, line)| line).partition(|line| line.done);
    let (named, unnamed): (Vec<&Call>, Vec<&Call>) = calls.iter().partition(|it| naming.names.contains_key(&it.index));
    let unfinished: Vec<_> = unnamed.into_iter().filter(|call| call.is_open_or_failed()).collect();
    // A call can be recorded before its line is. And an address can be begun twice, as for a deposed object.
    if unfinished.is_empty() || begun.len() < calls.len() {
        return;
    }
    let mut times_begun = HashMap::<&str, usize>::new();
    begun.iter().for_each(|line| *times_begun.entry(&line.address).or_default() += 1);
    let named = named.iter().filter_map(|call| naming.names.get(&call.index).copied());
    let taken: HashSet<_> = done.iter().map(|line| line.address.as_str()).chain(named).collect();
    begun.retain(|line| !taken.contains(line.address.as_str()) || times_begun[line.address.as_str()] > 1);

    let addresses = |lines: &mut dyn Iterator<Item = &ProgressLine>| -> Arc<[String]> {
        BTreeSet::from_iter(lines.map(|line| line.address.clone())).into_iter().collect()
    };
    if unfinished.len() * begun.len() > MOST_PAIRS {
        let all = addresses(&mut begun.iter().copied());
        return naming.possible.extend(unfinished.iter().map(|call| (call.index, all.clone())));
    }
    let outlasts = |line: &ProgressLine, call: &Call| {
        let seen = last_seen_going.and_then(|seen| seen.get(&line.address));
        let is_later = seen.is_some_and(|&seen| seen > call.until + 2 * READING_DELAY);
        // Terraform goes on saying that it reads a data source which has failed.
        line.work != Work::Read && call.end.is_some() && is_later && times_begun[line.address.as_str()] == 1
    };
    let fitting = |call: &&Call| (0..begun.len()).filter(|&line| !outlasts(begun[line], call)).collect();
    let mut candidates: Vec<Vec<usize>> = unfinished.iter().map(fitting).collect();
    if assignment::narrow(&mut candidates).is_err() {
        return;
    }
    for (call, places) in unfinished.iter().zip(candidates) {
        match places[..] {
            [only] => drop(naming.names.insert(call.index, &begun[only].address)),
            _ => drop(naming.possible.insert(call.index, addresses(&mut places.iter().map(|&line| begun[line])))),
        }
    }
}

#[cfg(test)]
mod tests {
    use journal::event::CallEnd;

    use crate::model::testing::{APPLY, Story, error, ok};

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
    fn a_resource_that_is_still_going_is_not_the_one_that_failed() {
        let story = || starting(&["a", "b", "c"]).call(APPLY, 11..20, error("no")).open(APPLY, 12).open(APPLY, 13);
        let run = story().still_going(10_010, "a").still_going(10_010, "c").finish();
        assert_eq!(run.calls[0].address.as_deref(), Some("b"));
        assert!(run.calls[1..].iter().all(|call| call.address.is_none() && *call.possible_addresses == ["a", "c"]));

        let too_soon = story().still_going(1000, "a").still_going(1000, "c").finish();
        assert!(too_soon.calls.iter().all(|call| *call.possible_addresses == ["a", "b", "c"]));
    }

    #[test]
    fn a_line_that_is_missing_stops_elimination() {
        assert_eq!(names(starting(&["a"]).call(APPLY, 11..20, created("1")).open(APPLY, 12)), ["", ""]);
    }
}

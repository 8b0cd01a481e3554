//! A provisioner takes long. The finding has the programs that it runs, or the one that it left holding its output.
//! You see: `Still creating...`.

use journal::event::Step;
use os::clock::Micros;
use text::units::{count, duration};

use super::{Finding, Level, Rule, Unexplained, account, injection};
use crate::findings::Finder;
use crate::model::stats::top;
use crate::model::{Run, Visit};

pub(super) const RULE: Rule =
    Rule { name: "slow-provisioner", severity: Level::Error, find: Finder::InRun(find), cause: injection::never };

const ADVICE: &str =
    "run its command by hand, in case it asks for input. A remote one retries its connection until its `timeout`.";
const LEFT_BEHIND_ADVICE: &str = "redirect the output of that program, as in `program >/dev/null 2>&1 &`.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let slow = run.visits.iter().filter_map(|visit| Some((visit, slow_time(run, visit)?)));
    let (finished, others): (Vec<_>, Vec<_>) = slow.partition(|(visit, _)| visit.end.is_some() && !visit.failed());
    [others, finished]
        .into_iter()
        .filter_map(|group| explain(run, &top(group, usize::MAX, |&(_, time)| time)))
        .collect()
}

/// The time of its longest provisioner, if that is long.
pub fn slow_time(run: &Run, visit: &Visit) -> Option<Micros> {
    if visit.steps.iter().all(|mark| mark.step != Step::Provisions) {
        return None;
    }
    let provisioners = visit.waits(run).into_iter().filter(|(step, _)| *step == Step::Provisions);
    let longest = provisioners.map(|(_, (from, until))| until - from).max()?;
    (longest >= run.start.thresholds.long_call).then_some(longest)
}

fn explain(run: &Run, slow: &[(&Visit, Micros)]) -> Option<Finding> {
    let (&(visit, time), others) = slow.split_first()?;
    let is_running = visit.end.is_none() && run.commands[run.phases[visit.phase].command].life.live;
    let has_succeeded = visit.end.is_some() && !visit.failed();
    let command = &run.commands[run.phases[visit.phase].command];
    let seen =
        command.inspections.iter().rfind(|(at, _)| visit.end.is_none_or(|end| *at <= end.at) && *at >= visit.ready.at);
    let seen = seen.map(|(_, inspection)| inspection);
    // Among several provisioners, it is not known whose that is.
    let left_behind = seen.and_then(|seen| seen.left_behind.first()).filter(|_| others.is_empty());
    let mut summary = summary(visit, time, is_running);
    let finding = match left_behind {
        Some(child) => {
            summary += &format!(
                " Its command has ended, but left `{}` in the background, which holds its output pipe open.",
                child.program
            );
            Finding::new(summary).because(format!("That is process {}.", child.pid)).advising(LEFT_BEHIND_ADVICE)
        }
        None => Finding::new(summary).with_no_cause().because_of_all(account::of_cli(run, seen)).advising(ADVICE),
    };
    let finding = finding
        .only_a_warning_if(is_running)
        .only_a_note_if(has_succeeded)
        .because_if(!others.is_empty(), format!("The same holds for {}.", count(others.len(), "other resource")))
        .because_if(visit.failed(), "It then failed.")
        .in_command(command);
    Some(Finding { launches: visit.calls.iter().map(|&call| run.calls[call].launch).collect(), ..finding })
}

pub fn summary(visit: &Visit, time: Micros, is_running: bool) -> String {
    let verb = if is_running { "has been running" } else { "ran" };
    format!("A provisioner of {} {verb} for {}; its provider has no part in that.", visit.address, duration(time))
}

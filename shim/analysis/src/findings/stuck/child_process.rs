//! The provider waits for a program that it started. What shows it is its children.
//! You see: `Still creating...`.

use os::clock::SECOND;
use os::inspect::Child;
use text::units::duration;

use super::inside;
use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Case;
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::inspection::Wait;

pub(in crate::findings) const RULE: Rule =
    Rule { name: "child-process", severity: Level::Error, find: Finder::WhySlow(diagnose), cause: injection::never };

const ADVICE: &str = "run that program by hand. It may be asking for input, such as a password or a sign-in, that \
    nobody can give it here.";
const ORPHAN_ADVICE: &str = "make the script redirect the output of whatever it starts in the background.";
const MOST_CONNECTIONS: usize = 2;

fn diagnose(case: &Case) -> Option<Diagnosis> {
    let last = case.last().filter(|_| case.may_wait(&[Wait::Child]))?;
    let age = last.at - case.call.from;
    let began_in_call = |child: &&Child| (age / 3..age.saturating_add(SECOND)).contains(&child.age);
    let children: Vec<_> = last.children.iter().filter(began_in_call).collect();
    let stack = case.stacks_waiting(&[Wait::Child]).first().map(|stack| inside::stack(stack));
    let is_certain = case.surely_waits(&[Wait::Child]);
    let Some(innermost) = children.last() else {
        let has_had_none = case.inspections.iter().rev().take(2).filter(|seen| seen.children.is_empty()).count() == 2;
        let cause = "a program that it started has ended, and has left behind another that holds its output open";
        let diagnosis = Diagnosis::new(cause.to_owned(), ORPHAN_ADVICE).because(stack?).certain_if(is_certain);
        return has_had_none.then_some(diagnosis);
    };
    let parent = |child: &&Child| children.iter().copied().find(|other| other.pid == child.parent);
    let line = std::iter::successors(Some(*innermost), parent).take(children.len());
    let names: Vec<_> = line.map(|child| format!("`{}`", child.program)).collect();
    let cause = format!("it waits for the program {}", names.join(", which was started by "));
    let usage = format!(
        "That is process {}. It has run for {}, and used {} of CPU.",
        innermost.pid,
        duration(innermost.age),
        duration(innermost.cpu)
    );
    let mut diagnosis = Diagnosis::new(cause, ADVICE).because(usage).because(stack);
    for connection in last.connections().iter().take(MOST_CONNECTIONS) {
        diagnosis = diagnosis.because(format!(
            "A connection to {}: {}.",
            inside::peer(connection),
            inside::traffic(connection)
        ));
    }
    Some(diagnosis.may_be_healthy().certain_if(is_certain))
}

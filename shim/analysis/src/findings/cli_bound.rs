//! Three fifths of a command or more went in the CLI itself. The finding has the two blocks that make its graph dense.
//! You see: Nothing, for long.

use std::collections::HashMap;

use journal::event::Preparation;
use os::clock::{Micros, SECOND};
use text::units::{count, duration};

use super::{Finding, Level, Rule, Unexplained, injection};
use crate::findings::Finder;
use crate::model::time_split::Splitter;
use crate::model::{Command, Phase, Run};

pub(super) const RULE: Rule =
    Rule { name: "cli-bound", severity: Level::Warning, find: Finder::InRun(find), cause: injection::never };

const SHORTEST: Micros = 3 * SECOND;
const NOTICEABLE: Micros = 10 * SECOND;
/// Edges between the instances of two blocks.
const DENSE: usize = 10_000;
const DENSE_ADVICE: &str = "put one `terraform_data` between the two blocks, or use one resource for many objects. A \
    reference to a single instance still counts as one to the whole block.";
const LOCK_ADVICE: &str = "have runs that share a state wait in your CI, or split the state.";
const ADVICE: &str = "split the configuration, since the CLI writes its whole state after each change, and look for \
    large values in expressions and for a slow backend.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    run.commands.iter().filter_map(|command| explain(run, command)).collect()
}

pub fn explain(run: &Run, command: &Command) -> Option<Finding> {
    let whole = command.life.duration();
    if whole < SHORTEST || command.phases.is_empty() {
        return None;
    }
    let own = Splitter::new(run, command).time_in_cli();
    if own < SHORTEST || own < whole / 5 * 3 {
        return None;
    }
    let phase = run.phases_of(command).max_by_key(|phase| phase.until - phase.from)?;
    let dense = densest_pair(run, command, phase);
    let summary = format!(
        "About {} of the {} of `{}` went in the CLI itself, and not in a provider.",
        duration(own),
        duration(whole),
        command.name()
    );
    let longest = format!(
        "Its {} took {}, for {}.",
        phase.name().unwrap_or("longest phase"),
        duration(phase.until - phase.from),
        count(phase.visits.len(), "resource")
    );
    let launches: Vec<_> = run.launches_of(command).collect();
    let has_run_long = !command.succeeded() && own >= run.start.thresholds.long_call;
    let for_lock = command.time_to(Preparation::LocksState);
    if for_lock > own / 2 {
        let summary = format!("`{}` waited {} for the state lock.", command.name(), duration(for_lock));
        return Some(Finding::new(summary).only_a_note().advising(LOCK_ADVICE).in_launches(&launches));
    }
    let finding = Finding::new(summary)
        .only_a_note_if(own < NOTICEABLE || (dense.is_none() && !has_run_long))
        .advising(if dense.is_some() { DENSE_ADVICE } else { ADVICE })
        .because(longest)
        .because(dense);
    Some(finding.in_launches(&launches))
}

/// The graph has an edge from each instance of a block to each instance of one that it depends on.
fn densest_pair(run: &Run, command: &Command, phase: &Phase) -> Option<String> {
    let mut instances = HashMap::new();
    for visit in run.visits_of(phase) {
        if let Some(number) = command.blocks.get(&visit.block) {
            instances.entry(number).or_insert((&visit.block, 0_usize)).1 += 1;
        }
    }
    let mut pairs = Vec::new();
    for (number, &one) in &instances {
        let others = command.ordered.get(number).into_iter().flatten();
        pairs.extend(others.filter_map(|other| instances.get(other)).map(|&other| (one.1 * other.1, one, other)));
    }
    let (edges, (one, ones), (other, others)) = pairs.into_iter().max().filter(|&(edges, ..)| edges >= DENSE)?;
    Some(format!("The {ones} instances of {one} and the {others} of {other} depend on each other in {edges} edges."))
}

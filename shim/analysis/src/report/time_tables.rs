//! The tables that say where a run's time went.

use os::clock::Micros;
use text::units::{count, duration};

use super::table::Table;
use crate::model::critical_path::PathStep;
use crate::model::stats::top;
use crate::model::time_split::Split;
use crate::model::wall_time::WallTime;
use crate::model::{Phase, Run, Visit};

/// Such as `aws_instance.web`, or `plan, outside resources` for a step that is no resource.
pub fn name_of(step: &PathStep) -> String {
    match (step.visit, step.phase, step.command) {
        (Some(visit), ..) => visit.address.clone(),
        (None, Some(phase), _) => format!("{}, outside resources", phase.name().unwrap_or("parallel walks")),
        (None, None, Some(command)) => format!("{}, outside its phases", command.name()),
        (None, None, None) => "the wrapper".to_owned(),
    }
}

/// Such as `create`, or `create (interrupted)`.
pub fn work_of(run: &Run, visit: &Visit) -> String {
    // An interrupted CLI fails each resource that ends, also one that has succeeded.
    let time_limit = run.commands[run.phases[visit.phase].command].time_limit;
    let ending = match visit.end {
        Some(end) if time_limit.is_some_and(|(at, _)| at <= end.at) => " (at the deadline)",
        _ if visit.calls.iter().any(|&call| run.was_interrupted(&run.calls[call])) => " (interrupted)",
        None => " (unfinished)",
        Some(_) if visit.failed() => " (failed)",
        Some(_) => "",
    };
    format!("{}{ending}", visit.work())
}

/// The longest steps in their order. Those between them share a row, so that the rows add up to the wall time.
pub fn critical_path(run: &Run, path: &[PathStep], most: usize) -> Table {
    let longest = top(0..path.len(), most, |&position| path[position].duration());
    let stands_alone =
        |position: usize| longest.contains(&position) && path[position].duration() >= run.life.duration() / 50;
    let positions: Vec<_> = (0..path.len()).collect();
    let mut rows = Vec::new();
    let mut directories = Vec::new();
    // The wrapper's time goes with the command before it.
    let is_same_command = |one: &PathStep, next: &PathStep| {
        next.command.is_none_or(|command| one.command.is_some_and(|before| before.index == command.index))
    };
    let share_a_row = |&one: &usize, &next: &usize| {
        !stands_alone(one) && !stands_alone(next) && is_same_command(&path[one], &path[next])
    };
    for group in positions.chunk_by(share_a_row) {
        let steps = &path[group[0]..][..group.len()];
        rows.push(row(run, steps));
        let directory = shared(steps, |step| Some(run.short_directory(&step.command?.start.directory)));
        directories.push(directory.unwrap_or_default().to_owned());
    }
    let table = Table::new(&["Phase", "Critical path", "Mostly"], &["Time"], rows);
    if run.has_several_directories() { table.with_first("Directory", directories) } else { table }
}

fn row(run: &Run, steps: &[PathStep]) -> Vec<String> {
    let name = match steps {
        [PathStep { visit: Some(visit), .. }] => format!("{} {}", visit.address, work_of(run, visit)),
        [PathStep { phase: Some(_), .. }] => "outside resources".to_owned(),
        [step] => name_of(step),
        _ => count(steps.len(), "short step"),
    };
    let phase = shared(steps, |step| step.phase.and_then(Phase::name)).unwrap_or_default();
    let time = steps.iter().map(PathStep::duration).sum();
    let mut main_parts = sum(steps).largest_first();
    main_parts.truncate(main_parts.partition_point(|&(_, part_time)| part_time >= time / 4).max(1));
    let mut spent: Vec<_> =
        main_parts.into_iter().map(|(part, time)| format!("{} {}", part.label(), duration(time))).collect();
    if let [step] = steps
        && let Some(holder) = step.slot_holder(run)
    {
        spent.push(format!("behind {}", holder.address));
    }
    vec![phase.to_owned(), name, spent.join(", "), duration(time)]
}

/// What all the steps have in common, if they do.
fn shared<'a>(steps: &[PathStep<'a>], of: impl Fn(&PathStep<'a>) -> Option<&'a str>) -> Option<&'a str> {
    let first = of(steps.first()?)?;
    let mut in_commands = steps.iter().filter(|step| step.command.is_some());
    in_commands.all(|step| of(step) == Some(first)).then_some(first)
}

fn sum(steps: &[PathStep]) -> Split {
    let mut sum = Split::default();
    for step in steps {
        sum.extend(&step.split);
    }
    sum
}

pub fn parts(run: &Run, path: &[PathStep]) -> Table {
    let parts = sum(path).largest_first().into_iter().map(|(part, time)| (part.words(), time));
    shares("Along the critical path", run, parts)
}

pub fn wall_time(run: &Run) -> Table {
    shares("Wall time", run, WallTime::of(run).parts())
}

fn shares(title: &'static str, run: &Run, parts: impl IntoIterator<Item = (&'static str, Micros)>) -> Table {
    let share = |time: Micros| format!("{:.0}%", time as f64 * 100.0 / run.life.duration().max(1) as f64);
    let rows = parts.into_iter().map(|(name, time)| vec![name.to_owned(), duration(time), share(time)]);
    Table::new(&[title], &["Time", "Share"], rows)
}

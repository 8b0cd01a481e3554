//! What `run` prints at the end. The answer comes last, where the eye is, and a healthy run takes three lines.

use facts::units::{count, duration};

use super::page::Page;
use super::text::headline;
use super::{notes, tables, time_tables, tracing_notes};
use crate::findings::{Finding, Level};
use crate::model::critical_path::{self, PathStep};
use crate::model::time_split::Part;
use crate::model::{Call, Run, parallelism};

const MOST_FINDINGS: usize = 3;

/// `report` is the command that shows more.
pub fn of(run: &Run, findings: &[Finding], report: Option<&str>) -> String {
    let (notes, problems): (Vec<_>, Vec<_>) = findings.iter().partition(|finding| finding.level == Level::Note);
    let mention = if notes.is_empty() { String::new() } else { format!("; {}", count(notes.len(), "note")) };
    let mut page = Page(format!("tfshim: {}{mention}\n", headline(run)));
    if let Some((label, text)) = where_the_time_went(run) {
        page.one_line(label, &text);
    }
    if let Some(saving) = notes::cache_saving(run) {
        page.one_line("Cache", &saving);
    }
    for (rule, fired) in run.faults() {
        let how_often = if fired == 0 { "never fired".to_owned() } else { format!("fired {}", count(fired, "time")) };
        page.one_line("Fault", &format!("{rule} {how_often}"));
    }
    if let Some(report) = report
        && !run.launches.is_empty()
    {
        page.one_line("Timeline", &format!("{report} --format html --open"));
        if problems.len() > MOST_FINDINGS {
            page.one_line("More", &format!("{report} has {}", count(problems.len() - MOST_FINDINGS, "more finding")));
        }
    }
    for note in tracing_notes(run) {
        page.note(&note);
    }
    for finding in problems.iter().take(MOST_FINDINGS).rev() {
        page.finding(run, finding);
    }
    page.0
}

/// With its label.
fn where_the_time_went(run: &Run) -> Option<(&'static str, String)> {
    let path = critical_path::of(run);
    if let Some(limit) = parallelism_limit(run, &path) {
        return Some(("Limit", limit));
    }
    let slowest = match path.iter().max_by_key(|step| time_at_work(step)) {
        Some(step) => slowest_step(run, step),
        None => slowest_call(run, run.provider_calls().max_by_key(|call| call.duration())?),
    };
    Some(("Slowest", slowest))
}

fn parallelism_limit(run: &Run, path: &[PathStep]) -> Option<String> {
    let on_path = run
        .commands
        .iter()
        .filter(|command| path.iter().any(|step| step.command.is_some_and(|other| other.index == command.index)));
    let best = on_path.filter_map(|command| Some((command, parallelism::estimates(run, command).pop()?)));
    let (command, estimate) = best.max_by_key(|(_, estimate)| estimate.saves)?;
    let limit = command.start.parallelism?;
    let place = notes::place_of(run, command);
    Some(format!("-parallelism={limit}{place}: {} would save about {}", estimate.parallelism, duration(estimate.saves)))
}

fn time_at_work(step: &PathStep) -> u64 {
    step.duration().saturating_sub(step.split.0.get(&Part::Prompt).copied().unwrap_or(0))
}

fn slowest_step(run: &Run, step: &PathStep) -> String {
    let place = step.command.map(|command| notes::place_of(run, command)).unwrap_or_default();
    let mut cells = vec![time_tables::name_of(step) + &place];
    if let Some(visit) = step.visit {
        cells.push(time_tables::work_of(run, visit));
    }
    cells.push(duration(time_at_work(step)));
    if let Some((part, time)) = step.split.largest_first().into_iter().find(|(part, _)| *part != Part::Prompt) {
        cells.push(format!("of which {} {}", duration(time), part.words()));
    }
    cells.join("  ")
}

fn slowest_call(run: &Run, call: &Call) -> String {
    let target = call.target().unwrap_or(run.launch_of(call).provider());
    format!("{target}  {}  {}", tables::rpc_with_ending(run, call), duration(call.duration()))
}

//! What `run` prints at the end. The answer comes last, where the eye is, and a healthy run takes three lines.

use text::units::{count, duration};

use super::page::{ERROR, Page};
use super::terminal::headline;
use super::{notes, savings, state_at_risk, tables, time_tables, tracing_notes};
use crate::findings::{Finding, Level};
use crate::model::critical_path::{self, PathStep};
use crate::model::parallelism::{self, Estimate};
use crate::model::stats::covered;
use crate::model::time_split::Part;
use crate::model::{Call, Command, Run};

const MOST_FINDINGS: usize = 3;

/// `report` is the command that shows more.
pub fn of(run: &Run, findings: &[Finding], report: Option<&str>) -> String {
    let (notes, problems): (Vec<_>, Vec<_>) =
        findings.iter().filter(|finding| !finding.is_minor).partition(|finding| finding.level == Level::Note);
    let mention = if notes.is_empty() { String::new() } else { format!("; {}", count(notes.len(), "note")) };
    let mut page = Page(format!("tfshim: {}{mention}\n", headline(run)));
    if let Some((label, text)) = where_the_time_went(run) {
        page.one_line(label, &text);
    }
    for saving in savings::lines(run) {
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
    if let Some(line) = state_at_risk::line(run) {
        page.labelled("State", ERROR, &line);
    }
    page.0
}

/// With its label. `-parallelism` is the answer if it cost more than the slowest step did.
fn where_the_time_went(run: &Run) -> Option<(&'static str, String)> {
    let path = critical_path::of(run);
    let Some(slowest) = path.iter().max_by_key(|step| time_at_work(step)) else {
        let slowest = run.provider_calls().max_by_key(|call| call.duration())?;
        return Some(("Slowest", slowest_call(run, slowest)));
    };
    let time_in_slot = time_at_work(slowest).saturating_sub(slowest.split.time_in(Part::Slot));
    if let Some((command, estimate)) = best_estimate(run, &path)
        && estimate.saves > time_in_slot
    {
        let limit = format!("-parallelism={}{}", command.start.parallelism?, notes::place_of(run, command));
        return Some((
            "Limit",
            format!("{limit}: {} would save about {}", estimate.parallelism, duration(estimate.saves)),
        ));
    }
    Some(("Slowest", slowest_step(run, slowest)))
}

/// Among the commands on the path.
fn best_estimate<'a>(run: &Run, path: &[PathStep<'a>]) -> Option<(&'a Command, Estimate)> {
    let mut commands: Vec<_> = path.iter().filter_map(|step| step.command).collect();
    commands.dedup_by_key(|command| command.index);
    let best_of_each =
        commands.into_iter().filter_map(|command| Some((command, parallelism::estimates(run, command).pop()?)));
    best_of_each.max_by_key(|(_, estimate)| estimate.saves)
}

fn time_at_work(step: &PathStep) -> u64 {
    step.duration().saturating_sub(step.split.time_in(Part::Prompt))
}

fn slowest_step(run: &Run, step: &PathStep) -> String {
    let place = step.command.map(|command| notes::place_of(run, command)).unwrap_or_default();
    if let Some(holder) = step.slot_holder(run) {
        let time = duration(covered([holder.interval(run)]));
        let work = time_tables::work_of(run, holder);
        return format!("{}{place}  {work}  {time}  while others waited for its -parallelism slot", holder.address);
    }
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

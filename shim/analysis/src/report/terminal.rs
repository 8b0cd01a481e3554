//! The report for a terminal.

use anstyle::AnsiColor;
use os::clock;
use text::printable;
use text::units::{count, duration};

use super::page::{ERROR, INDENT, Page};
use super::table::Table;
use super::{loss_line, notes, state_at_risk, tables, time_tables, tracing_notes};
use crate::comparison::RunEnding;
use crate::findings::{Finding, Level};
use crate::model::wall_time::WallTime;
use crate::model::{Run, critical_path};

pub fn report(run: &Run, findings: &[Finding]) -> String {
    let mut page = Page::default();
    page.plain(&format!("Run {}: {}", run.id, run.start.command), 0);
    let started = clock::rfc3339(run.life.from);
    page.plain(&format!("Started {started} in {}; {}", run.start.directory, ending(run)), 0);
    page.plain(&headline(run), 0);
    if let Some(line) = state_at_risk::line(run) {
        page.labelled("State", ERROR, &line);
    }
    if let Some(loss) = loss_line(run) {
        page.note(&format!("{loss}."));
    }
    for finding in findings.iter().filter(|finding| !finding.is_minor) {
        page.finding(run, finding);
    }
    // The CLI's own output may be long gone.
    for finding in findings.iter().filter(|finding| finding.is_minor && finding.level == Level::Error) {
        page.labelled("Failed", ERROR, &printable(&finding.summary));
    }
    for note in tracing_notes(run).into_iter().chain(notes::skipped_checks(run)) {
        page.note(&note);
    }
    if !run.launches.is_empty() {
        let path = critical_path::of(run);
        page.tables([time_tables::critical_path(run, &path, 20), time_tables::parts(run, &path)]);
        page.tables([time_tables::wall_time(run)]);
        for note in notes::time_notes(run) {
            page.plain(&note, INDENT);
        }
    }
    page.tables([
        tables::open_calls(run, 100),
        tables::commands(run, 50),
        tables::providers(run, 50),
        tables::call_kinds(run, 50),
        tables::types(run, 15),
        tables::slowest(run, 10),
        tables::largest(run, 5),
        tables::api(run, 20),
        tables::api_operations(run),
        tables::failed_requests(run, 10),
        tables::faults(run),
        tables::launches(run, 50),
    ]);
    for launch in &run.launches {
        let Some(crash) = &launch.crash else { continue };
        page.0.push('\n');
        page.labelled("Crash", ERROR, &format!("{} in launch {}", launch.provider(), launch.id()));
        page.plain(crash, INDENT);
    }
    page.0
}

pub fn with_tables(opening: &str, tables: impl IntoIterator<Item = Table>) -> String {
    let mut page = Page::default();
    page.plain(&printable(opening), 0);
    page.tables(tables);
    page.0
}

/// One line of `doctor`.
pub fn check(subject: &str, result: &Result<String, String>) -> String {
    let mut page = Page::default();
    match result {
        Ok(found) => page.labelled("ok", AnsiColor::Green.on_default(), &format!("{subject}: {found}")),
        Err(problem) => page.labelled("FAIL", ERROR, &format!("{subject}: {problem}")),
    }
    page.0
}

pub fn headline(run: &Run) -> String {
    format!(
        "{}, {}, {} in all; {} inside providers",
        count(run.launches.len(), "launch"),
        count(run.provider_calls().count(), "call"),
        duration(run.life.duration()),
        duration(WallTime::of(run).in_traced_providers()),
    )
}

pub fn ending(run: &Run) -> String {
    RunEnding::of(run).to_string()
}

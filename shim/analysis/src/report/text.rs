//! The report for a terminal. It holds colour codes, which the output stream strips where they are not wanted.

use std::fmt::Write as _;

use anstyle::{AnsiColor, Style};
use facts::text::{printable, printable_lines};
use facts::units::{count, duration};
use os::clock;

use super::table::{Table, WIDTH, wrapping};
use super::{loss_line, tables, tracing_notes};
use crate::findings::{Finding, Level};
use crate::model::Run;
use crate::model::wall_time::WallTime;

const INDENT: usize = 2;
const LABEL: usize = 9;
const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// What `run` prints at the end. `hint` says how to see more.
pub fn summary(run: &Run, findings: &[Finding], hint: Option<&str>) -> String {
    let mut page = Page::default();
    page.plain(&format!("tfshim: {}", headline(run)), 0);
    page.findings(run, findings, 5);
    page.wall_time(run);
    page.tables([
        tables::open_calls(run, 5),
        tables::commands(run, 5),
        tables::providers(run, 5),
        tables::call_kinds(run, 5),
        tables::slowest(run, 3),
        tables::largest(run, 2),
        tables::api(run, 3),
        tables::faults(run),
    ]);
    if let Some(hint) = hint
        && !run.launches.is_empty()
    {
        page.0.push('\n');
        // Not wrapped, so that they can be copied.
        let bold = Style::new().bold();
        let _ = writeln!(
            page.0,
            "  {bold}More{bold:#}     {0}\n  {bold}Timeline{bold:#} {0} --format html --open",
            printable(hint)
        );
    }
    page.0
}

pub fn report(run: &Run, findings: &[Finding]) -> String {
    let mut page = Page::default();
    page.plain(&format!("Run {}: {}", run.id, run.start.command), 0);
    let started = clock::timestamp(run.life.from);
    page.plain(&format!("Started {started} in {}; {}", run.start.directory, ending(run)), 0);
    page.plain(&headline(run), 0);
    if let Some(loss) = loss_line(run) {
        page.note(&format!("{loss}."));
    }
    page.findings(run, findings, usize::MAX);
    page.wall_time(run);
    page.tables([
        tables::open_calls(run, 100),
        tables::commands(run, 50),
        tables::providers(run, 50),
        tables::call_kinds(run, 50),
        tables::types(run, 15),
        tables::slowest(run, 10),
        tables::largest(run, 5),
        tables::api(run, 20),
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
        count(run.shown_calls().count(), "call"),
        duration(run.life.duration()),
        duration(run.life.duration() - WallTime::of(run).idle),
    )
}

pub fn ending(run: &Run) -> String {
    match run.life.exit {
        _ if run.life.live => "still running".to_owned(),
        _ if !run.life.ended => "killed before its end".to_owned(),
        Some(exit) => format!("ended with {exit}"),
        None => "ended".to_owned(),
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    fn plain(&mut self, text: &str, indent: usize) {
        self.paragraph("", Style::new(), text, indent);
    }

    /// Wraps text that may be anyone's behind a label, with later lines indented by `indent`.
    fn paragraph(&mut self, label: &str, style: Style, text: &str, indent: usize) {
        let text = printable_lines(text);
        for (index, line) in textwrap::wrap(text.trim_end(), wrapping(WIDTH - indent)).iter().enumerate() {
            let _ = match index {
                _ if line.is_empty() => writeln!(self.0),
                0 if !label.is_empty() => writeln!(self.0, "{:INDENT$}{style}{label:LABEL$}{style:#}{line}", ""),
                _ => writeln!(self.0, "{:indent$}{line}", ""),
            };
        }
    }

    fn labelled(&mut self, label: &str, style: Style, text: &str) {
        self.paragraph(label, style, text, INDENT + LABEL);
    }

    fn tables(&mut self, tables: impl IntoIterator<Item = Table>) {
        for table in tables.into_iter().filter(|table| !table.rows.is_empty()) {
            self.0.push('\n');
            self.0 += &table.to_text(INDENT);
        }
    }

    fn findings(&mut self, run: &Run, findings: &[Finding], most: usize) {
        for finding in findings.iter().take(most) {
            let style = match finding.level {
                Level::Error => ERROR,
                Level::Warning => WARNING,
                Level::Note => NOTE,
            };
            self.0.push('\n');
            self.labelled(finding.level.key(), style, &printable(&finding.summary));
            for line in finding.evidence.iter().chain([&format!("Try: {} [{}]", finding.advice, finding.kind)]) {
                self.labelled("", Style::new(), &printable(line));
            }
        }
        if findings.len() > most {
            self.note(&format!("The report has {}.", count(findings.len() - most, "more finding")));
        }
        for note in tracing_notes(run) {
            self.note(&note);
        }
    }

    fn note(&mut self, text: &str) {
        self.0.push('\n');
        self.labelled("note", NOTE, text);
    }

    fn wall_time(&mut self, run: &Run) {
        if !run.launches.is_empty() {
            self.tables([tables::wall_time(run)]);
            for note in super::notes::time_notes(run) {
                self.plain(&note, INDENT);
            }
        }
    }
}

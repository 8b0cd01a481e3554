//! The report for a terminal. It holds colour codes, which the output stream strips where they are not wanted.

use std::fmt::Write as _;

use anstyle::{AnsiColor, Style};

use super::table::{Table, WIDTH, wrapping};
use super::{loss_line, tables, tracing_notes};
use crate::base::clock;
use crate::base::text::{printable, printable_lines};
use crate::base::units::{count, duration};
use crate::model::Run;

const INDENT: usize = 2;
const LABEL: usize = 9;
const ERROR: Style = AnsiColor::Red.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

/// What `run` prints at the end. `hint` says how to see more.
pub fn summary(run: &Run, hint: Option<&str>) -> String {
    let mut page = Page::default();
    page.paragraph("", Style::new(), &format!("tfshim: {}", headline(run)), 0);
    page.problems(run, 5);
    page.tables([
        tables::open_calls(run, 5),
        tables::commands(run, 5),
        tables::providers(run, 5),
        tables::call_kinds(run, 5),
        tables::slowest(run, 3),
        tables::largest(run, 2),
    ]);
    if let Some(hint) = hint.filter(|_| !run.launches.is_empty()) {
        page.0.push('\n');
        page.labelled("More", Style::new().bold(), hint);
    }
    page.0
}

pub fn report(run: &Run) -> String {
    let mut page = Page::default();
    page.paragraph("", Style::new(), &format!("Run {}: {}", run.id, run.start.command), 0);
    page.paragraph(
        "",
        Style::new(),
        &format!("Started {} in {}; {}", clock::timestamp(run.life.from), run.start.directory, ending(run)),
        0,
    );
    page.paragraph("", Style::new(), &headline(run), 0);
    if let Some(loss) = loss_line(run) {
        page.0.push('\n');
        page.labelled("note", NOTE, &format!("{loss}."));
    }
    page.problems(run, 50);
    page.tables([
        tables::open_calls(run, 100),
        tables::commands(run, 50),
        tables::providers(run, 50),
        tables::call_kinds(run, 50),
        tables::types(run, 15),
        tables::slowest(run, 10),
        tables::largest(run, 5),
        tables::launches(run, 50),
    ]);
    for (launch, crash) in run.launches.iter().filter_map(|launch| Some((launch, launch.crash.as_ref()?))) {
        page.0.push('\n');
        page.labelled("Crash", ERROR, &format!("{} in launch {}", launch.provider(), launch.id()));
        page.paragraph("", Style::new(), crash, INDENT);
    }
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
        duration(run.time_inside_providers()),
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

    fn problems(&mut self, run: &Run, most: usize) {
        let launches =
            run.launches.iter().filter_map(|launch| Some(format!("{}: {}", launch.provider(), launch.failure()?)));
        let calls =
            run.calls.iter().filter_map(|call| Some(format!("{}: {}", call.title(), printable(&call.failure()?))));
        let errors = launches.chain(calls).take(most).map(|error| ("error", ERROR, error));
        for (label, style, text) in errors.chain(tracing_notes(run).into_iter().map(|note| ("note", NOTE, note))) {
            self.0.push('\n');
            self.labelled(label, style, &text);
        }
    }
}

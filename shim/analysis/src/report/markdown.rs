//! The report for a bug tracker or a CI job's summary.

use std::fmt::Write as _;

use text::units::count;
use text::{printable, printable_lines};

use super::table::{Align, Table};
use super::terminal::{ending, headline};
use super::{notes, state_at_risk, tables, time_tables};
use crate::findings::Finding;
use crate::model::{Run, critical_path};

const MOST_FINDINGS: usize = 10;
const CRASH_LINES: usize = 40;

pub fn report(run: &Run, findings: &[Finding]) -> String {
    let mut page = format!("## tfshim: {}\n\n", escape(&run.start.command));
    let _ = writeln!(page, "{}\n", escape(&format!("{}; {}.", headline(run), ending(run))));
    let at_risk = state_at_risk::line(run);
    if let Some(line) = &at_risk {
        let _ = writeln!(page, "**State**: {}\n", escape(line));
    }
    let _ = writeln!(page, "Versions: {}\n", escape(&run.versions().join(", ")));
    for finding in findings.iter().take(MOST_FINDINGS) {
        let _ = writeln!(page, "**{}** (`{}`): {}\n", finding.level.key(), finding.kind, escape(&finding.summary));
        for line in &notes::evidence(run, finding) {
            let _ = writeln!(page, "- {}", escape(line));
        }
        if !finding.advice.is_empty() {
            let _ = writeln!(page, "- Try: {}", escape(&finding.advice));
        }
        page.push('\n');
    }
    if findings.len() > MOST_FINDINGS {
        let _ = writeln!(page, "> Left out: {}.\n", count(findings.len() - MOST_FINDINGS, "more finding"));
    }
    for note in notes::all(run).into_iter().filter(|note| Some(note) != at_risk.as_ref()) {
        let _ = writeln!(page, "> {}\n", escape(&note));
    }
    if let Some(crash) = run.launches.iter().find_map(|launch| launch.crash.as_ref()) {
        page += &code_block(&crash.lines().take(CRASH_LINES).collect::<Vec<_>>().join("\n"));
    }
    if !run.launches.is_empty() {
        let path = critical_path::of(run);
        let shown = [
            time_tables::critical_path(run, &path, 8),
            time_tables::parts(run, &path),
            time_tables::wall_time(run),
            tables::commands(run, 10),
            tables::open_calls(run, 5),
            tables::providers(run, 5),
            tables::slowest(run, 5),
            tables::largest(run, 3),
            tables::api(run, 5),
            tables::api_operations(run),
            tables::faults(run),
        ];
        page.extend(shown.iter().map(table));
    }
    page.trim_end().to_owned() + "\n"
}

/// Nothing for a table with no rows.
pub fn table(table: &Table) -> String {
    if table.rows.is_empty() {
        return String::new();
    }
    let mut text = table_line(table.columns.iter().map(|(name, _)| escape(name)));
    text += &table_line(table.columns.iter().map(|(_, align)| match align {
        Align::Left => "---".to_owned(),
        Align::Right => "---:".to_owned(),
    }));
    for row in &table.rows {
        text += &table_line(row.iter().map(|cell| escape(cell)));
    }
    text + "\n"
}

fn table_line(cells: impl Iterator<Item = String>) -> String {
    format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
}

/// One line in which nothing is markup.
pub fn escape(text: &str) -> String {
    let characters: Vec<_> = printable(text).trim().chars().collect();
    let mut escaped = String::new();
    for (index, &character) in characters.iter().enumerate() {
        let within_word = || {
            index > 0
                && characters[index - 1].is_alphanumeric()
                && characters.get(index + 1).is_some_and(|next| next.is_alphanumeric())
        };
        match character {
            '<' => escaped += "&lt;",
            '&' => escaped += "&amp;",
            // A backslash does not stop a tracker from notifying whoever is mentioned.
            '@' => escaped += "@&#8203;",
            '_' if within_word() => escaped.push('_'),
            '-' | '+' | '=' if index == 0 => escaped.extend(['\\', character]),
            '\\' | '`' | '*' | '_' | '[' | ']' | '>' | '|' | '#' | '~' | '$' => escaped.extend(['\\', character]),
            _ => escaped.push(character),
        }
    }
    escaped
}

fn code_block(text: &str) -> String {
    let longest = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest + 1).max(3));
    format!("{fence}text\n{}\n{fence}\n\n", printable_lines(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_in_its_cell_and_its_block() {
        assert_eq!(
            escape("a|b\n<img> [x](y) `c` _d_ aws_vpc \\|"),
            r"a\|b &lt;img\> \[x\](y) \`c\` \_d\_ aws_vpc \\\|"
        );
        assert_eq!(code_block("a\n````\nb"), "`````text\na\n````\nb\n`````\n\n");
    }
}

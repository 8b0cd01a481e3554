//! Text for a terminal. It holds colour codes, which the output stream strips where they are not wanted.

use std::fmt::Write as _;

use anstyle::{AnsiColor, Style};
use text::{printable, printable_lines};

use super::table::{Table, WIDTH};
use super::{notes, wrap};
use crate::findings::{Finding, Level};
use crate::model::Run;

pub const INDENT: usize = 2;
const LABEL: usize = 9;
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();
const NOTE: Style = AnsiColor::Cyan.on_default().bold();

#[derive(Default)]
pub struct Page(pub String);

impl Page {
    pub fn plain(&mut self, text: &str, indent: usize) {
        self.paragraph("", Style::new(), text, indent);
    }

    /// Wraps text that may be anyone's behind a label, with later lines indented by `indent`.
    fn paragraph(&mut self, label: &str, style: Style, text: &str, indent: usize) {
        let text = printable_lines(text);
        for (index, line) in wrap::lines(text.trim_end(), WIDTH - indent).iter().enumerate() {
            let _ = match index {
                _ if line.is_empty() => writeln!(self.0),
                0 if !label.is_empty() => writeln!(self.0, "{:INDENT$}{style}{label:LABEL$}{style:#}{line}", ""),
                _ => writeln!(self.0, "{:indent$}{line}", ""),
            };
        }
    }

    pub fn labelled(&mut self, label: &str, style: Style, text: &str) {
        self.paragraph(label, style, text, INDENT + LABEL);
    }

    /// Not wrapped, so that it can be copied.
    pub fn one_line(&mut self, label: &str, text: &str) {
        let bold = Style::new().bold();
        let _ = writeln!(self.0, "{:INDENT$}{bold}{label:LABEL$}{bold:#}{}", "", printable(text));
    }

    pub fn tables(&mut self, tables: impl IntoIterator<Item = Table>) {
        for table in tables.into_iter().filter(|table| !table.rows.is_empty()) {
            self.0.push('\n');
            self.0 += &table.to_text(INDENT);
        }
    }

    pub fn finding(&mut self, run: &Run, finding: &Finding) {
        let style = match finding.level {
            Level::Error => ERROR,
            Level::Warning => WARNING,
            Level::Note => NOTE,
        };
        self.0.push('\n');
        let mut lines = vec![finding.summary.clone()];
        lines.extend(notes::evidence(run, finding));
        if !finding.advice.is_empty() {
            lines.push(format!("Try: {}", finding.advice));
        }
        if let Some(last) = lines.last_mut() {
            let _ = write!(last, " [{}]", finding.kind);
        }
        for (position, line) in lines.iter().enumerate() {
            self.labelled(if position == 0 { finding.level.key() } else { "" }, style, &printable(line));
        }
    }

    pub fn note(&mut self, text: &str) {
        self.0.push('\n');
        self.labelled("note", NOTE, text);
    }
}

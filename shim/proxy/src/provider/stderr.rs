//! Passes the provider's stderr on to Terraform, and picks out the little that is worth keeping.
//!
//! Providers log secrets here even with `TF_LOG` unset, so no ordinary log line is ever kept.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};

use journal::Journal;
use journal::event::Entry;
use os::pipe;
use text::lines::Lines;

use super::api_log::ApiLog;
use super::crash_text::CrashText;
use super::log_filter::LogFilter;
use super::{Receipts, Warnings};

const LONGEST_LINE: usize = 1024 * 1024;
const LAST_LINES: usize = 4;
/// A provider that has written this many lines has started, and its later ones are not kept.
const START_UP_LINES: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Logs {
    PassedOn,
    /// The user has asked for no log, so what the CLI would not show is left out.
    Filtered,
    /// We have turned the log up, and any line of it could look like a crash to the CLI. So that gets nothing, unless
    /// the provider's end shows that it did crash.
    CrashOnly,
    /// With no Terraform to read them, they would put secrets on the user's screen.
    Discarded,
}

pub struct Stderr {
    journal: Journal,
    logs: Logs,
    filter: LogFilter,
    receipts: Receipts,
    scanner: Option<Scanner>,
}

impl Stderr {
    pub fn new(journal: Journal, logs: Logs, receipts: Receipts, warnings: Warnings) -> Self {
        let scanner = Scanner { api: ApiLog::new(receipts.clone()), warnings, ..Scanner::default() };
        Self { journal, logs, filter: LogFilter::default(), receipts, scanner: Some(scanner) }
    }

    pub fn into_final_output(self) -> FinalOutput {
        let _ = pipe::Stream::Err.write(&self.filter.finish());
        self.scanner.map(Scanner::finish).unwrap_or_default()
    }
}

impl pipe::Sink for Stderr {
    fn take(&mut self, bytes: &[u8]) {
        // If Terraform has gone, the pipe is still emptied: the provider must not block on it.
        let _ = match self.logs {
            Logs::PassedOn => pipe::Stream::Err.write(bytes),
            Logs::Filtered => pipe::Stream::Err.write(&self.filter.feed(bytes)),
            Logs::CrashOnly | Logs::Discarded => Ok(()),
        };
        let Some(scanner) = &mut self.scanner else { return };
        let scan = || scanner.feed(bytes, |entry| self.journal.record_at(entry.at, entry.event));
        if catch_unwind(AssertUnwindSafe(scan)).is_err() {
            self.journal.lose("a bug in tfshim's reader of provider logs");
            self.scanner = None;
        }
    }

    fn is_awaited(&self) -> bool {
        self.receipts.is_call_waiting()
    }
}

/// What may explain the provider's end.
#[derive(Debug, Default, PartialEq)]
pub struct FinalOutput {
    pub crash: Option<String>,
    /// Its last plain or error lines during start-up. Only for a provider that never completed the handshake.
    pub last_lines: String,
}

pub struct Scanner {
    lines: Lines,
    kept: Kept,
    api: ApiLog,
    warnings: Warnings,
}

#[derive(Default)]
struct Kept {
    lines_seen: usize,
    crash: CrashText,
    last_lines: VecDeque<String>,
}

impl Default for Scanner {
    fn default() -> Self {
        Self {
            lines: Lines::new(LONGEST_LINE),
            kept: Kept::default(),
            api: ApiLog::default(),
            warnings: Warnings::default(),
        }
    }
}

impl Scanner {
    /// `each` gets the events of the API requests that the provider logs.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(Entry)) {
        self.lines.feed(bytes, |line| {
            self.kept.line(line);
            self.api.read(line, &mut each);
            self.warnings.read(line);
        });
    }

    pub fn finish(mut self) -> FinalOutput {
        self.kept.line(self.lines.unfinished());
        FinalOutput { crash: self.kept.crash.finish(), last_lines: Vec::from(self.kept.last_lines).join(" / ") }
    }
}

impl Kept {
    fn line(&mut self, line: &[u8]) {
        self.lines_seen += 1;
        if self.lines_seen <= START_UP_LINES {
            self.note_last_lines(line);
        }
        self.crash.read(line);
    }

    fn note_last_lines(&mut self, line: &[u8]) {
        let words = if line.starts_with(br#"{"@level":"error""#) {
            let entry: serde_json::Value = serde_json::from_slice(line).unwrap_or_default();
            ["@message", "error"].iter().filter_map(|key| entry[key].as_str()).collect::<Vec<_>>().join(": ")
        } else if may_hold_secrets(line) {
            return;
        } else {
            String::from_utf8_lossy(line).trim().to_owned()
        };
        if !words.is_empty() {
            self.last_lines.push_back(text::clip(&words, 400).into_owned());
            self.last_lines.drain(..self.last_lines.len().saturating_sub(LAST_LINES));
        }
    }
}

/// Logs, and a shell's `set -x`, are where secrets are.
fn may_hold_secrets(line: &[u8]) -> bool {
    let has_tag = |tag: &[u8]| memchr::memmem::find(line, tag).is_some();
    matches!(line, [b'{' | b'+', ..]) || has_tag(b"[TRACE]") || has_tag(b"[DEBUG]") || has_tag(b"[INFO]")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use text::testing::{cuts, pieces, seeded};

    use super::*;

    fn scan(text: &str) -> FinalOutput {
        let mut scanner = Scanner::default();
        scanner.feed(text.as_bytes(), drop);
        scanner.finish()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_crash_is_kept_without_the_logs_around_it(
            log in "(\\{|\\[DEBUG\\] |2026/01/01 )[ -~]{0,40}",
            cuts in cuts(),
        ) {
            let output = format!("{log}\npanic: boom\n{log}\n[signal SIGSEGV]\n\ngoroutine 1 [running]:\nmain.f()");
            let mut scanner = Scanner::default();
            pieces(output.as_bytes(), &cuts).into_iter().for_each(|piece| scanner.feed(piece, drop));
            let crash = "panic: boom\n[signal SIGSEGV]\n\ngoroutine 1 [running]:\nmain.f()";
            prop_assert_eq!(scanner.finish().crash, Some(crash.to_owned()));
        }
    }

    #[test]
    fn logs_and_shell_traces_are_not_among_the_last_lines() {
        assert_eq!(scan("+ export A=secret\n[INFO] secret\nno licence").last_lines, "no licence");
    }
}

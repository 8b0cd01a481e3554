//! Holds the provider's newest warnings in memory, and records them once a call has failed or is slow.
//!
//! A warning may quote an id that its call has not returned yet, and so one that no mask knows. Besides the masks,
//! therefore, a word stays only if the provider's own program has it.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use journal::event::{Event, Warning};
use journal::{Journal, Mask};
use memchr::memmem;
use os::clock::{self, Timestamp};
use os::threads::lock;
use protocol::Rpc;
use serde::Deserialize;

use super::crash_text::is_log;
use super::program_file;

const MOST_HELD: usize = 16;
/// For one launch. Each time, its program is read.
const MOST_RECORDINGS: usize = 16;
const LONGEST_LINE: usize = 64 * 1024;
const LONGEST_TEXT: usize = 1024;
/// A level stands at the start of a line, after its date or its caller.
const LEVEL_WITHIN: usize = 160;
const TAGS: [&str; 4] = ["[WARN]", "[WARNING]", "[ERR]", "[ERROR]"];
/// The older plugin SDK says this of nearly every error in a set.
const OF_THE_SDK: &str = "Truncating attribute path";
const LEFT_OUT: &str = "…";

#[derive(Clone, Default)]
pub struct Warnings(Arc<Shared>);

#[derive(Default)]
struct Shared {
    journal: Journal,
    program: PathBuf,
    /// The oldest comes first.
    held: Mutex<VecDeque<(Timestamp, Event, Mask)>>,
    recordings: Mutex<usize>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Line {
    #[serde(rename = "@level")]
    level: String,
    #[serde(rename = "@module")]
    module: String,
    #[serde(rename = "@message")]
    message: String,
    #[serde(alias = "err")]
    error: serde_json::Value,
    tf_rpc: Option<String>,
    #[serde(alias = "tf_data_source_type", alias = "tf_ephemeral_resource_type")]
    tf_resource_type: Option<String>,
}

impl Warnings {
    pub fn new(journal: &Journal, program: PathBuf) -> Self {
        Self(Arc::new(Shared { journal: journal.clone(), program, ..Shared::default() }))
    }

    /// Takes any line of the provider's stderr.
    pub fn read(&self, line: &[u8]) {
        let Some(warning) = warning_in(line) else { return };
        let event = Event::Warned(Box::new(warning));
        let mask = self.0.journal.mask_for(&event);
        let mut held = lock(&self.0.held);
        held.push_back((clock::now(), event, mask));
        if held.len() > MOST_HELD {
            held.pop_front();
        }
    }

    /// Each holds on to the bodies of the calls that were open.
    pub fn forget_older_than(&self, age: Duration) {
        let now = clock::now();
        lock(&self.0.held).retain(|(at, ..)| Duration::from_micros(now - *at) < age);
    }

    /// It reads the provider's program, so it is not for the relay's thread.
    pub fn record(&self) {
        let mut recordings = lock(&self.0.recordings);
        let held = std::mem::take(&mut *lock(&self.0.held));
        if held.is_empty() || *recordings >= MOST_RECORDINGS {
            return;
        }
        *recordings += 1;
        let mut warnings = Vec::new();
        for (at, mut event, mask) in held {
            mask(&mut event);
            if let Event::Warned(warning) = event {
                warnings.push((at, warning));
            }
        }
        let words = warnings.iter().flat_map(|(_, warning)| warning.text.split_whitespace()).filter_map(word_in);
        let own_words = program_file::words_among(&self.0.program, words.collect());
        for (at, mut warning) in warnings {
            warning.text = with_only(&own_words, &warning.text);
            if warning.text.contains(char::is_alphabetic) {
                self.0.journal.record_at(at, Event::Warned(warning));
            }
        }
    }
}

fn warning_in(line: &[u8]) -> Option<Warning> {
    let start = &line[..line.len().min(LEVEL_WITHIN * 2)];
    let marks = [r#""@level":"warn"#, r#""@level":"error"#, "[WARN", "[ERR"];
    if line.len() > LONGEST_LINE
        || !is_log(line)
        || !marks.iter().any(|it| memmem::find(start, it.as_bytes()).is_some())
    {
        return None;
    }
    let line: Line = match line.starts_with(b"{") {
        true => serde_json::from_slice(line).ok()?,
        false => Line { message: String::from_utf8_lossy(line).into_owned(), ..Line::default() },
    };
    let has_level = matches!(line.level.as_str(), "warn" | "error");
    let message = after_tag(&line.message).or(has_level.then_some(&line.message))?.lines().next()?.trim();
    // The SDK's own lines repeat the call's diagnostics.
    if line.module.starts_with("sdk") || message.starts_with(OF_THE_SDK) {
        return None;
    }
    let text = line.error.as_str().map_or(message.to_owned(), |error| format!("{message}: {error}"));
    Some(Warning {
        text: text::clip(&text, LONGEST_TEXT).into_owned(),
        rpc: line.tf_rpc.and_then(|name| Rpc::of_either_protocol(&name).name()).map(String::from),
        type_name: line.tf_resource_type.map(|name| text::clip(&name, LEVEL_WITHIN).into_owned()),
    })
}

/// Only the first bracket is a level. A later one is in what a line of another level quotes.
fn after_tag(message: &str) -> Option<&str> {
    let from_bracket = &message[message.find('[').filter(|&at| at < LEVEL_WITHIN)?..];
    TAGS.iter().find_map(|tag| from_bracket.strip_prefix(tag))
}

/// What has a digit, a quotation mark or a slash in it is no word. A mask's name is one.
fn word_in(token: &str) -> Option<&str> {
    let word = token.trim_end_matches(['.', ',', ':', ';', '!', '?']);
    let word = word.strip_prefix('<').and_then(|name| name.strip_suffix('>')).unwrap_or(word);
    let is_word = word.chars().all(|it| it.is_ascii_alphabetic() || "_-'".contains(it));
    (is_word && word.starts_with(char::is_alphabetic)).then_some(word)
}

fn with_only(own_words: &HashSet<String>, text: &str) -> String {
    let is_own = |token: &&str| word_in(token).is_some_and(|word| own_words.contains(word));
    let mut tokens: Vec<_> =
        text.split_whitespace().map(|token| Some(token).filter(is_own).unwrap_or(LEFT_OUT)).collect();
    tokens.dedup_by(|next, last| *next == LEFT_OUT && *last == LEFT_OUT);
    tokens.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[expect(clippy::disallowed_methods, reason = "a test relays no call")]
    fn recorded(lines: &[&str]) -> Vec<String> {
        let program = tempfile::NamedTempFile::new().unwrap();
        std::io::Write::write_all(&mut &program, b"object %s is not ready: %v happy dog quota is full").unwrap();
        let journal = Journal::default();
        let warnings = Warnings::new(&journal, program.path().into());
        lines.iter().for_each(|line| warnings.read(line.as_bytes()));
        assert!(journal.take().is_empty());
        warnings.record();
        journal.take().into_iter().map(|event| if let Event::Warned(it) = event { it.text } else { panic!() }).collect()
    }

    #[test]
    fn an_id_that_no_call_has_returned_is_left_out_whatever_its_shape() {
        for id in ["i-0abc", "42", "happy-dog", "qzkxvbnm", "\"dog\"", "(dog)", "a/dog", "SECRET", "ключ"] {
            let line = format!("2026/01/01 10:00:00 [WARN] object {id} is not ready");
            assert_eq!(recorded(&[&line]), ["object … is not ready"]);
        }
    }

    #[test]
    fn only_the_providers_own_lines_of_those_levels_count() {
        let kept = [
            r#"{"@level":"warn","@message":"object is not ready","error":"quota is full"}"#,
            r#"{"@level":"info","@message":"2026/01/01 10:00:00 [ERROR] quota is full"}"#,
        ];
        assert_eq!(recorded(&kept), ["object is not ready: quota is full", "quota is full"]);
        let others = [
            r#"{"@level":"error","@message":"quota is full","@module":"sdk.proto"}"#,
            r#"{"@level":"debug","@message":"[DEBUG] object [WARN] quota is full"}"#,
            "[DEBUG] object [WARN] quota is full",
            "a body with [WARN] quota is full",
            "[WARN] 12345 qzkx",
        ];
        assert_eq!(recorded(&others), [""; 0]);
    }
}

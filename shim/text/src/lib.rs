//! How a text, a size or a time is read, shortened, escaped and digested.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod escaped_json;
pub mod lines;
pub mod search;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod token;
pub mod units;

use std::borrow::Cow;

use regex_lite::Regex;

/// Of a longer text from a provider, only the start and the end are read. No more than half of this is ever kept.
pub const LONGEST_READ: usize = 32 * 1024;

/// Cuts text to at most `limit` bytes, and marks the cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))]).into()
}

/// Like [`clip`], but takes out the middle: the cause of an error usually comes last.
pub fn clip_middle(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    let end = last_words(text, limit / 2);
    format!("{}{end}", clip(text, limit - end.len())).into()
}

/// As many whole words of its end as fit, with the space before them. A part of a word could be a part of a secret.
fn last_words(text: &str, limit: usize) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(limit))..];
    end.find(char::is_whitespace).map_or("", |space| &end[space..])
}

/// Whether the character can move the cursor, set a colour, break a line or reorder what is shown.
pub fn is_unprintable(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of text in which nothing can move the cursor, set a colour or reorder what is shown.
pub fn printable(text: &str) -> String {
    printable_lines(text).replace('\n', " ")
}

/// Like [`printable`], but keeps line ends.
pub fn printable_lines(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '\n' => shown.push('\n'),
            '\t' => shown.push_str("    "),
            _ if is_unprintable(character) => shown.extend(character.escape_unicode()),
            _ => shown.push(character),
        }
    }
    shown
}

/// A word that a POSIX shell reads back unchanged.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-./=:,@".contains(c)) {
        return word.into();
    }
    format!("'{}'", word.replace('\'', r"'\''")).into()
}

/// An error followed by those of its causes that it does not already quote.
pub fn describe(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const CLOSE: f64 = 0.8;
    let similarity = |candidate: &str| strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase());
    let best = candidates.into_iter().max_by(|a, b| similarity(a).total_cmp(&similarity(b)))?;
    (similarity(best) > CLOSE).then_some(best)
}

/// For a pattern that is written in our source, and so cannot be wrong at run time.
#[expect(clippy::expect_used, reason = "the pattern is a constant, and a test of its user fails if it is wrong")]
pub fn pattern(constant: &str) -> Regex {
    Regex::new(constant).expect("a valid pattern")
}

pub fn on_one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\r\u{9b}\u{202e}b\nc"), r"a\u{1b}[2J\u{d}\u{9b}\u{202e}b c");
    }

    #[test]
    fn clipping_respects_characters() {
        assert_eq!(clip("ééééé", 8), "éé…");
        assert_eq!(clip("short", 5), "short");
    }
}

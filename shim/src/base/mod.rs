//! Small pieces with no knowledge of Terraform, used on both sides of the journal.

pub mod archive;
pub mod inert_json;
pub mod lines;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod token;
pub mod trace_context;
pub mod units;

use std::error::Error;
use std::io::Write as _;

use aws_lc_rs::digest;

/// Tells the user something on stderr. A closed stderr is no reason to stop.
pub fn say(message: impl std::fmt::Display) {
    let line = format!("tfshim: {}\n", text::printable_lines(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// An error followed by those of its causes that it does not already quote.
pub fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The first `bytes` bytes of a SHA-256 digest, in hexadecimal.
pub fn fingerprint(data: impl AsRef<[u8]>, bytes: usize) -> String {
    hex::encode(&digest::digest(&digest::SHA256, data.as_ref()).as_ref()[..bytes])
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

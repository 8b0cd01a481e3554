//! Looks for many words at once in something too large to hold.

use std::io::{self, Read};

use aho_corasick::AhoCorasick;

pub const CHUNK: u64 = 4 * 1024 * 1024;

/// `found` gets each word's position in `words`, and its spelling there. The case of letters does not count.
pub fn for_words(
    mut source: impl Read,
    words: &[impl AsRef<[u8]>],
    mut found: impl FnMut(usize, &[u8]),
) -> io::Result<()> {
    let finder = AhoCorasick::builder().ascii_case_insensitive(true).build(words).map_err(io::Error::other)?;
    let mut chunk = Vec::new();
    while (&mut source).take(CHUNK).read_to_end(&mut chunk)? > 0 {
        for place in finder.find_overlapping_iter(&chunk) {
            found(place.pattern().as_usize(), &chunk[place.range()]);
        }
        // A word may lie across two chunks.
        chunk.drain(..chunk.len().saturating_sub(finder.max_pattern_len()));
    }
    Ok(())
}

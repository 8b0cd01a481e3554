//! Splits a byte stream into lines, whatever the sizes of the pieces it arrives in.

pub struct Lines {
    limit: usize,
    unfinished: Vec<u8>,
    /// How many bytes were fed before the unfinished line.
    line_start: u64,
    fed: u64,
}

impl Lines {
    /// Lines are cut to `limit` bytes, so a stream with no line ends takes bounded memory.
    pub fn new(limit: usize) -> Self {
        Self { limit, unfinished: Vec::new(), line_start: 0, fed: 0 }
    }

    /// Calls `each` for every line that `bytes` completes, without its `\n`.
    pub fn feed(&mut self, bytes: &[u8], mut each: impl FnMut(&[u8])) {
        self.feed_with_offsets(bytes, |_, line| each(line));
    }

    /// Also says how many bytes came before each line.
    pub fn feed_with_offsets(&mut self, bytes: &[u8], mut each: impl FnMut(u64, &[u8])) {
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', bytes) {
            let piece = &bytes[start..end];
            if self.unfinished.is_empty() {
                each(self.line_start, &piece[..piece.len().min(self.limit)]);
            } else {
                self.hold(piece);
                each(self.line_start, &std::mem::take(&mut self.unfinished));
            }
            start = end + 1;
            self.line_start = self.fed + start as u64;
        }
        self.hold(&bytes[start..]);
        self.fed += bytes.len() as u64;
    }

    /// What has arrived since the last line end.
    pub fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    fn hold(&mut self, piece: &[u8]) {
        let room = self.limit - self.unfinished.len();
        self.unfinished.extend_from_slice(&piece[..piece.len().min(room)]);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{cuts, pieces, seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn lines_are_whole_and_bounded(text in "[ab\n]{0,200}", limit in 1..12usize, cuts in cuts()) {
            let mut lines = Lines::new(limit);
            let mut seen = Vec::new();
            for piece in pieces(text.as_bytes(), &cuts) {
                lines.feed(piece, |line| seen.push(line.to_vec()));
            }
            seen.push(lines.unfinished().to_vec());
            let expected: Vec<Vec<u8>> = text.split('\n').map(|line| line.bytes().take(limit).collect()).collect();
            prop_assert_eq!(seen, expected);
        }
    }
}

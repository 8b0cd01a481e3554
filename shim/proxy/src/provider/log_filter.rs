//! Keeps from the CLI the provider's JSON log lines, which it would parse only to throw them away.
//!
//! With no log asked for, the CLI shows nothing of a provider's stderr before a line that begins a crash.

use memchr::memmem;

/// go-plugin takes a longer line for plain text.
const LONGEST_HELD: usize = 64 * 1024;
const CRASH_WORDS: [&[u8]; 2] = [b"panic: ", b"fatal error: "];

#[derive(Default)]
pub struct LogFilter {
    /// The start of a line whose end is still to come.
    held: Vec<u8>,
    is_within_long_line: bool,
    may_have_crashed: bool,
}

impl LogFilter {
    /// Gives what is to be passed on.
    pub fn feed(&mut self, bytes: &[u8]) -> Vec<u8> {
        let mut passed = Vec::new();
        let mut rest = bytes;
        while !rest.is_empty() {
            let end = memchr::memchr(b'\n', rest).map_or(rest.len(), |position| position + 1);
            let (piece, after) = rest.split_at(end);
            self.take_piece_of_line(piece, &mut passed);
            rest = after;
        }
        passed
    }

    fn take_piece_of_line(&mut self, piece: &[u8], passed: &mut Vec<u8>) {
        let is_at_end = piece.ends_with(b"\n");
        if self.is_within_long_line || self.may_have_crashed {
            passed.extend_from_slice(piece);
            self.is_within_long_line = !is_at_end;
            return;
        }
        self.held.extend_from_slice(piece);
        if !is_at_end && self.held.len() <= LONGEST_HELD {
            return;
        }
        self.may_have_crashed = CRASH_WORDS.iter().any(|words| memmem::find(&self.held, words).is_some());
        if self.may_have_crashed || !is_at_end || !self.held.starts_with(b"{\"@") {
            passed.extend_from_slice(&self.held);
            self.is_within_long_line = !is_at_end;
        }
        self.held.clear();
    }

    /// A last line that has no end.
    pub fn finish(self) -> Vec<u8> {
        self.held
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use text::testing::{cuts, pieces, seeded};

    use super::*;

    const LOG: &str = "{\"@level\":\"trace\"}\n";

    fn filtered(output: &str, cuts: &[prop::sample::Index]) -> String {
        let mut filter = LogFilter::default();
        let passed: Vec<_> = pieces(output.as_bytes(), cuts).into_iter().flat_map(|piece| filter.feed(piece)).collect();
        String::from_utf8([passed, filter.finish()].concat()).unwrap()
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn only_json_lines_before_a_crash_are_dropped(cuts in cuts()) {
            let crash = format!("panic: boom\n{LOG}main.f()");
            prop_assert_eq!(filtered(&format!("{LOG}plain\n{LOG}{crash}"), &cuts), format!("plain\n{crash}"));
            prop_assert_eq!(filtered(&format!("{LOG}no end"), &cuts), "no end");
        }
    }

    #[test]
    fn a_line_with_no_end_is_not_held_for_ever() {
        let mut filter = LogFilter::default();
        assert_eq!(filter.feed(&[b'{'; LONGEST_HELD + 1]).len(), LONGEST_HELD + 1);
        assert_eq!(filter.feed(format!("{LOG}{LOG}").as_bytes()), LOG.as_bytes());
    }
}

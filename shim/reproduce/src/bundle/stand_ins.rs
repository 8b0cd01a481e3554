//! Random text in place of real text: as long as the original, and the same for the same original.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use journal::masking::escapes::Unescaped;
use protocol::value;
use regex_lite::Regex;
use text::pattern;

use super::long_values::LongValues;

/// A shorter value is cleared from prose only where it is a word of its own.
pub const DISTINCTIVE: usize = 6;
/// Prose may quote any part of a longer value, so there the search is the other way round.
const LONGEST_SOUGHT: usize = 256;

#[derive(Default)]
pub struct StandIns {
    given: HashMap<Vec<u8>, String>,
    taken: HashSet<String>,
    /// The values, and those parts of them that prose may quote alone.
    quotes: HashSet<String>,
    long: LongValues,
    finder: Option<AhoCorasick>,
}

impl StandIns {
    /// Drawn at random, so that it says nothing of the original.
    pub fn of(&mut self, original: &[u8]) -> String {
        if let Some(known) = self.given.get(original) {
            return known.clone();
        }
        let fresh = self.draw(original);
        self.taken.insert(fresh.clone());
        self.given.insert(original.to_vec(), fresh.clone());
        fresh
    }

    pub fn has_one_for(&self, original: &str) -> bool {
        self.given.contains_key(original.as_bytes())
    }

    /// For a text that has no stand-in yet. `fresh` must be as long.
    pub fn assign(&mut self, original: &str, fresh: String) {
        self.taken.insert(fresh.clone());
        self.given.insert(original.into(), fresh);
    }

    fn draw(&self, original: &[u8]) -> String {
        for attempt in 0..1000 {
            // There are few strings of a character or two, so those may need more than letters.
            let character = || if attempt < 20 { fastrand::lowercase() } else { fastrand::char('\u{1}'..='~') };
            let fresh: String = std::iter::repeat_with(character).take(original.len()).collect();
            if fresh.as_bytes() != original && !self.taken.contains(&fresh) {
                return fresh;
            }
        }
        "x".repeat(original.len())
    }

    /// Like [`Self::of`], and from now on the text is cleared from prose too.
    pub fn hide(&mut self, original: &str) -> String {
        let fresh = self.of(original.as_bytes());
        let is_new = match original.len() {
            // One character gives nothing away, and is often a word.
            0 | 1 => false,
            2..=LONGEST_SOUGHT => self.quotes.insert(original.to_owned()),
            _ => self.long.add(original),
        };
        if is_new {
            self.finder = None;
            self.quotes.extend(partial_quotes(original));
        }
        fresh
    }

    /// Makes a later [`Self::clear`] of this prose quick.
    pub fn prepare_for(&mut self, prose: &str) {
        if self.long.is_empty() {
            return;
        }
        for reading in Unescaped::all(prose) {
            self.long.prepare_for(&reading.bytes);
        }
    }

    pub fn clear(&mut self, prose: &str) -> String {
        if self.finder.is_none() {
            self.finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&self.quotes).ok();
        }
        let mut quoted = Vec::new();
        for reading in Unescaped::all(prose) {
            // With no way to search, nothing can be shown to be safe.
            let Some(whole) = self.whole_quotes(&reading.bytes) else { return self.of(prose.as_bytes()) };
            let parts = self.long.quoted_in(&reading.bytes);
            quoted.extend(whole.into_iter().chain(parts).map(|found| reading.source(found)));
        }
        // A mask has the name of a variable, which is no value even if some map has it as a key.
        static MASK: LazyLock<Regex> = LazyLock::new(|| pattern(r"<var\.[\w-]+>"));
        for mask in MASK.find_iter(prose) {
            quoted.retain(|found| found.start <= mask.start() || found.end >= mask.end());
        }
        let mut cleared = String::new();
        let mut done = 0;
        for found in merge_overlaps(quoted) {
            let start = prose.floor_char_boundary(found.start).max(done);
            let end = prose.ceil_char_boundary(found.end);
            cleared.extend([&prose[done..start], &self.of(&prose.as_bytes()[start..end])]);
            done = end;
        }
        cleared + &prose[done..]
    }

    fn whole_quotes(&self, prose: &[u8]) -> Option<Vec<Range<usize>>> {
        let finder = self.finder.as_ref()?;
        let mut quoted = Vec::new();
        let mut from = 0;
        while let Some(found) = finder.find(aho_corasick::Input::new(prose).range(from..)) {
            let beside = [prose[..found.start()].last(), prose.get(found.end())];
            let is_word = !beside.into_iter().flatten().any(u8::is_ascii_alphanumeric);
            if found.len() >= DISTINCTIVE || is_word {
                quoted.push(found.range());
                from = found.end();
            } else {
                from = found.start() + 1;
            }
        }
        Some(quoted)
    }
}

fn merge_overlaps(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged = Vec::<Range<usize>>::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start < last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

/// A provider may quote only a line of a value, a member of it if it is JSON, or a part of a URL or path.
fn partial_quotes(original: &str) -> Vec<String> {
    let mut quotes: Vec<String> = original.lines().map(|line| line.trim().to_owned()).collect();
    let document = value::from_json(&serde_json::from_str(original).unwrap_or_default());
    quotes.extend(value::strings(&document).map(String::from));
    if !original.contains(char::is_whitespace) {
        quotes.extend(original.split(['/', '?', '&', '=', '@', ':']).map(String::from));
    }

    quotes.retain(|quote| (DISTINCTIVE..=LONGEST_SOUGHT).contains(&quote.trim().len()));
    quotes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn length_and_equality_are_kept_even_for_single_characters() {
        let mut stand_ins = StandIns::default();
        let all: HashSet<_> = (b' '..=b'~').map(|byte| stand_ins.of(&[byte])).collect();
        assert!(all.len() == 95 && all.iter().all(|fresh| fresh.len() == 1));
        assert_eq!(
            (stand_ins.hide("pässword"), stand_ins.hide("pässword").len()),
            (stand_ins.of("pässword".as_bytes()), 9)
        );
    }

    #[test]
    fn a_mask_keeps_its_name_though_a_value_has_that_word() {
        let mut stand_ins = StandIns::default();
        let stand_in = stand_ins.hide("dsn");
        assert_eq!(stand_ins.clear("dsn is <var.dsn>"), format!("{stand_in} is <var.dsn>"));
    }

    #[test]
    fn an_escaped_or_encoded_value_is_replaced_whole() {
        let mut stand_ins = StandIns::default();
        stand_ins.hide("p&w <1>é🔑");
        for spelling in [
            r"p\u0026w \u003c1\u003eé🔑",
            r"p\\u0026w \\u003c1\\u003eé🔑",
            r"p&w <1>\u00e9\ud83d\udd11",
            r"p&w <1>\xc3\xa9🔑",
            "p%26w%20%3C1%3E%C3%A9%F0%9F%94%91",
            "p%26w+%3c1%3e%C3%A9%F0%9F%94%91",
            "p&amp;w &lt;1&gt;&#233;&#x1F511;",
            "Ym9iOnAmdyA8MT7DqfCflJE",
            "/v1/token/Ym9iOnAmdyA8MT7DqfCflJE",
            "Ym9iOnAmdyA8MT7DqfCflJE%2F",
            r"p&w <1>é\U0001F511",
            "p%5Cu0026w+%5Cu003c1%5Cu003eé🔑",
            "p%2526w%2520%253C1%253Eé🔑",
        ] {
            let expected = format!("it said: {} (400 Unauthorized)", stand_ins.of(spelling.as_bytes()));
            assert_eq!(stand_ins.clear(&format!("it said: {spelling} (400 Unauthorized)")), expected);
        }
    }

    proptest::proptest! {
        #![proptest_config(text::testing::seeded())]
        #[test]
        fn any_prose_keeps_its_length(
            values in proptest::collection::vec("[aé&%]{0,4}|[aé]{300}", 0..4),
            prose in r"([aé&#;%\\ux0-9d+ ]|[aé]{17}){0,40}",
        ) {
            let mut stand_ins = StandIns::default();
            values.iter().for_each(|value| drop(stand_ins.hide(value)));
            assert_eq!(stand_ins.clear(&prose).len(), prose.len());
        }
    }

    #[test]
    fn prose_loses_values_however_it_quotes_them() {
        let mut stand_ins = StandIns::default();
        let long: String = (0..2000).map(|number| format!("SECRET {number} ")).collect();
        for value in [
            "on",
            "SECRET\"quoted",
            "SECRET-one\nSECRET-two",
            r#"{"a": "SECRET-member"}"#,
            "https://h.test/SECRET-path?k=v",
            &long,
        ] {
            stand_ins.hide(value);
        }
        let cleared = stand_ins.clear(&format!(
            r#"on connection: "SECRET\"quoted", SECRET-two, SECRET-member, /SECRET-path?k=***, {}"#,
            &long[20_003..20_500]
        ));
        assert!(
            !cleared.contains("SECRET") && !cleared.starts_with("on") && cleared.contains(" connection: "),
            "{cleared}"
        );
    }
}

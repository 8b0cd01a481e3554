//! Random text in place of real text: as long as the original, and the same for the same original.

use std::collections::{HashMap, HashSet};

use aho_corasick::{AhoCorasick, MatchKind};

/// A shorter value is cleared from prose only where it is a word of its own.
const DISTINCTIVE: usize = 6;
/// Prose may quote any part of a longer value, so there the search is the other way round.
const LONGEST_SOUGHT: usize = 256;
const SHORTEST_PART: usize = 16;

#[derive(Default)]
pub struct StandIns {
    given: HashMap<Vec<u8>, String>,
    taken: HashSet<String>,
    /// The ways in which prose may quote the values, each with what replaces it.
    quotes: HashMap<String, String>,
    long: HashSet<String>,
    finder: Option<AhoCorasick>,
}

impl StandIns {
    /// Drawn at random, so that it says nothing of the original.
    pub fn of(&mut self, original: &[u8]) -> String {
        if let Some(known) = self.given.get(original) {
            return known.clone();
        }
        let mut attempts = (0..1000).map(|attempt| {
            // There are few strings of a character or two, so those may need more than letters.
            let character = || if attempt < 20 { fastrand::lowercase() } else { fastrand::char('\u{1}'..='~') };
            std::iter::repeat_with(character).take(original.len()).collect::<String>()
        });
        let fresh = attempts
            .find(|fresh| fresh.as_bytes() != original && !self.taken.contains(fresh))
            .unwrap_or_else(|| "x".repeat(original.len()));
        self.taken.insert(fresh.clone());
        self.given.insert(original.to_vec(), fresh.clone());
        fresh
    }

    /// Like [`Self::of`], and from now on the text is cleared from prose too.
    pub fn hide(&mut self, original: &str) -> String {
        let fresh = self.of(original.as_bytes());
        let is_new = match original.len() {
            // One character gives nothing away, and is often a word.
            0 | 1 => false,
            2..=LONGEST_SOUGHT => self.quotes.insert(original.to_owned(), fresh.clone()).is_none(),
            _ => !self.long.contains(original) && self.long.insert(original.to_owned()),
        };
        if is_new {
            self.finder = None;
            for quote in partial_quotes(original) {
                let replacement = self.of(quote.as_bytes());
                self.quotes.entry(quote).or_insert(replacement);
            }
        }
        fresh
    }

    pub fn clear(&mut self, prose: &str) -> String {
        let prose = &self.without_parts_of_long_values(prose);
        if self.finder.is_none() {
            self.finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(self.quotes.keys()).ok();
        }
        // With no way to search, nothing can be shown to be safe.
        let Some(finder) = &self.finder else { return self.of(prose.as_bytes()) };
        let (mut cleared, mut done, mut from) = (String::new(), 0, 0);
        while let Some(found) = finder.find(aho_corasick::Input::new(prose).range(from..)) {
            let is_word = !prose[..found.start()].ends_with(char::is_alphanumeric)
                && !prose[found.end()..].starts_with(char::is_alphanumeric);
            if found.len() >= DISTINCTIVE || is_word {
                cleared.extend([&prose[done..found.start()], &self.quotes[&prose[found.range()]]]);
                (done, from) = (found.end(), found.end());
            } else {
                from = found.start() + 1;
            }
        }
        cleared + &prose[done..]
    }

    fn without_parts_of_long_values(&self, prose: &str) -> String {
        if self.long.is_empty() {
            return prose.to_owned();
        }
        let parts: Vec<_> = HashSet::<&[u8]>::from_iter(prose.as_bytes().windows(SHORTEST_PART)).into_iter().collect();
        let Ok(finder) = AhoCorasick::new(&parts) else { return String::new() };
        let found: HashSet<_> = self
            .long
            .iter()
            .flat_map(|value| finder.find_overlapping_iter(value))
            .map(|found| parts[found.pattern()])
            .collect();
        let mut quoted_until = 0;
        let cleared = prose.char_indices().map(|(at, character)| {
            let begins = |start: &usize| {
                prose.as_bytes().get(*start..start + SHORTEST_PART).is_some_and(|part| found.contains(part))
            };
            quoted_until =
                (at..at + character.len_utf8()).rfind(begins).map_or(quoted_until, |start| start + SHORTEST_PART);
            if at < quoted_until { 'x' } else { character }
        });
        cleared.collect()
    }
}

/// A provider may quote a value escaped, or only a line of it, a member of it if it is JSON, or a part of a URL or path.
fn partial_quotes(original: &str) -> Vec<String> {
    fn strings(json: &serde_json::Value) -> Vec<String> {
        match json {
            serde_json::Value::String(text) => vec![text.clone()],
            serde_json::Value::Array(items) => items.iter().flat_map(strings).collect(),
            serde_json::Value::Object(members) => members.values().flat_map(strings).collect(),
            _ => Vec::new(),
        }
    }
    let mut quotes: Vec<String> = original.lines().map(|line| line.trim().to_owned()).collect();
    quotes.extend(strings(&serde_json::from_str(original).unwrap_or_default()));
    if !original.contains(char::is_whitespace) {
        quotes.extend(original.split(['/', '?', '&', '=', '@', ':']).map(String::from));
    }
    quotes.push(serde_json::Value::from(original).to_string().trim_matches('"').to_owned());
    quotes.push(percent_encoding::utf8_percent_encode(original, percent_encoding::NON_ALPHANUMERIC).to_string());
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
    fn prose_loses_values_however_it_quotes_them() {
        let (mut stand_ins, long) =
            (StandIns::default(), (0..2000).map(|number| format!("SECRET {number} ")).collect::<String>());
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

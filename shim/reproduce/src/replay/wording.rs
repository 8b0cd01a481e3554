//! Whether two error messages say the same, apart from the ids, sizes and values that they quote.

use std::collections::{BTreeSet, HashSet};
use std::sync::LazyLock;

use protocol::value::{self, Value};
use regex_lite::Regex;
use text::pattern;

/// A longer value has so many words that only two in a row show that it is quoted.
const LONGEST_SHORT_VALUE: usize = 64;
/// Of the words of two messages with stand-ins, this many in ten must be common to both.
const COMMON_TENTHS: usize = 7;

#[derive(Clone, Default)]
pub struct Wording {
    /// The words of short values, and each pair of words of long ones.
    quotable: HashSet<String>,
    /// In a bundle, a provider may quote a stand-in where the recorded message has other text of that length.
    has_stand_ins: bool,
}

impl Wording {
    pub fn new(has_stand_ins: bool) -> Self {
        Self { quotable: HashSet::new(), has_stand_ins }
    }

    /// For a value of the request.
    pub fn may_quote(&mut self, value: &Value) {
        for text in value::strings(value) {
            let words = words(text);
            if text.len() <= LONGEST_SHORT_VALUE {
                self.quotable.extend(words);
            } else {
                self.quotable.extend(words.windows(2).map(|pair| pair.join(" ")));
            }
        }
    }

    pub fn is_same(&self, earlier: &str, later: &str) -> bool {
        if http_statuses(earlier) != http_statuses(later) {
            return false;
        }
        let then = self.own_words(earlier);
        let now = self.own_words(later);
        if !self.has_stand_ins {
            return then == now && error_codes(earlier) == error_codes(later);
        }
        let gone: Vec<_> = pieces(earlier).filter(|piece| !now.contains(*piece)).collect();
        let could_be_stand_in =
            |word: &String| *word == word.to_lowercase() && gone.iter().any(|original| original.len() == word.len());
        let common = 2 * then.intersection(&now).count();
        now.difference(&then).all(could_be_stand_in) && 10 * common >= COMMON_TENTHS * (then.len() + now.len())
    }

    fn own_words(&self, message: &str) -> BTreeSet<String> {
        let words = words(message);
        let mut is_quoted: Vec<_> = words.iter().map(|word| self.quotable.contains(word)).collect();
        for (position, pair) in words.windows(2).enumerate() {
            if self.quotable.contains(&pair.join(" ")) {
                is_quoted[position..=position + 1].fill(true);
            }
        }
        words.into_iter().zip(is_quoted).filter(|(_, is_quoted)| !is_quoted).map(|(word, _)| word).collect()
    }
}

/// Without URLs and masks, and without whatever looks like a number, a path, an id or filler.
fn words(text: &str) -> Vec<String> {
    static URL_OR_ESCAPE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"(https?)?://[^\s"]*|\\(u[0-9a-fA-F]{4}|.)|<[\w.$]+>"#));
    let is_word = |word: &&str| {
        let is_letters = word.chars().all(|character| character.is_alphabetic() || "_-.".contains(character));
        let is_filler = word.bytes().all(|byte| word.as_bytes().first() == Some(&byte));
        (3..=60).contains(&word.len()) && is_letters && !is_filler
    };
    // A value can have megabytes with neither, and the search for them is slow.
    let plain = if text.contains("://") || text.contains(['\\', '<']) {
        URL_OR_ESCAPE.replace_all(text, " ")
    } else {
        text.into()
    };
    pieces(&plain).filter(is_word).map(String::from).collect()
}

fn pieces(text: &str) -> impl Iterator<Item = &str> {
    let is_separator = |character: char| character.is_whitespace() || "\"'`,:;()[]{}=<>".contains(character);
    text.split(is_separator).map(|piece| piece.trim_matches('.'))
}

/// Those with digits, which are not among the words.
fn error_codes(message: &str) -> BTreeSet<&str> {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"(?i:code|errno)\W{1,6}(\w{0,8}-?\d{1,6})\b|[\s\x22'(\[]([A-Z]{1,8}-?\d{3,6})[\s\x22':)\]]")
    });
    CODE.captures_iter(message).filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str())).collect()
}

pub fn http_statuses(message: &str) -> BTreeSet<String> {
    static STATUS: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)(?:status|code|http|error|response)\W{1,4}([45]\d\d)\b"));
    STATUS.captures_iter(message).map(|found| found[1].to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_sizes_and_quoted_values_do_not_count_and_a_status_or_a_reason_does() {
        let mut wording = Wording::default();
        wording.may_quote(&"blue".into());
        wording.may_quote(&format!("echo hello\nexit when not required {}", "too ".repeat(20)).into());
        for (one, other, is_same) in [
            ("larger than max (6000 vs. 4194304), request a1f9", "larger than max (5 vs. 4194304), request 77b", true),
            (r#"colour "blue" is unknown"#, r#"colour "xxxx" is unknown"#, true),
            (r#"cannot run "echo hello\nexit when""#, r#"cannot run """#, true),
            ("Post \"https://a.test/b?name=one\": EOF", "Post \"https://a.test/\": EOF", true),
            ("unexpected response code '413'", "unexpected response code '500'", false),
            (r#"refused: {"code":"E1001"}"#, r#"refused: {"code":"E2002"}"#, false),
            ("refused: ORA-00942: see the manual", "refused: ORA-01017: see the manual", false),
            ("the script is required", "the script is empty", false),
            ("the script is not", "the script is required", false),
        ] {
            assert_eq!(wording.is_same(one, other), is_same, "{one}");
        }
    }

    #[test]
    fn among_stand_ins_a_few_words_in_small_letters_may_differ() {
        let wording = Wording::new(true);
        let message = |name: &str, code: &str| format!("creating the parameter {name}: api error {code}: try later");
        assert!(wording.is_same(&message("qzkfw", "Throttling"), &message("hhdpa", "Throttling")));
        assert!(!wording.is_same(&message("qzkfw", "Throttling"), &message("qzkfw", "AccessDenied")));
        assert!(!wording.is_same(&message("qzkfw", "is a directory"), &message("qzkfw", "no such directory")));
    }
}

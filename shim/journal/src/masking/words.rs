//! Tells the words of a sentence, and those that a configuration spells out, from the parts of a secret.

use std::collections::HashSet;
use std::ops::Range;

/// Longer than nearly any word of an error.
const LONGEST_PLAIN: usize = 14;
/// An expression makes such numbers from a count or an index.
const LONGEST_COUNTER: usize = 3;

/// The words that a configuration has in places that are not sensitive. It is empty if they are not known.
#[derive(Default)]
pub struct PublicWords(HashSet<String>);

impl PublicWords {
    pub fn add(&mut self, text: &str) {
        self.0.extend(words(text).map(String::from));
    }

    /// Whether the text has words, and only such.
    pub(super) fn make_up(&self, text: &str) -> bool {
        let is_counter = |word: &str| word.len() <= LONGEST_COUNTER && is_number(word);
        let mut words = words(text).peekable();
        !self.0.is_empty() && words.peek().is_some() && words.all(|word| is_counter(word) || self.0.contains(word))
    }
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty())
}

pub(super) fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Such as `refused`, `Error` or `POST`.
pub(super) fn is_plain(word: &str) -> bool {
    let is_in_one_case =
        word.bytes().skip(1).all(|byte| byte.is_ascii_lowercase()) || !word.contains(char::is_lowercase);
    word.len() <= LONGEST_PLAIN && word.bytes().all(|byte| byte.is_ascii_alphabetic()) && is_in_one_case
}

/// The place with the rest of the words that it begins and ends in.
pub(super) fn with_whole_words(text: &str, place: &Range<usize>) -> Range<usize> {
    let start = text.floor_char_boundary(place.start);
    let end = text.ceil_char_boundary(place.end);
    let before = match text[start..].starts_with(char::is_alphanumeric) {
        true => text[..start].trim_end_matches(char::is_alphanumeric).len(),
        false => start,
    };
    let after = match text[..end].ends_with(char::is_alphanumeric) {
        true => text[end..].trim_start_matches(char::is_alphanumeric).len(),
        false => text.len() - end,
    };
    before..text.len() - after
}

/// Whether the place holds a word or two of a sentence. What is in quotation marks, a path or an assignment is none.
pub(super) fn is_prose(text: &str, place: &Range<usize>) -> bool {
    const PUNCTUATION: [char; 4] = ['.', ',', ':', ';'];
    let place = with_whole_words(text, place);
    let inside = &text[place.clone()];
    let starts_a_word =
        inside.starts_with(' ') || text[..place.start].chars().next_back().is_none_or(char::is_whitespace);
    let after = text[place.end..].trim_start_matches(PUNCTUATION);
    let ends_a_word = inside.ends_with(' ') || after.chars().next().is_none_or(char::is_whitespace);
    let words: Vec<_> = inside.split_whitespace().map(|word| word.trim_end_matches(PUNCTUATION)).collect();
    let is_ordinary = |word: &&str| is_plain(word) || (is_number(word) && word.len() <= LONGEST_COUNTER);
    starts_a_word && ends_a_word && words.len() <= 2 && words.iter().all(is_ordinary)
}

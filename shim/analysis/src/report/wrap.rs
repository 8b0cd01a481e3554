//! Breaks text into lines, never within an address or at a hyphen, so that those can be copied whole.

use terraform::resource::Resource;
use textwrap::core::{Word, display_width};
use textwrap::wrap_algorithms::wrap_first_fit;

/// A line is longer than `width` only if an address is.
pub fn lines(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for paragraph in text.split('\n') {
        let words = words(paragraph);
        let mut pieces = Vec::new();
        for (word, is_address) in &words {
            if *is_address || display_width(word) <= width {
                pieces.push(*word);
            } else {
                pieces.extend(word.break_apart(width));
            }
        }
        for line in wrap_first_fit(&pieces, &[width as f64]) {
            let joined: String = line.iter().flat_map(|piece| [piece.word, piece.whitespace]).collect();
            lines.push(joined.trim_end().to_owned());
        }
    }
    lines
}

/// The width of the widest address in it.
pub fn narrowest(text: &str) -> usize {
    let addresses = words(text).into_iter().filter(|(_, is_address)| *is_address);
    addresses.map(|(word, _)| display_width(&word)).max().unwrap_or(0)
}

/// Each with the spaces after it, and with whether it is an address. An address may have spaces in its keys.
fn words(mut text: &str) -> Vec<(Word<'_>, bool)> {
    let mut words = Vec::new();
    while !text.is_empty() {
        let address = Resource::at_start_of(text.trim_start_matches(['(', '`', '"']));
        let rest = address.map_or(text, |(_, rest)| rest);
        let rest = rest.trim_start_matches(|character| character != ' ').trim_start_matches(' ');
        words.push((Word::from(&text[..text.len() - rest.len()]), address.is_some()));
        text = rest;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_stays_whole_and_any_other_long_word_is_broken() {
        let address = r#"module.m["a b c"].x_y.long_name["d e"]"#;
        let expected = ["in", &format!("({address}),"), "aaaaaaaaaa", "aa --b-c", "", "  next"];
        assert_eq!(lines(&format!("in ({address}), aaaaaaaaaaaa --b-c\n\n  next"), 10), expected);
    }
}

//! Making other people's text safe to store and to show.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

/// Cuts text to at most `limit` bytes, and marks the cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(limit.saturating_sub('…'.len_utf8()))]).into()
}

/// Provider text as the journal keeps it: bounded, and with the secrets that URLs carry masked.
pub fn for_journal(text: &str, limit: usize) -> String {
    // Masking comes before the final cut, which could take away the `@` that marks a password.
    let masked = mask_urls(&text[..text.floor_char_boundary(limit.saturating_mul(2))]);
    clip(&masked, limit).into_owned()
}

/// Replaces the credentials and the query values of each URL with `***`.
fn mask_urls(text: &str) -> String {
    #[expect(clippy::expect_used, reason = "the patterns are constants")]
    static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r#"://([^\s/"<>]*|[^\s/:"<>\[]*:\d*[^\s\d/"<>?][^\s"<>]*)@"#,
            r#"(/[^\s"<>?]*\?[^\s"<>,)}]|\?[\w.%\[\]-]+=)[^\s"<>]*"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    if !text.contains(['@', '?']) {
        return text.to_owned();
    }
    let [credentials, query] = &*PATTERNS;
    let text = credentials.replace_all(text, "://***@");
    let masked = query.replace_all(&text, |found: &Captures| {
        let (path, query) = found[0].split_once('?').unwrap_or_default();
        let pairs = query.split('&').map(|pair| match pair.split_once('=') {
            Some((name, _)) => format!("{name}=***"),
            None if pair.is_empty() => String::new(),
            None => "***".to_owned(),
        });
        format!("{path}?{}", pairs.collect::<Vec<_>>().join("&"))
    });
    masked.into_owned()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_lose_credentials_and_query_values() {
        for (text, masked) in [
            (
                r#"Get "https://bob:p@ss@api.test/v1?key=s3&x=": EOF"#,
                r#"Get "https://***@api.test/v1?key=***&x=***": EOF"#,
            ),
            ("dial postgres://u:pw@db/app failed", "dial postgres://***@db/app failed"),
            ("GET /objects?token=abc 404", "GET /objects?token=*** 404"),
            ("https://api.test?baretoken", "https://api.test?***"),
            ("a/b.F(0x1?, {0x2?}, 0x3?)", "a/b.F(0x1?, {0x2?}, 0x3?)"),
            ("parse postgres://u:ab/cd@db/app", "parse postgres://***@db/app"),
            ("https://h.test:8443/a@v1", "https://h.test:8443/a@v1"),
            ("api.test?sig=abc", "api.test?sig=***"),
            ("Did you mean a/b? Write to me@example.test", "Did you mean a/b? Write to me@example.test"),
        ] {
            assert_eq!(for_journal(text, 200), masked);
        }
    }

    #[test]
    fn a_cut_does_not_expose_a_password() {
        assert_eq!(for_journal("see https://bob:hunter2@api.test/a/long/path", 24), "see https://***@api.t…");
    }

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

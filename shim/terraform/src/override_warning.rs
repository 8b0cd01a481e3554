//! Takes our own entries out of the CLI's warning about `dev_overrides`, and the whole warning if it has no others.
//!
//! The CLI prints the warning in one write. No output is ever held back for it, so one that arrives in pieces stays.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use serde_json::Value;
use text::printable;

const TITLE: &str = "Provider development overrides are in effect";
/// For a local run, and for a remote one.
const LAST_WORDS: [&str; 2] = ["releases.", "them"];

#[derive(Default)]
pub struct WarningFilter {
    /// The folders of the links that stand for locked providers.
    hidden: Vec<String>,
    /// The folder of each link that stands for a binary of the user's, with the path that the user gave.
    renamed: Vec<(String, String)>,
    user_has_overrides: bool,
    /// It comes once, before any text of the user's.
    has_passed: bool,
}

impl WarningFilter {
    /// For overrides in the user's own CLI config.
    pub fn keep_users_overrides(&mut self) {
        self.user_has_overrides = true;
    }

    /// `users` is what the user has chosen in the locked provider's place, if anything.
    pub fn add_link(&mut self, folder: &Path, users: Option<&Path>) {
        let entry = |path: &Path| format!(" in {}", printable(&path.to_string_lossy()));
        match users {
            Some(users) => {
                self.renamed.push((entry(folder), entry(users)));
                self.user_has_overrides = true;
            }
            None => self.hidden.push(entry(folder)),
        }
    }

    pub fn apply<'a>(&mut self, output: &'a [u8]) -> Cow<'a, [u8]> {
        if self.has_passed || memchr::memmem::find(output, TITLE.as_bytes()).is_none() {
            return output.into();
        }
        self.has_passed = true;
        let mut lines: Vec<_> = output.split_inclusive(|&byte| byte == b'\n').map(<[u8]>::to_vec).collect();
        let whole_lines = lines.iter().filter(|line| line.ends_with(b"\n"));
        let texts: Vec<_> = whole_lines.map(|line| without_style(line)).collect();
        let Some(title) = texts.iter().position(|text| text.contains(TITLE)) else { return output.into() };
        if texts[title].starts_with('{') {
            if let Some(line) = self.json_line(&texts[title]) {
                lines[title] = line.into_bytes();
            }
        } else if texts[title].strip_prefix("- ") == Some(TITLE) {
            if !self.user_has_overrides {
                lines.drain(compact_extent(&texts, title));
            }
        } else if let Some(extent) = extent(&texts, title)
            && let Ok(warning) = str::from_utf8(&lines[extent.clone()].concat())
        {
            lines.splice(extent, [self.without_ours(warning).into_bytes()]);
        }
        lines.concat().into()
    }

    /// Nothing if every entry is ours.
    fn without_ours(&self, warning: &str) -> String {
        let mut kept = String::new();
        let mut has_entry = false;
        for line in warning.split_inclusive('\n') {
            let text = without_style(line.as_bytes());
            if self.hidden.iter().any(|ours| text.ends_with(ours)) {
                continue;
            }
            has_entry |= text.trim_start_matches(['│', ' ']).starts_with("- ");
            match self.renamed.iter().find(|(ours, _)| text.ends_with(ours)) {
                Some((ours, users)) => kept += &line.replace(ours, users),
                None => kept += line,
            }
        }
        if has_entry { kept } else { String::new() }
    }

    /// What is to stand in its place, which may be nothing.
    fn json_line(&self, text: &str) -> Option<String> {
        let mut message: Value = serde_json::from_str(text).ok()?;
        let detail = self.without_ours(message["diagnostic"]["detail"].as_str()?);
        if detail.is_empty() {
            return Some(String::new());
        }
        message["diagnostic"]["detail"] = detail.into();
        Some(format!("{message}\n"))
    }
}

fn without_style(line: &[u8]) -> String {
    String::from_utf8_lossy(&anstream::adapter::strip_bytes(line).into_vec()).trim_end().to_owned()
}

/// With colours it is in a box. Without, it begins with an empty line and ends with its last sentence.
fn extent(texts: &[String], title: usize) -> Option<Range<usize>> {
    let first = title.checked_sub(1)?;
    let length = match texts[first].as_str() {
        "╷" => texts[first..].iter().position(|text| text == "╵")?,
        "" => texts[first..].iter().position(|text| LAST_WORDS.iter().any(|word| text.ends_with(word)))?,
        _ => return None,
    };
    Some(first..first + length + 1)
}

/// Under `-compact-warnings` it is one item of a list, which goes too if it has no other.
fn compact_extent(texts: &[String], title: usize) -> Range<usize> {
    let first = title.saturating_sub(3);
    match texts.get(first..title + 3) {
        Some([before, heading, _, _, after, _]) if before.is_empty() && heading == "Warnings:" && after.is_empty() => {
            first..title + 3
        }
        _ => title..title + 1,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filtered(output: &str) -> String {
        let mut filter = WarningFilter::default();
        filter.add_link(Path::new("/ours/b"), None);
        String::from_utf8(filter.apply(output.as_bytes()).into()).unwrap()
    }

    #[test]
    fn a_warning_that_is_cut_or_not_ours_stays_whole() {
        let cut = format!("╷\n│ Warning: {TITLE}\n│  - a/b in /ours/b\n│ The beh");
        assert_eq!(filtered(&cut), cut);
        let users = format!("\nWarning: {TITLE}\n - a/b in /ours-too/b\n\npublished releases.\n");
        assert_eq!(filtered(&users), users);
    }

    #[test]
    fn another_compact_warning_keeps_its_list() {
        let list = |items: &str| format!("\nWarnings:\n\n{items}\nTo see the full warning notes\n");
        assert_eq!(filtered(&list(&format!("- {TITLE}\n- Other\n"))), list("- Other\n"));
        assert_eq!(filtered(&list(&format!("- Other\n- {TITLE}\n"))), list("- Other\n"));
    }
}

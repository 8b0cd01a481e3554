//! What the bundle's author asked to have left in clear.

use std::collections::{BTreeSet, HashSet};

use protocol::value::{self, Value};
use wildmatch::WildMatch;

pub struct Kept<'a> {
    patterns: &'a [String],
    /// Each pattern with a path that it matched.
    matches: BTreeSet<(&'a str, String)>,
    /// The strings of the kept attributes, and the parts of their URLs, which stay the same where an API repeats them.
    texts: HashSet<String>,
}

impl<'a> Kept<'a> {
    pub fn new(patterns: &'a [String]) -> Self {
        Self { patterns, matches: BTreeSet::new(), texts: HashSet::new() }
    }

    pub fn paths(&self) -> Vec<String> {
        BTreeSet::from_iter(self.matches.iter().map(|(_, path)| path.clone())).into_iter().collect()
    }

    pub fn unused_pattern(&self) -> Option<&str> {
        self.patterns.iter().map(String::as_str).find(|pattern| !self.matches.iter().any(|(used, _)| used == pattern))
    }

    /// `path` is the type's name and the attributes' names.
    pub fn keeps_attribute(&mut self, path: &str, value: &Value) -> bool {
        let (_type_name, within_type) = path.split_once('.').unwrap_or_default();
        let is_kept = self.note_match(path, |pattern| pattern.matches(path) || pattern.matches(within_type));
        if is_kept {
            for text in value::strings(value) {
                self.texts.insert(text.to_owned());
                if text.starts_with('/') || text.starts_with("http") {
                    self.texts.extend(text.split(['/', ':', '?', '&', '=']).map(String::from));
                }
            }
        }
        is_kept
    }

    /// Only a pattern that begins with `api.` can name one, so that no pattern for attributes reveals more.
    pub fn keeps_api_field(&mut self, name: &str, text: &str) -> bool {
        let path = format!("api.{name}");
        let is_named = |pattern: &WildMatch| pattern.pattern().starts_with("api.") && pattern.matches(&path);
        self.note_match(&path, is_named) || self.keeps_text(text)
    }

    pub fn keeps_text(&self, text: &str) -> bool {
        self.texts.contains(text)
    }

    fn note_match(&mut self, path: &str, is_meant: impl Fn(&WildMatch) -> bool) -> bool {
        let Some(pattern) = self.patterns.iter().find(|pattern| is_meant(&WildMatch::new(pattern))) else {
            return false;
        };
        self.matches.insert((pattern, path.to_owned()));
        true
    }
}

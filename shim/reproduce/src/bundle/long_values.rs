//! Finds the parts of long values that prose quotes. Each search reads every value, so it is for many parts at once.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

const SHORTEST_PART: usize = 16;

#[derive(Default)]
pub struct LongValues {
    values: HashSet<String>,
    /// For each part of the prose so far, whether a value holds it.
    parts: HashMap<[u8; SHORTEST_PART], bool>,
    needs_search: bool,
}

impl LongValues {
    /// Whether it is new.
    pub fn add(&mut self, value: &str) -> bool {
        let is_new = !self.values.contains(value) && self.values.insert(value.to_owned());
        self.needs_search |= is_new;
        is_new
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Has the next search cover this prose too.
    pub fn prepare_for(&mut self, prose: &[u8]) {
        let known = self.parts.len();
        for &part in prose.array_windows() {
            self.parts.entry(part).or_default();
        }
        self.needs_search |= self.parts.len() > known;
    }

    pub fn quoted_in(&mut self, prose: &[u8]) -> Vec<Range<usize>> {
        if self.is_empty() {
            return Vec::new();
        }
        self.prepare_for(prose);
        if !self.parts.is_empty() && std::mem::take(&mut self.needs_search) {
            for part in self.values.iter().flat_map(|value| value.as_bytes().windows(SHORTEST_PART)) {
                if let Some(is_held) = self.parts.get_mut(part) {
                    *is_held = true;
                }
            }
        }
        let quoted = prose.windows(SHORTEST_PART).enumerate().filter(|(_, part)| self.parts.get(*part) == Some(&true));
        quoted.map(|(start, _)| start..start + SHORTEST_PART).collect()
    }
}

//! Counts each rule's matches across all the launches of a run, in a file that they share.
#![expect(clippy::disallowed_methods, reason = "a worker owns it")]

use std::collections::BTreeMap;
use std::io::{self, Read as _, Seek as _, Write as _};
use std::path::{Path, PathBuf};

use io::SeekFrom;
use journal::fault_rule::Rule;
use journal::ids::RuleIndex;
use os::files;

pub struct MatchCounts {
    path: PathBuf,
    seed: u64,
    /// For when the file cannot be used.
    own: BTreeMap<RuleIndex, Count>,
}

#[derive(Default)]
struct Count {
    matched: u64,
    fired: u64,
}

impl MatchCounts {
    pub fn new(run_folder: &Path, seed: u64) -> Self {
        Self { path: run_folder.join("fault-counts"), seed, own: BTreeMap::new() }
    }

    /// Counts one match, and says whether the rule fires on it.
    pub fn count(&mut self, index: RuleIndex, rule: &Rule) -> bool {
        self.count_in_file(index, rule)
            .unwrap_or_else(|_| self.own.entry(index).or_default().advance(self.seed, index, rule))
    }

    fn count_in_file(&self, index: RuleIndex, rule: &Rule) -> io::Result<bool> {
        let mut file = files::private().read(true).create(true).open(&self.path)?;
        file.lock()?;
        let place = SeekFrom::Start(index.0 as u64 * 16);
        let mut stored = [[0; 8]; 2];
        file.seek(place)?;
        // Beyond the end of the file, the counts are zero.
        let _short = file.read(stored.as_flattened_mut())?;
        let [matched, fired] = stored.map(u64::from_le_bytes);
        let mut count = Count { matched, fired };
        let fires = count.advance(self.seed, index, rule);
        file.seek(place)?;
        file.write_all([count.matched, count.fired].map(u64::to_le_bytes).as_flattened())?;
        Ok(fires)
    }
}

impl Count {
    fn advance(&mut self, seed: u64, index: RuleIndex, rule: &Rule) -> bool {
        self.matched += 1;
        let most = rule.times.or(rule.nth.map(|_| 1)).unwrap_or(u64::MAX);
        let is_drawn = rule.chance.is_none_or(|chance| draw(seed, index, self.matched) < chance);
        let fires = self.matched >= rule.nth.unwrap_or(1) && self.fired < most && is_drawn;
        self.fired += u64::from(fires);
        fires
    }
}

/// From 0 up to 1. A digest and not a generator, so that it needs no state and is the same in every release.
fn draw(seed: u64, index: RuleIndex, ordinal: u64) -> f64 {
    let digits = text::token::fingerprint(format!("{seed} {} {ordinal}", index.0), 4);
    f64::from(u32::from_str_radix(&digits, 16).unwrap_or(0)) / 2f64.powi(32)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each match is counted by a launch of its own.
    fn fired(selectors: &str, seed: u64) -> Vec<u32> {
        let folder = tempfile::tempdir().unwrap();
        let rule = Rule::parse(&format!("hang,{selectors}")).unwrap();
        (1..=200).filter(|_| MatchCounts::new(folder.path(), seed).count(RuleIndex(1), &rule)).collect()
    }

    #[test]
    fn counts_are_shared_between_launches() {
        assert_eq!(fired("nth=3", 0), [3]);
        assert_eq!(fired("times=2", 0), [1, 2]);
        assert_eq!(fired("nth=3,times=2", 0), [3, 4]);
    }

    #[test]
    fn a_seed_decides_which_fire() {
        assert_eq!(fired("chance=0.25", 7), fired("chance=0.25", 7));
        assert_ne!(fired("chance=0.25", 7), fired("chance=0.25", 8));
        assert!((30..70).contains(&fired("chance=0.25", 7).len()));
        assert_eq!((fired("chance=0", 7).len(), fired("chance=1", 7).len()), (0, 200));
    }
}

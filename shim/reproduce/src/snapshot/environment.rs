//! The variables that a recorded provider had, as keyed digests. They tell whether it would reach the same account now.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use journal::ids::LaunchNumber;
use os::files;
use proxy::variables;
use serde::{Deserialize, Serialize};
use text::token::TokenKey;

#[derive(Serialize, Deserialize)]
pub struct Digests {
    format: u32,
    /// The digest of nothing, which tells one key from another.
    key: String,
    variables: BTreeMap<String, String>,
}

fn path(run_folder: &Path, launch: LaunchNumber) -> PathBuf {
    run_folder.join(format!("launch-{}.variables.json", launch.0))
}

impl Digests {
    pub fn of(environment: impl IntoIterator<Item = (OsString, OsString)>, key: &TokenKey) -> Self {
        Self { format: 1, key: key.token(b""), variables: variables::tokens(environment, key) }
    }

    pub fn write(&self, run_folder: &Path, launch: LaunchNumber) -> io::Result<()> {
        files::replace(&path(run_folder, launch), &serde_json::to_vec(self)?)
    }

    /// Absent for a bundle, and for a run of an earlier release.
    pub fn read(run_folder: &Path, launch: LaunchNumber) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(path(run_folder, launch)).ok()?).ok()
    }

    /// Says how each variable differs that a provider may read. Absent if the two are under different keys.
    pub fn differences(&self, now: &Self) -> Option<Vec<String>> {
        let names: BTreeSet<_> = self.variables.keys().chain(now.variables.keys()).collect();
        let describe = |name: &String| match (self.variables.get(name), now.variables.get(name)) {
            (then, now) if then == now || variables::is_incidental(name) => None,
            // Terragrunt sets these for each command, and what came of them is in the recorded requests.
            (_, None) if name.starts_with("TF_VAR_") => None,
            (None, _) => Some(format!("{name} was not set")),
            (_, None) => Some(format!("{name} is no longer set")),
            _ => Some(format!("{name} has another value")),
        };
        (self.key == now.key).then(|| names.into_iter().filter_map(describe).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_difference_is_named_unless_the_variable_is_the_shells_or_the_jobs() {
        let key = TokenKey::generate().unwrap();
        let digests = |text: &str, key| {
            let pairs = text.split(' ').filter_map(|pair| pair.split_once('='));
            Digests::of(pairs.map(|(name, value)| (name.into(), value.into())), key)
        };
        let then = digests("A=1 HOME=/a GITHUB_OWNER=a GITHUB_SHA=1 OLDPWD=/ GONE=1 TF_VAR_a=1", &key);
        assert_eq!(
            then.differences(&digests("A=1 HOME=/b GITHUB_OWNER=b GITHUB_SHA=2 NEW= SHLVL=2", &key)).unwrap(),
            ["GITHUB_OWNER has another value", "GONE is no longer set", "HOME has another value", "NEW was not set"]
        );
        assert_eq!(then.differences(&digests("A=1", &TokenKey::generate().unwrap())), None);
    }
}

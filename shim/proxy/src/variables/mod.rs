//! The variables of the environment that say nothing to a provider.
//!
//! Each is known by its exact name. A pattern such as `GITHUB_*` or `BASE_*` would take in some that providers read.

use std::collections::{BTreeMap, HashSet};
use std::ffi::OsString;
use std::sync::LazyLock;

use text::token::TokenKey;

const OUR_PREFIXES: [&str; 2] = ["TFSHIM_", "_TFSHIM_"];

/// Whether it is tfshim's, the CLI's, the shell's or a CI system's own.
pub fn is_incidental(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| {
        let lines = include_str!("incidental.txt").lines().filter(|line| !line.starts_with('#'));
        lines.flat_map(str::split_whitespace).collect()
    });
    NAMES.contains(name) || OUR_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// With the name in each token, equal values do not show as such.
pub fn tokens(environment: impl IntoIterator<Item = (OsString, OsString)>, key: &TokenKey) -> BTreeMap<String, String> {
    let with_token = |(name, value): (OsString, OsString)| {
        let token = key.token(&[name.as_encoded_bytes(), b"=", value.as_encoded_bytes()].concat());
        (name.to_string_lossy().into_owned(), token)
    };
    environment.into_iter().map(with_token).collect()
}

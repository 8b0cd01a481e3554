//! The first file of a bundle.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const FORMAT: u32 = 1;

pub const MANIFEST: &str = "manifest.json";

#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    #[serde(default)]
    pub run: String,
    #[serde(default)]
    pub versions: Vec<String>,
    /// The attributes whose values were left as they were.
    #[serde(default)]
    pub kept: Vec<String>,
    /// The size of each of the other files.
    #[serde(default)]
    pub files: BTreeMap<String, u64>,
}

//! One file to attach to a bug report: a tar archive, compressed with zstd, whose first entry is its manifest.

mod forms;
mod kept;
mod limits;
mod long_values;
mod open;
mod public_words;
mod recorded;
mod redact;
mod redact_event;
mod redact_exchange;
mod source_paths;
mod stand_ins;
mod write;

use std::collections::BTreeMap;

pub use open::{OpenError, Unpacked, is_bundle, open};
use serde::{Deserialize, Serialize};
pub use write::{WriteError, WriteOptions, write};

const FORMAT: u32 = 1;
const MANIFEST: &str = "manifest.json";

#[derive(Serialize, Deserialize)]
struct Manifest {
    format: u32,
    #[serde(default)]
    run: String,
    #[serde(default)]
    versions: Vec<String>,
    /// The attributes whose values were left as they were.
    #[serde(default)]
    kept: Vec<String>,
    /// The size of each of the other files.
    #[serde(default)]
    files: BTreeMap<String, u64>,
}

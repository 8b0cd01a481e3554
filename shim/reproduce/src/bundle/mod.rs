//! One file to attach to a bug report: a tar archive, compressed with zstd, whose first entry is its manifest.

mod forms;
mod kept;
mod limits;
mod long_values;
mod manifest;
mod open;
mod public_words;
mod recorded;
mod redact;
mod redact_event;
mod redact_exchange;
mod source_paths;
mod stand_ins;
mod write;

use manifest::{FORMAT, MANIFEST, Manifest};
pub use open::{OpenError, Unpacked, is_bundle, open};
pub use write::{WriteError, WriteOptions, write};

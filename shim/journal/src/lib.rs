//! What is written down, and how. This is all that the live half and the reading half share.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod api_exchange;
pub mod event;
pub mod fault_rule;
pub mod ids;
mod loss;
pub mod masking;
mod masks;
mod migration;
mod outcome;
mod output;
pub mod protection;
mod reader;
pub mod recording_file;
mod store;
mod writer;

pub use loss::Loss;
pub use masks::{Mask, Masks};
pub use outcome::Outcome;
pub use output::write_whole;
pub use reader::{Parser, ReadError, Reader};
use serde::{Deserialize, Serialize};
pub use store::{Home, InUse, StoreError, StoredRun};
pub use writer::{Journal, Writer};

use crate::ids::{CommandNumber, LaunchNumber};

/// The version of the journal format that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// A file in a run's folder. Each time that it is written, the launches that are running inspect their providers.
pub const INSPECTION_REQUEST: &str = "inspect";

/// The first line of each journal file.
#[derive(Default, Serialize, Deserialize)]
struct Header {
    format: u32,
    #[serde(default)]
    revision: u32,
}

/// Whose file it is. Each has one writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Run,
    Command(CommandNumber),
    Launch(LaunchNumber),
}

impl Source {
    pub fn command(number: u32) -> Self {
        Self::Command(CommandNumber(number))
    }

    pub fn launch(number: u32) -> Self {
        Self::Launch(LaunchNumber(number))
    }

    fn file_name(self) -> String {
        match self {
            Self::Run => "run.jsonl".to_owned(),
            Self::Command(number) => format!("command-{}.jsonl", number.0),
            Self::Launch(number) => format!("launch-{}.jsonl", number.0),
        }
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(".jsonl")?;
        match stem.split_once('-') {
            None if stem == "run" => Some(Self::Run),
            Some(("command", number)) => number.parse().ok().map(Self::command),
            Some(("launch", number)) => number.parse().ok().map(Self::launch),
            _ => None,
        }
    }
}

pub fn is_file_name(name: &str) -> bool {
    Source::from_file_name(name).is_some_and(|source| source.file_name() == name)
}

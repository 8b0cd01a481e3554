//! The facts of a run, on disk. This is all that the live half and the reading half share.

mod loss;
mod masks;
mod output;
mod reader;
mod store;
mod writer;

use serde::{Deserialize, Serialize};

use crate::ids::{CommandNumber, LaunchNumber};

pub use loss::Loss;
pub use masks::{Mask, Masks};
pub use output::write_whole;
pub use reader::Parser;
pub use reader::{ReadError, Reader};
pub use store::{Home, InUse, StoreError, StoredRun};
pub use writer::{Journal, Writer};

/// The version of the journal format that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// A file in a run's folder. Each time that it is written, the launches that are running inspect their providers.
pub const INSPECTION_REQUEST: &str = "inspect";

/// The first line of each journal file.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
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

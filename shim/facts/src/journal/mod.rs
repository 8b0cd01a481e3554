//! The facts of a run, on disk. This is all that the live half and the reading half share.

mod reader;
mod store;
mod writer;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use reader::Parser;
pub use reader::{ReadError, Reader};
pub use store::{Home, InUse, StoreError, StoredRun};
pub use writer::{Journal, Writer, write_whole};

/// The version of the journal format that this build writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// The first line of each journal file.
#[derive(Serialize, Deserialize)]
struct Header {
    format: u32,
}

/// Whose file it is. Each has one writer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Run,
    Command(u32),
    Launch(u32),
}

impl Source {
    fn file_name(self) -> String {
        match self {
            Self::Run => "run.jsonl".to_owned(),
            Self::Command(number) => format!("command-{number}.jsonl"),
            Self::Launch(number) => format!("launch-{number}.jsonl"),
        }
    }

    fn from_file_name(name: &str) -> Option<Self> {
        let stem = name.strip_suffix(".jsonl")?;
        match stem.split_once('-') {
            None if stem == "run" => Some(Self::Run),
            Some(("command", number)) => number.parse().ok().map(Self::Command),
            Some(("launch", number)) => number.parse().ok().map(Self::Launch),
            _ => None,
        }
    }
}

pub fn is_file_name(name: &str) -> bool {
    Source::from_file_name(name).is_some_and(|source| source.file_name() == name)
}

/// The id that reports show.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Run => f.write_str("run"),
            Self::Command(number) => write!(f, "C{number}"),
            Self::Launch(number) => write!(f, "L{number}"),
        }
    }
}

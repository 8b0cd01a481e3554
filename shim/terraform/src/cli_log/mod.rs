//! The CLI's own trace log, which says where it is with each resource.
//!
//! The log holds secrets, so it is a file in memory, and only addresses are ever read out of it. The variable that
//! asks for it and the wording of its lines are internal to the CLIs: nothing may rely on a line being there.

pub mod apply;
mod phrases;
mod reader;

use std::path::{Path, PathBuf};

use journal::ids::LogPosition;
use os::memory_file::MemoryFile;
pub use reader::{Fact, LogReader};

/// Names an existing file to which the CLI appends all its log, whatever `TF_LOG` says.
pub const VARIABLE: &str = "TF_TEMP_LOG_PATH";

/// In a command's temporary folder. It is removed once the CLI has opened it, since the CLI's children inherit its path.
pub fn link_for_cli(folder: &Path) -> PathBuf {
    folder.join("tfshim-cli-log")
}

/// In a command's temporary folder.
pub fn link_for_us(folder: &Path) -> PathBuf {
    folder.join("tfshim-cli-log-reader")
}

/// Unknown if the CLI writes nothing to the log, or no longer can.
pub fn position(log: &MemoryFile) -> Option<LogPosition> {
    match log.size() {
        0 => None,
        size => Some(LogPosition(size)),
    }
}

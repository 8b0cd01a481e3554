//! One call in the stack of a goroutine.

use serde::{Deserialize, Serialize};

/// Journals store this type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Frame {
    pub function: String,
    /// Without its folder, which may be a path on the machine that built the program.
    pub file: String,
    pub line: u32,
}

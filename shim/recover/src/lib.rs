//! What a run changed that its state lacks, and how to put that in.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

mod apply;
mod attributes;
mod change;
mod error;
mod later_runs;
mod lineage;
mod naming;
mod notes;
mod object;
mod plan;
mod protected;
pub mod report;
mod restore;
mod schemas;
mod sensitive_paths;
mod verdict;
mod write;

pub use apply::{Apply, Examined};
pub use error::RecoverError;
pub use write::Written;

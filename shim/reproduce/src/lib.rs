//! How a failure happens again: in a replay, in a smaller request, or from a bundle.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

mod archive;
pub mod bundle;
pub mod replay;
pub mod shrink;
pub mod snapshot;

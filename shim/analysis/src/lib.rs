//! What a stored run means: its model, its findings, and the reports that are made of them. It opens no socket.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod comparison;
pub mod findings;
pub mod model;
pub mod recording;
pub mod report;

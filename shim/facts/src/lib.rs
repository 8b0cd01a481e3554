//! What is written down, and how: events, the stored formats, and the provider protocol with its values.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod address;
pub mod api_answer;
pub mod api_exchange;
pub mod archive;
pub mod checks;
pub mod cli;
pub mod cli_log;
pub mod codes;
pub mod dial_failure;
pub mod error_text;
pub mod escaped_json;
pub mod event;
pub mod fault_rule;
pub mod go_code;
pub mod ids;
pub mod journal;
pub mod lines;
pub mod masking;
pub mod protocol;
pub mod recording_file;
pub mod resource;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
pub mod text;
pub mod token;
pub mod units;
pub mod variables;

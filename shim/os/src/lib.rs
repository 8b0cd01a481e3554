//! How this platform does it: processes, signals, files, clocks and `/proc`. No other crate uses a Unix API.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod cgroup;
pub mod child_output;
pub mod clock;
pub mod confinement;
pub mod environment;
pub mod exit;
pub mod files;
pub mod go_program;
pub mod group_signals;
pub mod inspect;
pub mod memory_file;
pub mod pipe;
pub mod platform;
pub mod process;
pub mod random;
pub mod scratch;
pub mod signal;
pub mod socket;
pub mod spawn;
pub mod stored_path;
pub mod supervise;
pub mod threads;

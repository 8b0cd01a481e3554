//! tfshim traces the calls between Terraform or OpenTofu and their providers.
//!
//! The product is the command line. Every Rust item here is internal, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

mod cli;
mod doctor;
mod follower;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod messages;
mod plugin;
mod roles;
mod session;

#[doc(hidden)]
pub use cli::command_line;
#[doc(hidden)]
pub use roles::main;

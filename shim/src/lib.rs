//! tfshim traces the calls between Terraform or OpenTofu and their providers.
//!
//! The product is the command line. Every Rust item here is internal, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

mod api;
mod bundle;
mod cli;
mod comparison;
mod doctor;
mod export;
mod fault;
mod findings;
mod follower;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub mod fuzzing;
mod messages;
mod model;
mod plugin;
mod recording;
mod relay;
mod replay;
mod report;
mod roles;
mod session;
mod terraform;

#[doc(hidden)]
pub use roles::main;

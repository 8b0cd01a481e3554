//! What happens to a call: the two connections, the layers between them, and what answers.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod api;
pub mod backend;
mod checks;
pub mod fault;
pub mod launch;
mod masking;
mod protection;
pub mod provider;
mod recorder;
pub mod relay;
mod shared_schema;
mod stack;
mod tls;
pub mod variables;
mod worker;

//! A recording put to use: in place of the providers under a real CLI, or as the client of a real provider.

pub mod against;
pub mod report;
pub mod scratch_copy;
pub mod script;
mod side_effects;

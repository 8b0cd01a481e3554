//! A recording put to use: in place of the providers under a real CLI, or as the client of a real provider.

pub mod against;
pub mod bundle_check;
pub mod failure;
pub mod permission;
mod reads_only;
mod recipient;
pub mod report;
pub mod reproduction;
pub mod running_provider;
pub mod scratch_copy;
pub mod script;
pub mod secrets;
mod side_effects;
pub mod wording;

//! A recording put to use: in place of the providers under a real CLI, or as the client of a real provider.

pub mod against;
mod hazards;
pub mod player;
pub mod stage;

//! Failures on demand: one rule language and one layer, for both of a provider's connections.

mod actions;
mod faults;
mod layer;
mod match_counts;
mod open_calls;

pub(crate) use faults::Faults;
pub use faults::{FaultSettings, Killer};
pub use layer::FaultLayer;

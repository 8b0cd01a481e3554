//! A run's events put together into commands, phases, visits, launches, calls and API requests.

pub mod api_operations;
mod api_request;
mod assignment;
mod attribution;
mod builder;
mod call;
pub mod changes;
mod command;
mod connections;
pub mod critical_path;
mod dependencies;
mod index;
pub mod inspection;
mod launch;
mod lifetime;
mod matching;
pub mod naming;
pub mod parallelism;
mod phase;
mod phase_placement;
mod reader;
mod run;
pub mod stats;
#[cfg(test)]
pub mod testing;
pub mod time_split;
mod usage;
mod visit;
mod visit_times;
mod walk_builder;
pub mod wall_time;
pub mod work;

pub use api_request::ApiRequest;
pub use call::{Call, spreads};
pub use command::Command;
pub use index::{CallIndex, CommandIndex, LaunchIndex, PhaseIndex, RequestIndex, VisitIndex};
pub use launch::{Launch, Purpose};
pub use lifetime::Lifetime;
pub use phase::Phase;
#[cfg(feature = "fuzzing")]
pub use reader::from_one_journal;
pub use reader::{RunReader, load};
pub use run::{Run, short_directory};
pub use usage::is_near_limit;
pub use visit::{Mark, Visit};

//! A run as something to read.

pub mod call;
pub mod call_lines;
pub mod diff;
pub mod html;
pub mod inspection;
pub mod json;
pub mod markdown;
mod notes;
mod page;
pub mod resource;
mod savings;
mod state_at_risk;
pub mod summary;
pub mod table;
mod tables;
pub mod terminal;
mod time_tables;
mod wrap;

pub use notes::{loss_line, tracing_notes};

//! A run as something to read.

pub mod json;
mod notes;
pub mod table;
mod tables;
pub mod text;

pub use notes::{loss_line, tracing_notes};

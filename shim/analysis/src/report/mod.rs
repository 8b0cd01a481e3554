//! A run as something to read.

pub mod call;
pub mod diff;
pub mod html;
pub mod json;
pub mod markdown;
mod notes;
pub mod table;
mod tables;
pub mod text;

pub use notes::{loss_line, tracing_notes, versions};

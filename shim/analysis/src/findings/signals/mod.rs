//! Typed facts about a call, from which hypotheses reason.
//!
//! A signal is measured (a socket, a status, a stack), reported (an error's code, in `codes`) or worded (in `prose`).
//! Worded signals alone never make more than a likely cause.

mod case;
mod codes;
mod company;
mod failure;
mod profile;
mod prose;

pub use case::Case;
pub use codes::Code;
pub use company::Company;
pub use failure::Failure;
pub use profile::Profile;
#[cfg(test)]
pub use prose::every_phrase;
pub use prose::{Phrase, Prose};

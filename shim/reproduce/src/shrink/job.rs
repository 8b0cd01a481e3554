//! What a search is given, and why it may be refused.

use std::io;
use std::path::{Path, PathBuf};

use analysis::model::{Call, Run};
use journal::Home;
use journal::recording_file::RecordingError;
use os::clock::Micros;
use proxy::provider::StartError;

use super::mode::Consent;
use crate::replay::secrets::CallMask;

pub struct Job<'a> {
    pub run: &'a Run,
    pub folder: &'a Path,
    pub call: &'a Call,
    pub binary: &'a Path,
    pub is_bundle: bool,
    pub consent: Consent,
    pub mask: &'a CallMask<'a>,
    pub home: &'a Home,
    /// For each answer.
    pub timeout: Option<Micros>,
    /// Tells the user how the search is going.
    pub say: &'a dyn Fn(String),
}

#[derive(Debug, thiserror::Error)]
pub enum ShrinkError {
    #[error("{call} cannot be shrunk: {reason}")]
    Refused { call: String, reason: String },
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error("{}", .0.to_failure().message)]
    Start(#[from] StartError),
    #[error("cannot write {}, and nothing is created that is not listed there first", path.display())]
    Ledger { path: PathBuf, source: io::Error },
    #[error("cannot set up the provider's scratch folder; check TMPDIR")]
    Io(#[from] io::Error),
}

impl ShrinkError {
    pub fn refused(call: &Call, reason: impl Into<String>) -> Self {
        Self::Refused { call: format!("{} ({})", call.id, call.title()), reason: reason.into() }
    }
}

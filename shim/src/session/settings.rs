//! What the user asked for, apart from how they said it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::terraform::address::Address;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Empty means all.
    pub providers: Vec<Choice>,
    pub quiet: bool,
}

/// A provider to trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    /// An address, or its last parts.
    pub name: String,
    pub binary: Option<PathBuf>,
}

impl Settings {
    pub fn traces(&self, provider: &Address) -> bool {
        self.providers.is_empty() || self.providers.iter().any(|choice| provider.is_meant_by(&choice.name))
    }

    pub fn binary_for(&self, provider: &Address) -> Option<PathBuf> {
        self.providers
            .iter()
            .rev()
            .filter(|choice| provider.is_meant_by(&choice.name))
            .find_map(|choice| choice.binary.clone())
    }
}

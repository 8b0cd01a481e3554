//! What the user asked for, apart from how they said it.

use std::path::PathBuf;

use facts::address::Address;
use facts::event::Thresholds;
use facts::fault_rule::Rule;
use os::stored_path;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Settings {
    /// Empty means all.
    pub providers: Vec<Choice>,
    pub quiet: bool,
    pub thresholds: Thresholds,
    pub faults: Vec<Rule>,
    pub allow_lost_state: bool,
    pub record: bool,
    pub schema_cache: bool,
    pub replay: Option<ReplaySettings>,
    pub seed: Option<u64>,
    /// Present if the provider's own requests are to be intercepted.
    pub api: Option<ApiSettings>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ApiSettings {
    /// Host names, with or without a port, and the addresses to use for them.
    pub connect_to: Vec<(String, String)>,
    /// Patterns of the hosts that are not to be intercepted.
    pub tunnelled: Vec<String>,
}

/// The recording that answers in place of the providers.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReplaySettings {
    pub run: String,
    #[serde(with = "stored_path")]
    pub folder: PathBuf,
    /// The recorded command that is being replayed.
    pub command: u32,
    pub timing: bool,
}

/// A provider to trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    /// An address, or its last parts.
    pub name: String,
    #[serde(with = "stored_path::optional")]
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

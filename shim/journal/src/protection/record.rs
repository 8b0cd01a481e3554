//! What a protection file can say. These types are a stored format: add to them, and give each new field a default.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use os::process::ProcessIdentity;
use protocol::Change;
use protocol::cli::Cli;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::ids::{CallId, LogPosition};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Record {
    Began(Box<Beginning>),
    Spawned(ProcessIdentity),
    /// What the CLI's log said of an address, or of its block.
    Noted(String, Note),
    Intent(Intent),
    Answer(Answer),
}

/// What the command started from.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Beginning {
    pub cli: Cli,
    pub directory: String,
    /// The same, as seen from where the run began. Another machine has the configuration elsewhere.
    pub relative_directory: String,
    pub workspace: String,
    /// The backend's type and arguments, without those that are named like credentials.
    pub backend: BTreeMap<String, String>,
    /// It is empty if there was no state yet.
    pub state: String,
    pub provider_versions: BTreeMap<String, String>,
    pub planning: Planning,
}

/// What it takes to ask the CLI for the command's plan again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Planning {
    Saved(Blob),
    /// Neither has an ephemeral variable.
    Afresh {
        options: Vec<String>,
        environment: BTreeMap<String, String>,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Note {
    /// As a state writes it, with its module and its alias.
    Provider(String),
    /// The key of one of OpenTofu's provider instances, in its brackets.
    ProviderKey(String),
    DependsOn(Vec<String>),
    CreatesBeforeDestroy,
    HasProvisioner,
    /// The plan replaces it, and destroys the old object last.
    OutlivesItsReplacement,
    /// The old object was set aside under this key.
    Deposed(String),
    /// The CLI is about to make the call. Several processes may note one line.
    Applies(LogPosition, Change),
    /// The CLI puts the call's result into the state that it has in memory.
    Takes(LogPosition),
    /// The CLI begins to save its state under this serial. The note has no address.
    Saves {
        at: LogPosition,
        serial: u64,
    },
    Tainted,
    /// Its create or update is over, with its provisioners.
    Ended {
        at: LogPosition,
        failed: bool,
    },
}

/// A change that the provider is about to get. Each value is MessagePack.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub call: CallId,
    /// The size of the CLI's log when the call arrived.
    pub arrived: Option<LogPosition>,
    pub provider: String,
    pub type_name: String,
    pub change: Change,
    pub prior: Option<Blob>,
    pub planned: Option<Blob>,
}

/// What the provider said of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub call: CallId,
    pub object: Option<Blob>,
    pub private: Blob,
    pub identity: Option<Blob>,
    pub has_error: bool,
    pub is_from_older_sdk: bool,
}

/// Bytes, which are written in base64.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blob(pub Vec<u8>);

impl Serialize for Blob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Blob {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(deserializer)?).map(Self).map_err(serde::de::Error::custom)
    }
}

//! What was concluded from the values of a call, and what was seen around a provider when a call failed.
//!
//! An attribute is named as in the schema, such as `rule.protocol`. No name has the key of a map.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use os::inspect::{Descriptors, OpenFiles};
use protocol::checks::{Misfit, Mismatch, PlanTokens};
use protocol::object_tokens::ObjectTokens;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::ids::CallNumber;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Check {
    pub call: CallNumber,
    /// Where a plan differs from its configuration, or a result from its plan.
    #[serde(skip_serializing_if = "is_default")]
    pub broken: Vec<Mismatch>,
    /// The provider said that it uses the older SDK, so the CLI forgives what is in `broken`.
    #[serde(skip_serializing_if = "is_default")]
    pub is_forgiven: bool,
    /// A create, an update or a refresh succeeded, and gave no object.
    #[serde(skip_serializing_if = "is_default")]
    pub is_absent: bool,
    /// The changes in a plan that only undo what the provider or its API made of a value.
    #[serde(skip_serializing_if = "is_default")]
    pub rewritten: Vec<Rewrite>,
    #[serde(skip_serializing_if = "is_default")]
    pub plan: Option<PlanTokens>,
    /// Of the provider's own configuration.
    #[serde(skip_serializing_if = "is_default")]
    pub unknown_arguments: Vec<String>,
    /// The same: those that are not null, each with a token for its value. That is empty in a run that has no key.
    #[serde(skip_serializing_if = "is_default")]
    pub set_arguments: Option<BTreeMap<String, String>>,
    /// Arguments with their sizes, the largest first.
    #[serde(skip_serializing_if = "is_default")]
    pub large: Vec<(String, u64)>,
    /// Of a state that the provider could not read.
    #[serde(skip_serializing_if = "is_default")]
    pub stored_state: Option<StoredState>,
    /// Of the server that the call's error names.
    #[serde(skip_serializing_if = "is_default")]
    pub server_source: Option<ServerSource>,
    /// Of an apply: the object before it and after it, under the home's lasting key.
    #[serde(skip_serializing_if = "is_default")]
    pub prior: Option<ObjectTokens>,
    #[serde(skip_serializing_if = "is_default")]
    pub result: Option<ObjectTokens>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Rewrite {
    pub mismatch: Mismatch,
    /// Absent if the state had it already, and no apply of this type was ever traced in this directory.
    pub seen_in: Option<Reading>,
}

/// When a provider was seen to read a value back in another form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reading {
    Refresh,
    EarlierApply,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredState {
    pub version: i64,
    pub providers_version: Option<i64>,
    pub misfit: Option<Misfit>,
}

/// What holds a server's address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ServerSource {
    Argument(String),
    ProviderArgument(String),
    Variable(String),
    /// None of those.
    Elsewhere,
}

/// The proxy that the provider's environment names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProxySetting {
    pub variable: String,
    /// Its host and port.
    pub server: String,
    pub has_credentials: bool,
}

/// The certificate authorities that the provider's environment gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TrustStore {
    pub certificates: usize,
    /// The variable that names it, if it is not the system's.
    pub variable: Option<String>,
}

/// What a provider had open just after a call failed, if that was more than after any earlier one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FilesHeld {
    pub open: OpenFiles,
    pub kinds: Descriptors,
    /// The peer to which it had the most connections, with their number.
    pub commonest_peer: Option<(SocketAddr, usize)>,
}

/// The provider's connections just after a call failed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct AtFailure {
    pub call: CallNumber,
    pub connections: Vec<super::inspection::Connection>,
    /// Since the provider started.
    pub connects: Option<os::inspect::Connects>,
}

/// How the arguments of a call that failed compare with those of another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Compared {
    pub call: CallNumber,
    pub other: CallNumber,
    /// Its arguments whose value the other has too, under any name.
    pub shared: Vec<String>,
    /// Only for two calls of one type.
    pub different: Vec<String>,
}

/// What a provider logged at the level of a warning or an error.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Warning {
    /// With no id and no value.
    pub text: String,
    /// These two are those of the call that it was serving, where its log says.
    #[serde(skip_serializing_if = "is_default")]
    pub rpc: Option<String>,
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_name: Option<String>,
}

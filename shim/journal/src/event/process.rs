//! The facts of a process: how it started, what it used, and how it ended.

use os::clock::Micros;
use os::exit::Exit;
use serde::{Deserialize, Serialize};

use super::is_default;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartFailure {
    pub cause: StartCause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartCause {
    /// The lock file and the installed package do not allow a start.
    Refused,
    NotAProgram,
    OtherPlatform,
    NoRunBit,
    NoexecMount,
    MissingLoader,
    FileBusy,
    OutputBeforeHandshake,
    SocketPathTooLong,
    OldProtocol,
    ExitedEarly,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProviderExit {
    pub exit: Exit,
    pub cpu: Option<Micros>,
    pub peak_rss_bytes: Option<u64>,
    /// Set if the shim killed it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub killed_because: Option<KillReason>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KillReason {
    TerraformGone,
    StartFailed,
}

/// The times are totals since the provider started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub cpu: Micros,
    pub rss: u64,
    /// The part of `rss` that other processes of the same program share.
    pub shared: u64,
    /// How long its control group was held back.
    #[serde(skip_serializing_if = "is_default")]
    pub throttled: Option<Micros>,
}

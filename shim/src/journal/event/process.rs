//! The facts of a process: how it started, what it used, and how it ended.

use std::fmt;
use std::os::unix::process::ExitStatusExt as _;

use serde::{Deserialize, Serialize};

use super::is_default;
use crate::base::clock::Micros;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StartFailure {
    pub cause: StartCause,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

impl Exit {
    pub fn code(code: i32) -> Self {
        Self { code: Some(code), signal: None }
    }

    pub fn signal(signal: nix::sys::signal::Signal) -> Self {
        Self { code: None, signal: Some(signal as i32) }
    }

    pub fn is_success(self) -> bool {
        self.code == Some(0)
    }

    /// The status as a shell reports it.
    pub fn shell_code(self) -> Option<i32> {
        self.code.or(self.signal.map(|signal| signal.saturating_add(128)))
    }

    pub fn signal_name(self) -> Option<String> {
        let named = |number| nix::sys::signal::Signal::try_from(number).map(|signal| signal.as_str().to_owned());
        self.signal.map(|number| named(number).unwrap_or_else(|_| format!("signal {number}")))
    }
}

impl From<std::process::ExitStatus> for Exit {
    fn from(status: std::process::ExitStatus) -> Self {
        Self { code: status.code(), signal: status.signal() }
    }
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.code, self.signal_name()) {
            (Some(code), _) => write!(f, "exit code {code}"),
            (None, Some(signal)) => f.write_str(&signal),
            (None, None) => f.write_str("an unknown status"),
        }
    }
}

/// What the provider's control group allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Limits {
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    pub machine_memory: Option<u64>,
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

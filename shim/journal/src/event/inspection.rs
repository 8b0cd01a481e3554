//! What a look inside a provider showed. One is taken only while a call is slow, or on request.

use os::clock::Micros;
use os::go_program::Frame;
use os::inspect::{Child, Connects, OpenFiles, Socket};
use serde::{Deserialize, Serialize};

use super::is_default;

/// A part that the system does not tell is absent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspection {
    /// Its children's too. Under `--api`, those that tfshim holds for it.
    #[serde(skip_serializing_if = "is_default")]
    pub connections: Option<Vec<Connection>>,
    /// Since the provider started.
    #[serde(skip_serializing_if = "is_default")]
    pub connects: Option<Connects>,
    #[serde(skip_serializing_if = "is_default")]
    pub children: Vec<Child>,
    /// Of the CLI only: processes that are no longer under it, and hold a pipe open from which it reads.
    #[serde(skip_serializing_if = "is_default")]
    pub left_behind: Vec<Child>,
    #[serde(skip_serializing_if = "is_default")]
    pub open_files: Option<OpenFiles>,
    /// How long its threads have together been ready to run, and waiting for a core.
    #[serde(skip_serializing_if = "is_default")]
    pub runnable: Option<Micros>,
    pub goroutines: GoroutineReading,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connection {
    pub socket: Socket,
    /// The provider's environment names the peer as its proxy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub is_to_proxy: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GoroutineReading {
    /// The same as in the inspection before.
    #[default]
    Unchanged,
    Read(Vec<Goroutines>),
    /// With the reason.
    Unreadable(String),
}

/// Goroutines that wait, and have the same stack.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Goroutines {
    pub count: usize,
    /// Of the calls that they are serving, by its name in protocol 6.
    #[serde(skip_serializing_if = "is_default")]
    pub rpc: Option<String>,
    /// Innermost first. Of a row of frames in libraries, only the first and the last are kept.
    pub frames: Vec<Frame>,
}

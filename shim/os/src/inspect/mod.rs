//! What a running process holds and waits for, as the kernel tells it. Journals store these types.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod tcp_info;
#[cfg(not(target_os = "linux"))]
mod unsupported;

use std::net::SocketAddr;

#[cfg(target_os = "linux")]
pub use linux::*;
use serde::{Deserialize, Serialize};
#[cfg(not(target_os = "linux"))]
pub use unsupported::*;

use crate::clock::Micros;

/// A TCP socket.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Socket {
    /// It tells one socket from another to the same peer.
    pub inode: u64,
    pub peer: SocketAddr,
    pub state: SocketState,
    /// Written, and not yet acknowledged by the peer.
    pub unsent_bytes: u64,
    /// Arrived, and not yet read.
    pub unread_bytes: u64,
    pub flow: Option<Flow>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SocketState {
    /// The peer has not answered the first packet.
    Connecting,
    Open,
    ClosedByPeer,
    Closing,
}

/// What has passed over an open socket.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Flow {
    pub sent_bytes: u64,
    pub received_bytes: u64,
    /// Since the last byte of that direction, or else since the socket opened.
    pub since_sent: Micros,
    pub since_received: Micros,
}

/// Attempts to connect, by all the processes that share the network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Connects {
    pub begun: u64,
    pub failed: u64,
}

impl Connects {
    pub fn since(self, before: Self) -> Self {
        Self { begun: self.begun.saturating_sub(before.begun), failed: self.failed.saturating_sub(before.failed) }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Child {
    pub pid: u32,
    pub parent: u32,
    /// Its arguments may be secrets, and are never read.
    pub program: String,
    pub age: Micros,
    pub cpu: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenFiles {
    pub count: u64,
    pub limit: Option<u64>,
}

/// How many of a process's open files are of each kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Descriptors {
    pub sockets: usize,
    pub pipes: usize,
    pub files: usize,
    pub others: usize,
}

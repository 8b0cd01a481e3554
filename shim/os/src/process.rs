//! Looking at running processes.

use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike as _;
use serde::{Deserialize, Serialize};

use crate::clock::Micros;
use crate::platform;
use crate::signal::{self, Signal};

/// One process, told apart from any other that has had its id. Journals store this type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProcessIdentity {
    pub pid: u32,
    start: String,
}

impl ProcessIdentity {
    pub fn of(pid: u32) -> Self {
        Self { pid, start: platform::process_start(pid).unwrap_or_default() }
    }

    pub fn is_running(&self) -> bool {
        platform::process_start(self.pid).is_some_and(|start| start == self.start)
    }

    pub fn signal(&self, signal: Signal) {
        if self.is_running() {
            signal::send(self.pid, signal);
        }
    }
}

pub fn parent_id() -> u32 {
    std::os::unix::process::parent_id()
}

/// What the children that this process has waited for used in their lives.
pub struct ChildrenUsage {
    pub cpu: Micros,
    pub peak_rss_bytes: u64,
}

pub fn children_usage() -> Option<ChildrenUsage> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN).ok()?;
    let cpu = usage.user_time() + usage.system_time();
    Some(ChildrenUsage {
        cpu: cpu.num_microseconds().unsigned_abs(),
        peak_rss_bytes: usage.max_rss().unsigned_abs() * platform::MAX_RSS_UNIT,
    })
}

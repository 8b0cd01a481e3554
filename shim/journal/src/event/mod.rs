//! What a journal can say. These types are a stored format: add to them, and give each new field a default.

mod api;
mod call;
mod check;
mod inspection;
mod log;
mod process;

use std::collections::BTreeMap;

pub use api::*;
pub use call::*;
pub use check::*;
pub use inspection::*;
pub use log::*;
use os::cgroup::Limits;
use os::clock::{Micros, SECOND, Timestamp};
use os::exit::Exit;
use os::process::ProcessIdentity;
pub use process::*;
use protocol::Subject;
use protocol::dial_failure::DialFailure;
use serde::{Deserialize, Serialize};

use crate::ids::{BlockNumber, CallNumber, CommandNumber, LogPosition, RequestNumber, RuleIndex, RunId, TraceId};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    RunStarted(Box<RunStart>),
    CommandStarted(Box<CommandStart>),
    /// Why a command, or one of its providers, goes untraced.
    Untraced {
        reason: String,
    },
    /// What a replay of this command will lack.
    NotKept {
        reason: String,
    },
    /// The command, or the run's script, was sent SIGINT or SIGTERM.
    Interrupted,
    /// tfshim has begun to end the command, or has refused to start it.
    TimeIsUp(TimeLimit),
    /// The shim answered the CLI's `Stop` itself, so that open calls could finish.
    StopHeld,
    StopPassedOn,
    /// The command is about to create this address, for which an earlier run may have left an object outside the state.
    CreatedEarlier {
        address: String,
        by: RunId,
    },
    /// `--protect` keeps the results of this command.
    Protected,
    /// Why it does not keep them, or not all.
    Unprotected {
        reason: String,
    },
    /// The command ended while the CLI that it had started was still running.
    LeftRunning,
    /// Why this launch ran without one of the checks that the CLI would have made.
    Unchecked {
        reason: String,
    },
    /// What this launch did about its provider's entry, which an `init` had dropped.
    LockFileMended {
        outcome: String,
    },
    Progress(Box<ProgressLine>),
    /// The CLI has just printed that this work on the resource with this address is not done yet.
    StillGoing(String, Work),
    /// A line of the CLI's log, with where it begins.
    Logged(LogPosition, LogLine),
    /// Every line of the CLI's log before this position has been read.
    LogRead(LogPosition),
    /// Gives a block the number by which `Ordered` names it.
    Block(BlockNumber, String),
    /// The CLI's graph puts this block before or after each of the others.
    Ordered(BlockNumber, Vec<BlockNumber>),
    /// The command has begun or ceased to wait for the user's answer.
    Prompt {
        waiting: bool,
    },
    LaunchStarted(Box<LaunchStart>),
    Limits(Limits),
    Sample(Sample),
    Inspected(Box<Inspection>),
    /// How many processes of its control group the kernel killed for memory while the provider ran.
    OomKills {
        count: Option<u64>,
    },
    Spawned {
        pid: u32,
    },
    Handshake {
        protocol: u32,
        tls: bool,
    },
    /// The shim gave the handshake itself, from the schema cache or a recording. `saved` is what a start once took.
    StoodIn {
        protocol: u32,
        tls: bool,
        saved: Option<Micros>,
    },
    /// The cache answered this call, for which the provider once took `saved`.
    Cached {
        call: CallNumber,
        saved: Micros,
    },
    /// The schema was given with this many unused types emptied.
    SchemaTrimmed {
        types: usize,
    },
    /// It is not certain which types are unused.
    SchemaKeptWhole {
        reason: String,
    },
    /// The provider gave another schema, or none, when it saw no file and no network. So the cache does not answer.
    SchemaFromOutside,
    StartFailed(StartFailure),
    ConnectionFailed {
        with: Party,
        reason: String,
    },
    CallStarted {
        call: CallNumber,
        method: String,
        /// The size of the CLI's log when the call arrived.
        #[serde(default, skip_serializing_if = "is_default")]
        log: Option<LogPosition>,
    },
    /// What the request has revealed so far. A later one replaces an earlier one.
    CallDescribed {
        call: CallNumber,
        subject: Subject,
    },
    CallEnded(Box<CallEnd>),
    Checked(Box<Check>),
    /// The values of this many calls were not checked, for their size.
    ChecksSkipped(u64),
    AtFailure(Box<AtFailure>),
    Compared(Box<Compared>),
    ProxySet(ProxySetting),
    Trusts(TrustStore),
    FilesHeld(Box<FilesHeld>),
    ApiStarted(Box<ApiStart>),
    ApiEnded(Box<ApiEnd>),
    ApiBodyRead(Box<ApiBody>),
    /// Kept only once a call has failed or is slow, with the time at which it was logged.
    Warned(Box<Warning>),
    /// The provider logged that it could not connect.
    DialFailed(DialFailure),
    /// The provider logged that it waits for one of these states.
    WaitsForState(Vec<String>),
    /// The provider logged that it wants a lock that is taken, or that it has now got it. The lock's name is a value.
    LockWait {
        lock: u32,
        is_over: bool,
    },
    /// The provider logged that it was done with the call that this group of requests was for.
    ApiServed {
        group: String,
        /// Whether it answered with an error, if its log says.
        #[serde(default, skip_serializing_if = "is_default")]
        with_errors: Option<bool>,
    },
    /// The provider refused the certificate with which the proxy stood in for this host.
    InterceptionRejected {
        host: String,
        reason: String,
    },
    /// The CLI's log did not show the moves that were expected, so answers no longer take turns.
    TurnsStopped,
    FaultInjected {
        rule: RuleIndex,
        into: Exchange,
    },
    Crash {
        text: String,
    },
    ProviderExited(ProviderExit),
    /// Events that could not be kept.
    Lost {
        events: u64,
        reason: String,
    },
    /// The last event of every journal. `exit` is that of the run's or the command's process, where it is known.
    Ended {
        exit: Option<Exit>,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunStart {
    pub tfshim_version: String,
    pub platform: String,
    pub trace_id: TraceId,
    /// The span of an incoming `TRACEPARENT`.
    pub parent_span_id: Option<String>,
    /// The command with every value that could be a secret left out.
    pub command: String,
    /// Whether that command is Terraform or OpenTofu itself, rather than something that may start several.
    pub direct: bool,
    pub directory: String,
    /// Under a lasting install, the Terraform process whose end is the run's.
    pub watched: Option<ProcessIdentity>,
    /// The fault rules, as typed.
    pub faults: Vec<String>,
    pub seed: Option<u64>,
    pub intercepts_api: bool,
    /// `--provider-log`, or an option that implies it.
    pub raises_provider_log: bool,
    /// These two are kept with a recording, so that its calls can be sent again by the same routes.
    #[serde(skip_serializing_if = "is_default")]
    pub connect_to: Vec<(String, String)>,
    #[serde(skip_serializing_if = "is_default")]
    pub tunnelled: Vec<String>,
    pub is_fast: bool,
    pub thresholds: Thresholds,
    pub recorded: bool,
    /// The run whose recording answered in place of the providers.
    pub replay_of: Option<RunId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeLimit {
    Deadline,
    /// The CI job was cancelled, and its runner will kill the command in a few seconds.
    Cancelled,
}

/// When a call or a start is worth a notice and a finding.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thresholds {
    pub long_call: Micros,
    pub slow_start: Micros,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self { long_call: 60 * SECOND, slow_start: 5 * SECOND }
    }
}

/// A line in which the CLI named a resource.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ProgressLine {
    pub address: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub work: Work,
    #[serde(default, skip_serializing_if = "is_default")]
    pub done: bool,
    /// A token for the resource's id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub id: Option<String>,
    /// It may have been printed long before it was read.
    #[serde(default, skip_serializing_if = "is_default")]
    pub late: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Refresh,
    Read,
    Create,
    Update,
    Delete,
}

/// Something within a launch into which a fault can be injected.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Exchange {
    Start,
    Call(CallNumber),
    ApiRequest(RequestNumber),
}

impl Exchange {
    pub fn call(self) -> Option<CallNumber> {
        if let Self::Call(call) = self { Some(call) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CommandStart {
    pub program: String,
    pub subcommand: String,
    /// The command with every value that could be a secret left out.
    pub line: String,
    pub directory: String,
    /// Earlier releases did not record it.
    pub workspace: Option<String>,
    pub parallelism: Option<u32>,
    /// Whether the backend is one that can run the operation on another machine.
    pub remote_backend: bool,
    /// False for a subcommand such as `init`.
    pub starts_providers: bool,
    /// Only in a run that may have several commands: a token for each variable that a provider may read.
    #[serde(skip_serializing_if = "is_default")]
    pub environment: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchStart {
    pub command: Option<CommandNumber>,
    pub provider: String,
    pub version: Option<String>,
    pub binary: Option<String>,
    pub binary_bytes: Option<u64>,
    /// The shim's process, which is the one that Terraform knows.
    pub shim_pid: u32,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

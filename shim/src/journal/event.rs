//! What a journal can say. These types are a stored format: add to them, and give each new field a default.

use std::fmt;
use std::os::unix::process::ExitStatusExt as _;

use serde::{Deserialize, Serialize};

use crate::base::clock::Micros;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Micros,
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
    LaunchStarted(Box<LaunchStart>),
    Spawned {
        pid: u32,
    },
    Handshake {
        protocol: u32,
        tls: bool,
    },
    StartFailed(StartFailure),
    ConnectionFailed {
        with: Party,
        reason: String,
    },
    CallStarted {
        call: u32,
        method: String,
    },
    /// What the request has revealed so far. A later one replaces an earlier one.
    CallDescribed {
        call: u32,
        subject: Subject,
    },
    CallEnded(Box<CallEnd>),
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
    pub trace_id: String,
    /// The span of an incoming `TRACEPARENT`.
    pub parent_span_id: Option<String>,
    /// The command with every value that could be a secret left out.
    pub command: String,
    /// Whether that command is Terraform or OpenTofu itself, rather than something that may start several.
    pub direct: bool,
    pub directory: String,
    /// Under a lasting install, the Terraform process whose end is the run's.
    pub watched: Option<Watched>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watched {
    pub pid: u32,
    pub start: String,
}

impl Watched {
    pub fn is_running(&self) -> bool {
        crate::platform::process_start(self.pid).is_some_and(|start| start == self.start)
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
    pub parallelism: Option<u32>,
    /// Whether the backend is one that can run the operation on another machine.
    pub remote_backend: bool,
    /// False for a subcommand such as `init`.
    pub starts_providers: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LaunchStart {
    pub command: Option<u32>,
    pub provider: String,
    pub version: Option<String>,
    pub binary: Option<String>,
    pub binary_bytes: Option<u64>,
    /// The shim's process, which is the one that Terraform knows.
    pub shim_pid: u32,
}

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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    /// The type of the resource, data source or action, or the name of the function.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub type_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cli_version: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallEnd {
    pub call: u32,
    /// From the call's start to the response's headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_byte: Option<Micros>,
    pub request: Traffic,
    pub response: Traffic,
    /// Absent if the stream ended in an orderly way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abort: Option<Abort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc_status: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc_message: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
    #[serde(skip_serializing_if = "is_default")]
    pub diagnostics_omitted: u32,
}

/// One direction of a stream, as its sender put it on the wire.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traffic {
    #[serde(skip_serializing_if = "is_default")]
    pub messages: u64,
    /// As its length prefix declared, even if it was cut off.
    #[serde(skip_serializing_if = "is_default")]
    pub largest_message: u64,
    /// The payload of the DATA frames.
    #[serde(skip_serializing_if = "is_default")]
    pub bytes: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub frames: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub largest_frame: u64,
    /// The payload of the HEADERS and CONTINUATION frames.
    #[serde(skip_serializing_if = "is_default")]
    pub header_bytes: u64,
    /// How long data waited for the receiver to make room.
    #[serde(skip_serializing_if = "is_default")]
    pub stalled: Micros,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub summary: String,
    pub detail: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

/// How a stream ended early, and who ended it. Codes are numbers so that unknown ones survive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Abort {
    Reset {
        code: u32,
        by: Party,
    },
    /// The peer sent GOAWAY, then closed the connection with the stream open.
    GoAway {
        code: u32,
        by: Party,
    },
    /// The peer's GOAWAY said that it never took the stream, so the caller may safely send it again.
    Refused {
        code: u32,
        by: Party,
    },
    Lost {
        by: Party,
    },
}

impl Abort {
    pub const CANCEL: u32 = 8;

    pub fn by(self) -> Party {
        let (Self::Reset { by, .. } | Self::GoAway { by, .. } | Self::Refused { by, .. } | Self::Lost { by }) = self;
        by
    }

    /// The name of the frame that ended the stream, and its error code.
    pub fn frame(self) -> Option<(&'static str, u32)> {
        match self {
            Self::Reset { code, .. } => Some(("RST_STREAM", code)),
            Self::GoAway { code, .. } | Self::Refused { code, .. } => Some(("GOAWAY", code)),
            Self::Lost { .. } => None,
        }
    }
}

impl fmt::Display for Abort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.frame() {
            Some((frame, code)) => write!(f, "{frame} {} from {}", crate::protocol::codes::http2_name(code), self.by()),
            None => write!(f, "connection closed by {}", self.by()),
        }
    }
}

impl std::error::Error for Abort {}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Party {
    Terraform,
    Provider,
    /// The shim itself, because a peer broke the rules of HTTP/2.
    Shim,
}

impl Party {
    /// The name in JSON and on spans.
    pub fn key(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Provider => "provider",
            Self::Shim => "shim",
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Terraform => "Terraform",
            Self::Provider => "the provider",
            Self::Shim => "tfshim",
        })
    }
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

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

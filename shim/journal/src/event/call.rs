//! The facts of one gRPC call, and the ways in which a stream can end.

use std::fmt;

use os::clock::Micros;
use protocol::Diagnostic;
use serde::{Deserialize, Serialize};

use super::is_default;
use crate::ids::{CallNumber, LogPosition};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallEnd {
    pub call: CallNumber,
    /// From the call's start to the response's headers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub first_byte: Option<Micros>,
    /// The last part of `first_byte`, in which the response waited for its turn.
    #[serde(skip_serializing_if = "is_default")]
    pub held: Micros,
    pub request: Traffic,
    pub response: Traffic,
    /// Absent if the stream ended in an orderly way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub abort: Option<Abort>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc_status: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc_message: Option<String>,
    /// Present if the answer is tfshim's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Refused>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
    /// The values of the call that are public, and so still stand in those texts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub quoted: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub diagnostics_omitted: u32,
    /// A token for the id in the new state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result_id: Option<String>,
    /// The size of the CLI's log just before the CLI got the whole answer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<LogPosition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refused {
    /// A replay has no answer to it.
    NotRecorded,
    /// `--fast` left its type out of the schema.
    TypeEmptied,
    /// The provider had not answered when the time was up.
    CutOff,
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
    pub const REFUSED_STREAM: u32 = 7;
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
            Some((frame, code)) => write!(f, "{frame} {} from {}", protocol::codes::http2_name(code), self.by()),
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
    /// The server that the provider called.
    Api,
    /// A rule that the user asked for.
    Fault,
}

impl Party {
    /// The name in JSON and on spans.
    pub fn key(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Provider => "provider",
            Self::Shim => "shim",
            Self::Api => "api",
            Self::Fault => "fault",
        }
    }
}

impl fmt::Display for Party {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Terraform => "Terraform",
            Self::Provider => "the provider",
            Self::Shim => "tfshim",
            Self::Api => "the API",
            Self::Fault => "an injected fault",
        })
    }
}

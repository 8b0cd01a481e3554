//! How a call ended, in one word.

use protocol::{Rpc, Severity};

use crate::event::{Abort, CallEnd, Party};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Ok,
    Diagnostics,
    Status,
    Reset,
    Cancelled,
    Lost,
    Open,
}

impl Outcome {
    pub fn of(rpc: Rpc, end: &CallEnd, shutting_down: bool) -> Self {
        let outcome = match end.abort {
            Some(Abort::Reset { code: Abort::CANCEL, by: Party::Terraform }) => Self::Cancelled,
            Some(Abort::Lost { .. }) => Self::Lost,
            Some(_) => Self::Reset,
            None if end.grpc_status != Some(0) => Self::Status,
            None if end.diagnostics.iter().any(|each| each.severity == Severity::Error) => Self::Diagnostics,
            None => Self::Ok,
        };
        // go-plugin cancels its own streams, and a provider answers Shutdown by closing the connection.
        let orderly = rpc.is_go_plugins() && (shutting_down || outcome == Self::Cancelled);
        if orderly { Self::Ok } else { outcome }
    }

    pub fn key(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Diagnostics => "diagnostics",
            Self::Status => "status",
            Self::Reset => "reset",
            Self::Cancelled => "cancelled",
            Self::Lost => "lost",
            Self::Open => "open",
        }
    }
}

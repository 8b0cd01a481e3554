//! One gRPC call, and what its facts add up to.

use facts::event::{Abort, CallEnd, Diagnostic, Party, Severity, Subject, Traffic};
use facts::{codes, protocol};
use os::clock::Micros;

#[derive(Debug)]
pub struct Call {
    /// Such as `L2.7`: the seventh call of the second launch.
    pub id: String,
    pub number: u32,
    pub position: usize,
    /// Its launch's position in the run.
    pub launch: usize,
    pub method: String,
    /// The name in protocol 6, whichever protocol was spoken.
    pub rpc: String,
    pub subject: Subject,
    pub address: Option<String>,
    pub from: Micros,
    /// For an open call, the last moment at which it was known to be open.
    pub until: Micros,
    pub end: Option<Box<CallEnd>>,
    pub outcome: Outcome,
    /// Positions of the rules that struck it.
    pub faults: Vec<usize>,
    /// If the schema cache answered it, how long the provider once took to.
    pub cached: Option<Micros>,
    pub attributes: Option<Box<AttributeFacts>>,
}

/// What a recording shows of a call. It names attributes, and holds none of their values.
#[derive(Debug, Default)]
pub struct AttributeFacts {
    /// With its size in one copy.
    pub largest_attribute: Option<(String, u64)>,
    /// The attributes whose applied values differ from their plan.
    pub inconsistent: Vec<String>,
}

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
    pub fn of(method: &str, end: &CallEnd, shutting_down: bool) -> Self {
        let outcome = match end.abort {
            Some(Abort::Reset { code: Abort::CANCEL, by: Party::Terraform }) => Self::Cancelled,
            Some(Abort::Lost { .. }) => Self::Lost,
            Some(_) => Self::Reset,
            None if end.grpc_status != Some(0) => Self::Status,
            None if end.diagnostics.iter().any(|each| each.severity == Severity::Error) => Self::Diagnostics,
            None => Self::Ok,
        };
        // go-plugin cancels its own streams, and a provider answers Shutdown by closing the connection.
        let orderly = protocol::is_go_plugins(method) && (shutting_down || outcome == Self::Cancelled);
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

impl Call {
    pub fn duration(&self) -> Micros {
        self.until.saturating_sub(self.from)
    }

    pub fn interval(&self) -> (Micros, Micros) {
        (self.from, self.until)
    }

    pub fn is_go_plugins(&self) -> bool {
        protocol::is_go_plugins(&self.method)
    }

    pub fn is_shown(&self) -> bool {
        !self.is_go_plugins() || self.failed()
    }

    pub fn failed(&self) -> bool {
        // Terraform asks older providers for things that they may lack, and expects this answer.
        let optional =
            self.is_go_plugins() || (protocol::describes_provider(&self.rpc) && self.rpc != "GetProviderSchema");
        let expected = optional && self.grpc_status() == Some(codes::UNIMPLEMENTED);
        !matches!(self.outcome, Outcome::Ok | Outcome::Open) && !expected
    }

    pub fn may_be_tolerated(&self) -> bool {
        self.outcome == Outcome::Diagnostics && matches!(&*self.rpc, "CallFunction" | "ReadDataSource")
    }

    pub fn grpc_status(&self) -> Option<u32> {
        self.end.as_ref()?.grpc_status
    }

    /// How it was cut short, unless that was part of an orderly shutdown.
    pub fn abort(&self) -> Option<Abort> {
        self.end.as_ref()?.abort.filter(|_| self.outcome != Outcome::Ok)
    }

    pub fn diagnostics(&self) -> &[Diagnostic] {
        self.end.as_ref().map_or(&[], |end| &end.diagnostics)
    }

    pub fn errors(&self) -> impl Iterator<Item = &Diagnostic> {
        self.diagnostics().iter().filter(|diagnostic| diagnostic.severity == Severity::Error)
    }

    pub fn request(&self) -> Option<Traffic> {
        self.end.as_ref().map(|end| end.request)
    }

    pub fn response(&self) -> Option<Traffic> {
        self.end.as_ref().map(|end| end.response)
    }

    /// Its address where that is known, otherwise its type.
    pub fn target(&self) -> Option<&str> {
        self.address.as_deref().or(self.subject.type_name.as_deref())
    }

    /// Such as `ApplyResourceChange of local_file.a`.
    pub fn title(&self) -> String {
        self.target().map_or_else(|| self.rpc.clone(), |target| format!("{} of {target}", self.rpc))
    }

    /// What went wrong, in a line.
    pub fn failure(&self) -> Option<String> {
        let end = self.end.as_ref().filter(|_| self.failed())?;
        Some(match (end.abort, end.grpc_status, &end.grpc_message) {
            (Some(abort), ..) => abort.to_string(),
            (None, None, _) => "the response ended with no gRPC status".to_owned(),
            (None, Some(0), _) => self.errors().next()?.summary.clone(),
            (None, Some(status), None) => codes::grpc_name(status).into_owned(),
            (None, Some(status), Some(message)) => format!("{}: {message}", codes::grpc_name(status)),
        })
    }
}

//! One gRPC call, and what its facts add up to.

use std::sync::{Arc, LazyLock};

use journal::Outcome;
use journal::event::{Abort, AtFailure, CallEnd, Check, Refused, Traffic};
use journal::ids::{CallId, LogPosition, RuleIndex};
use os::clock::{Micros, Timestamp};
use protocol::{Diagnostic, Rpc, Severity, Subject, codes};

use super::index::{CallIndex, LaunchIndex, PhaseIndex, RequestIndex, VisitIndex};
use super::stats::{Interval, Spread, group_by};

#[derive(Debug)]
pub struct Call {
    pub id: CallId,
    pub index: CallIndex,
    pub launch: LaunchIndex,
    /// Its HTTP/2 path.
    pub method: String,
    pub rpc: Rpc,
    pub subject: Subject,
    pub address: Option<String>,
    /// The address of its block, which may be known where its instance is not.
    pub resource: Option<String>,
    /// If it is open or has failed, and has no address: those that it may have, in order. Many calls can share one list.
    pub possible_addresses: Arc<[String]>,
    pub phase: Option<PhaseIndex>,
    pub visit: Option<VisitIndex>,
    /// The size of the CLI's log when it arrived.
    pub log: Option<LogPosition>,
    /// Those that are certain to be its own.
    pub requests: Vec<RequestIndex>,
    /// If it failed and has none of its own: the last few of its time that could be its own or another call's.
    pub shared_requests: Vec<RequestIndex>,
    pub from: Timestamp,
    /// For an open call, the last moment at which it was known to be open.
    pub until: Timestamp,
    pub end: Option<Box<CallEnd>>,
    pub outcome: Outcome,
    /// The rules that were injected into it.
    pub faults: Vec<RuleIndex>,
    /// If the schema cache answered it, how long the provider once took to.
    pub cached: Option<Micros>,
    pub check: Option<Box<Check>>,
    /// These two are only for the first failures of a launch.
    pub at_failure: Option<Box<(Timestamp, AtFailure)>>,
    pub comparisons: Vec<Likeness>,
}

/// How a failed call's arguments compare with another call's, by the names of its own.
#[derive(Debug)]
pub struct Likeness {
    pub other: CallIndex,
    pub shared: Vec<String>,
    pub different: Vec<String>,
}

impl Call {
    pub fn duration(&self) -> Micros {
        self.until - self.from
    }

    pub fn interval(&self) -> Interval {
        (self.from, self.until)
    }

    /// When its answer had come, and was waiting for its turn.
    pub fn held(&self) -> Option<Interval> {
        let end = self.end.as_ref().filter(|end| end.held > 0)?;
        let let_go = self.from + end.first_byte?;
        Some((let_go - end.held, let_go))
    }

    /// The name in protocol 6, whichever protocol was spoken.
    pub fn rpc_name(&self) -> &str {
        self.rpc.name().unwrap_or_else(|| protocol::rpc::last_part(&self.method))
    }

    pub fn type_name(&self) -> Option<&str> {
        self.subject.type_name.as_deref()
    }

    /// What was concluded from its values, which for most calls is nothing.
    pub fn checked(&self) -> &Check {
        static NOTHING: LazyLock<Check> = LazyLock::new(Check::default);
        self.check.as_deref().unwrap_or(&NOTHING)
    }

    pub fn was_open_at(&self, at: Timestamp) -> bool {
        (self.from..=self.until).contains(&at)
    }

    pub fn is_shown(&self) -> bool {
        !self.rpc.is_go_plugins() || self.failed()
    }

    pub fn failed(&self) -> bool {
        if matches!(self.outcome, Outcome::Ok | Outcome::Open) {
            return false;
        }
        // Terraform asks older providers for things that they may lack, and expects this answer.
        let is_optional =
            self.rpc.is_go_plugins() || (self.rpc.describes_provider() && self.rpc != Rpc::GetProviderSchema);
        !(is_optional && self.grpc_status() == Some(codes::UNIMPLEMENTED))
    }

    /// Its error is then tfshim's own.
    pub fn was_answered_at_deadline(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.refused == Some(Refused::CutOff))
    }

    pub fn is_open_or_failed(&self) -> bool {
        self.outcome == Outcome::Open || self.failed()
    }

    pub fn may_be_tolerated(&self) -> bool {
        self.outcome == Outcome::Diagnostics && matches!(self.rpc, Rpc::CallFunction | Rpc::ReadDataSource)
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

    pub fn larger_body_bytes(&self) -> Option<u64> {
        Some(self.request()?.bytes.max(self.response()?.bytes))
    }

    /// The most that is known of its address, its block and its type.
    pub fn target(&self) -> Option<&str> {
        self.address.as_deref().or(self.resource.as_deref()).or(self.type_name())
    }

    /// Such as `ApplyResourceChange of local_file.a`.
    pub fn title(&self) -> String {
        match self.target() {
            Some(target) => format!("{} of {target}", self.rpc_name()),
            None => self.rpc_name().to_owned(),
        }
    }

    /// What went wrong, in a line.
    pub fn failure(&self) -> Option<String> {
        if !self.failed() {
            return None;
        }
        let end = self.end.as_ref()?;
        if let Some(abort) = end.abort {
            return Some(abort.to_string());
        }
        Some(match (end.grpc_status, &end.grpc_message) {
            (None, _) => "the response ended with no gRPC status".to_owned(),
            (Some(0), _) => self.errors().next()?.summary.clone(),
            (Some(status), None) => codes::grpc_name(status).into_owned(),
            (Some(status), Some(message)) => format!("{}: {message}", codes::grpc_name(status)),
        })
    }
}

/// The groups that took the most time come first.
pub fn spreads<'a, K: Ord>(calls: impl IntoIterator<Item = &'a Call>, key: impl Fn(&'a Call) -> K) -> Vec<(K, Spread)> {
    let mut spreads = Vec::new();
    for (key, calls) in group_by(calls, |call| key(call)) {
        spreads.push((key, Spread::of(calls.into_iter().map(Call::duration))));
    }
    spreads.sort_by_key(|(_, spread)| std::cmp::Reverse(spread.total));
    spreads
}

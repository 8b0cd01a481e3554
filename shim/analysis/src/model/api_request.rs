//! One request from a provider to its API.

use journal::event::{Abort, ApiEnd, ApiStart, Page, Party, Unreached};
use journal::ids::{RequestId, RuleIndex};
use os::clock::{Micros, Timestamp};

use super::Call;
use super::index::{CallIndex, LaunchIndex, RequestIndex};
use super::stats::Interval;

#[derive(Debug)]
pub struct ApiRequest {
    pub id: RequestId,
    pub index: RequestIndex,
    pub launch: LaunchIndex,
    /// Only where it is certain.
    pub call: Option<CallIndex>,
    pub start: ApiStart,
    pub end: Option<ApiEnd>,
    pub from: Timestamp,
    pub until: Timestamp,
    /// A line of the log about a request that the proxy saw too.
    pub duplicate: bool,
    /// The rules that were injected into it.
    pub faults: Vec<RuleIndex>,
}

impl ApiRequest {
    pub fn interval(&self) -> Interval {
        (self.from, self.until)
    }

    /// A request that is placed under no call could be that of any which was open.
    pub fn may_belong_to(&self, call: &Call) -> bool {
        match self.call {
            Some(owner) => owner == call.index,
            None => self.launch == call.launch && call.was_open_at(self.from),
        }
    }

    pub fn duration(&self) -> Micros {
        self.until - self.from
    }

    pub fn status(&self) -> Option<u16> {
        self.end.as_ref()?.status
    }

    pub fn abort(&self) -> Option<Abort> {
        self.end.as_ref()?.abort
    }

    /// Under `--api`, where our attempt to connect for the provider ended.
    pub fn unreached(&self) -> Option<Unreached> {
        self.end.as_ref().filter(|_| self.start.is_attempt_to_connect)?.unreached
    }

    pub fn request_bytes(&self) -> Option<u64> {
        match self.end.as_ref().and_then(|end| end.sent) {
            Some(sent) => Some(sent.bytes),
            None => self.start.declared_bytes,
        }
    }

    /// How long the provider said that it would wait before trying again.
    pub fn announced_pause(&self) -> Option<Micros> {
        self.end.as_ref()?.pause
    }

    pub fn response_bytes(&self) -> Option<u64> {
        Some(self.end.as_ref()?.received?.bytes)
    }

    pub fn error_code(&self) -> Option<&str> {
        self.end.as_ref()?.error_code.as_deref()
    }

    /// How many seconds the server's clock was ahead of this machine's, if that was far off.
    pub fn clock_ahead(&self) -> Option<i64> {
        self.end.as_ref()?.clock_ahead
    }

    pub fn page(&self) -> Option<Page> {
        self.end.as_ref()?.page
    }

    pub fn is_a_read(&self) -> bool {
        let operation = self.start.operation.as_deref().and_then(|name| name.rsplit('/').next()).unwrap_or_default();
        ["GET", "HEAD"].contains(&self.start.method.as_str())
            || ["Get", "Describe", "List", "Head"].iter().any(|verb| operation.starts_with(verb))
    }

    pub fn states(&self) -> &[String] {
        self.end.as_ref().map_or(&[], |end| &end.states)
    }

    /// Whether it got any answer but a good one, or was cut off. A provider expects some of these.
    pub fn is_error(&self) -> bool {
        self.status() >= Some(400) || self.failure().is_some()
    }

    pub fn is_unanswered(&self) -> bool {
        let needs_answer = self.start.tunnelled.is_none() && !(self.start.is_attempt_to_connect && self.end.is_some());
        needs_answer && self.status().is_none() && self.failure().is_none()
    }

    /// Its host, with the port if that is not the usual one.
    pub fn server(&self) -> String {
        match self.start.port {
            None | Some(443) => self.start.host.clone(),
            Some(port) => format!("{}:{port}", self.start.host),
        }
    }

    pub fn is_throttled(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.status == Some(429) || end.names_throttling)
    }

    /// Whether the other side cut it short. A provider may drop a response that it has no use for, and Go sends a
    /// request again that a GOAWAY refused.
    pub fn was_cut_off(&self) -> bool {
        match self.abort() {
            None | Some(Abort::Refused { code: 0, .. }) => false,
            Some(abort) => abort.by() != Party::Provider,
        }
    }

    /// Most statuses from 400 are answers that a provider expects, such as the 404 after a delete.
    pub fn failure(&self) -> Option<String> {
        let end = self.end.as_ref()?;
        if let Some(error) = &end.error {
            return Some(error.clone());
        }
        if self.was_cut_off() {
            return Some(end.abort?.to_string());
        }
        let status = end.status?;
        let is_failure = status >= 500 || status == 413 || self.is_throttled();
        is_failure.then(|| self.answer(status))
    }

    fn answer(&self, status: u16) -> String {
        match self.error_code() {
            Some(code) => format!("HTTP {status} {code}"),
            None => format!("HTTP {status}"),
        }
    }

    /// Such as `SSM/GetParameter` or `POST api.example.com`.
    pub fn name(&self) -> String {
        self.start.operation.clone().unwrap_or_else(|| format!("{} {}", self.start.method, self.start.host))
    }

    /// How it ended, in a few words.
    pub fn result(&self) -> String {
        if let Some(failure) = self.failure() {
            return failure;
        }
        match self.status() {
            Some(status) => self.answer(status),
            None if self.start.is_attempt_to_connect && self.end.is_some() => "connected".to_owned(),
            None if self.start.is_attempt_to_connect => "still connecting".to_owned(),
            None if self.start.tunnelled.is_some() => "tunnelled".to_owned(),
            None => "no answer".to_owned(),
        }
    }
}

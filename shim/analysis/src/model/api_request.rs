//! One request from a provider to its API.

use facts::event::{Abort, ApiEnd, ApiStart, Party};
use os::clock::Micros;

use super::stats::Interval;

#[derive(Debug)]
pub struct ApiRequest {
    /// Such as `L2.A7`. One that is known from the provider's log has `G` for `A`.
    pub id: String,
    pub position: usize,
    pub launch: usize,
    /// Only where it is certain.
    pub call: Option<usize>,
    pub start: ApiStart,
    pub end: Option<ApiEnd>,
    pub from: Micros,
    pub until: Micros,
    /// A line of the log about a request that the proxy saw too.
    pub duplicate: bool,
    /// Positions of the rules that struck it.
    pub faults: Vec<usize>,
}

impl ApiRequest {
    pub fn interval(&self) -> Interval {
        (self.from, self.until)
    }

    pub fn duration(&self) -> Micros {
        self.until.saturating_sub(self.from)
    }

    pub fn status(&self) -> Option<u16> {
        self.end.as_ref()?.status
    }

    pub fn abort(&self) -> Option<Abort> {
        self.end.as_ref()?.abort
    }

    pub fn request_bytes(&self) -> Option<u64> {
        self.end.as_ref().and_then(|end| end.sent).map(|sent| sent.bytes).or(self.start.declared_bytes)
    }

    pub fn response_bytes(&self) -> Option<u64> {
        Some(self.end.as_ref()?.received?.bytes)
    }

    pub fn is_throttled(&self) -> bool {
        self.end.as_ref().is_some_and(|end| end.status == Some(429) || end.names_throttling)
    }

    /// Whether the other side cut it short. A provider may drop a response that it has no use for, and Go sends a
    /// request again that a GOAWAY refused.
    pub fn was_cut_off(&self) -> bool {
        self.abort()
            .is_some_and(|abort| abort.by() != Party::Provider && !matches!(abort, Abort::Refused { code: 0, .. }))
    }

    /// Most statuses from 400 are answers that a provider expects, such as the 404 after a delete.
    pub fn failure(&self) -> Option<String> {
        let end = self.end.as_ref()?;
        let status = end.status.filter(|&status| status >= 500 || status == 413 || self.is_throttled());
        let cut_off = end.abort.filter(|_| self.was_cut_off());
        end.error.clone().or(cut_off.map(|abort| abort.to_string())).or(status.map(|status| format!("HTTP {status}")))
    }

    /// Such as `SSM/GetParameter` or `POST api.example.com`.
    pub fn name(&self) -> String {
        self.start.operation.clone().unwrap_or_else(|| format!("{} {}", self.start.method, self.start.host))
    }

    /// How it ended, in a few words.
    pub fn result(&self) -> String {
        let status = self.status().map(|status| format!("HTTP {status}"));
        let otherwise = if self.start.tunnelled.is_some() { "tunnelled" } else { "no answer" };
        self.failure().or(status).unwrap_or_else(|| otherwise.to_owned())
    }
}

//! The facts of one request from a provider to its API. None holds a body, a header's value or a query.

use os::clock::{Micros, Timestamp};
use protocol::api_answer;
pub use protocol::api_answer::{KubernetesObject, Page};
use protocol::dial_failure::DialReason;
use serde::{Deserialize, Serialize};

use super::{Abort, Traffic, is_default};
use crate::ids::{ApiSource, CallNumber, RequestNumber};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiStart {
    /// Each source counts its own.
    pub request: RequestNumber,
    pub source: ApiSource,
    pub method: String,
    /// Absent where a log does not say.
    #[serde(skip_serializing_if = "is_default")]
    pub has_tls: Option<bool>,
    pub host: String,
    #[serde(skip_serializing_if = "is_default")]
    pub port: Option<u16>,
    /// From the proxy only: a path can hold an id.
    #[serde(skip_serializing_if = "is_default")]
    pub path: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub protocol: Option<String>,
    /// For the first request of a connection.
    #[serde(skip_serializing_if = "is_default")]
    pub connect: Option<Micros>,
    #[serde(skip_serializing_if = "is_default")]
    pub tls: Option<Micros>,
    /// Why this is a whole connection that was passed through unread.
    #[serde(skip_serializing_if = "is_default")]
    pub tunnelled: Option<String>,
    /// No request at all, but an attempt to connect that was slow or failed.
    #[serde(skip_serializing_if = "is_default")]
    pub is_attempt_to_connect: bool,
    /// Such as `SSM/GetParameter`.
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: Option<u32>,
    /// What the provider's log says of the call that it was serving.
    #[serde(skip_serializing_if = "is_default")]
    pub serving: Option<Serving>,
    #[serde(skip_serializing_if = "is_default")]
    pub declared_bytes: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Serving {
    /// The same for all the requests of one call.
    pub group: String,
    pub rpc: String,
    #[serde(rename = "type", skip_serializing_if = "is_default")]
    pub type_name: Option<String>,
    /// Known if no other call of its RPC was on its way when the provider logged this one.
    #[serde(skip_serializing_if = "is_default")]
    pub call: Option<CallNumber>,
    /// When the provider logged that it had received the call.
    #[serde(skip_serializing_if = "is_default")]
    pub received_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiEnd {
    pub request: RequestNumber,
    pub source: ApiSource,
    #[serde(skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "is_default")]
    pub first_byte: Option<Micros>,
    #[serde(skip_serializing_if = "is_default")]
    pub sent: Option<Traffic>,
    #[serde(skip_serializing_if = "is_default")]
    pub received: Option<Traffic>,
    #[serde(skip_serializing_if = "is_default")]
    pub abort: Option<Abort>,
    /// Why the server could not be reached.
    #[serde(skip_serializing_if = "is_default")]
    pub error: Option<String>,
    /// The same, where it is one of the usual reasons.
    #[serde(skip_serializing_if = "is_default")]
    pub unreached: Option<Unreached>,
    /// How long the provider said that it would wait before trying again.
    #[serde(skip_serializing_if = "is_default")]
    pub pause: Option<Micros>,
    /// The answer named a rate limit, whatever its status.
    #[serde(skip_serializing_if = "is_default")]
    pub names_throttling: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub error_code: Option<String>,
    /// The states that the answer to a repeated request named.
    #[serde(skip_serializing_if = "is_default")]
    pub states: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub object: Option<KubernetesObject>,
    /// How many seconds the answer's `Date` was ahead of this machine's clock, if that was far off.
    #[serde(skip_serializing_if = "is_default")]
    pub clock_ahead: Option<i64>,
    #[serde(skip_serializing_if = "is_default")]
    pub page: Option<Page>,
    /// The log does not say which of several open requests this answers, so it is given to the newest.
    #[serde(skip_serializing_if = "is_default")]
    pub paired_by_order: bool,
}

/// Where tfshim's own attempt to connect for the provider ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unreached {
    Server(DialReason),
    /// The user's proxy could not be reached, or gave no way through.
    Proxy,
}

/// What a log says of a body, where that comes after the request's end.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ApiBody {
    pub request: RequestNumber,
    #[serde(skip_serializing_if = "is_default")]
    pub names_throttling: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub error_code: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub states: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub object: Option<KubernetesObject>,
    #[serde(skip_serializing_if = "is_default")]
    pub page: Option<Page>,
}

impl ApiEnd {
    /// `at` is when the answer arrived.
    pub fn read_header(&mut self, name: &str, value: &str, at: Timestamp) {
        match name.to_ascii_lowercase().as_str() {
            "content-length" => self.received = value.parse().ok().map(|bytes| Traffic { bytes, ..Traffic::default() }),
            "content-type" if value.starts_with("text/html") => self.page = Some(Page::Ordinary),
            "date" => self.clock_ahead = api_answer::clock_ahead(value, at),
            // These repeat an error's code.
            "x-amzn-errortype" | "x-ms-error-code" => {
                self.error_code = api_answer::plain_code(value);
                self.names_throttling = self.error_code.as_deref().is_some_and(api_answer::names_throttling);
            }
            _ => {}
        }
    }

    pub fn add(&mut self, body: ApiBody) {
        self.names_throttling |= body.names_throttling;
        self.error_code = self.error_code.take().or(body.error_code);
        self.states.extend(body.states);
        self.object = body.object.or(self.object.take());
        self.page = self.page.max(body.page);
    }
}

impl ApiBody {
    /// States are looked for only in the answer to a request that repeats an earlier one, as a poll does.
    pub fn read(request: RequestNumber, status: Option<u16>, is_repeat: bool, body: &str) -> Self {
        let mut facts = Self { request, page: api_answer::page(body), ..Self::default() };
        if status >= Some(400) {
            facts.error_code = api_answer::error_code(body);
            facts.names_throttling = status != Some(404) && api_answer::names_throttling(&text::clip(body, 1024));
        } else if is_repeat {
            facts.states = api_answer::states(body);
            facts.object = api_answer::kubernetes_object(body);
        }
        facts
    }

    pub fn is_empty(&self) -> bool {
        *self == Self { request: self.request, ..Self::default() }
    }
}

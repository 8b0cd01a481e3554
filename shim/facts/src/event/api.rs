//! The facts of one request from a provider to its API. None holds a body, a header's value or a query.

use os::clock::Micros;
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
    /// How long the provider said that it would wait before trying again.
    #[serde(skip_serializing_if = "is_default")]
    pub pause: Option<Micros>,
    /// The answer named a rate limit, whatever its status.
    #[serde(skip_serializing_if = "is_default")]
    pub names_throttling: bool,
}

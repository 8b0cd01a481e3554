//! Reading copies of what crosses the wire: gRPC framing, the provider protocol's fields, and its values.

pub mod content;
pub mod field_picker;
pub mod framing;
pub mod message;
pub mod msgpack_scan;
pub mod schema;
pub mod summary;
pub mod value;

/// The types declared in `proto/provider.proto`.
#[allow(dead_code, reason = "most messages only feed the method table")]
mod declared {
    include!(concat!(env!("OUT_DIR"), "/provider.rs"));
}

/// What a field of a request or response tells us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    TypeName,
    ChunkMeta,
    CliVersion,
    PriorState,
    PlannedState,
    NewState,
    Diagnostic,
    ActionCompleted,
    FunctionError,
    StopError,
}

/// Field numbers with their roles.
pub type Fields = &'static [(u32, Role)];

#[derive(Debug)]
pub struct Method {
    /// The name in protocol 6.
    pub name: &'static str,
    pub request: Fields,
    pub response: Fields,
}

pub const METHODS: &[Method] = include!(concat!(env!("OUT_DIR"), "/methods.rs"));

/// The methods that protocol 6 renamed.
pub const RENAMED: &[(&str, &str)] = &[
    ("GetSchema", "GetProviderSchema"),
    ("PrepareProviderConfig", "ValidateProviderConfig"),
    ("Configure", "ConfigureProvider"),
    ("ValidateResourceTypeConfig", "ValidateResourceConfig"),
    ("ValidateDataSourceConfig", "ValidateDataResourceConfig"),
    ("Stop", "StopProvider"),
];

pub const SHUTDOWN: &str = "/plugin.GRPCController/Shutdown";

impl Method {
    pub fn at(path: &str) -> Option<&'static Self> {
        let name = match path.strip_prefix("/tfplugin5.Provider/") {
            Some(old) => RENAMED.iter().find(|(name, _)| *name == old).map_or(old, |(_, new)| new),
            None => path.strip_prefix("/tfplugin6.Provider/")?,
        };
        METHODS.iter().find(|method| method.name == name)
    }
}

/// The path of a call in one protocol or the other.
pub fn path(rpc: &str, protocol: u32) -> String {
    let older = RENAMED.iter().find(|(_, new)| *new == rpc && protocol == 5).map(|(old, _)| *old);
    format!("/tfplugin{protocol}.Provider/{}", older.unwrap_or(rpc))
}

/// A call's kind: its name in protocol 6, or else the last part of its path.
pub fn rpc_name(path: &str) -> &str {
    Method::at(path).map_or_else(|| path.rsplit('/').next().unwrap_or(path), |method| method.name)
}

/// Whether the call is one of go-plugin's own.
pub fn is_go_plugins(path: &str) -> bool {
    ["/plugin.GRPC", "/grpc.health.", "/grpc.reflection."].iter().any(|prefix| path.starts_with(prefix))
}

/// Whether the call asks for a description of the provider, which does not depend on any configuration.
pub fn describes_provider(rpc: &str) -> bool {
    matches!(rpc, "GetProviderSchema" | "GetResourceIdentitySchemas" | "GetMetadata" | "GetFunctions")
}

/// Whether this build knows what the provider's call does.
pub fn is_known(rpc: &str) -> bool {
    METHODS.iter().any(|method| method.name == rpc)
}

/// Whether the provider's call can change infrastructure or stored state. One that we do not know may.
pub fn changes_things(rpc: &str) -> bool {
    const CHANGING: [&str; 6] =
        ["ApplyResourceChange", "InvokeAction", "WriteStateBytes", "DeleteState", "LockState", "UnlockState"];
    CHANGING.contains(&rpc) || !is_known(rpc)
}

/// An answer to `GetProviderSchema` that holds only this error.
pub fn schema_error(summary: &str) -> Vec<u8> {
    let error = declared::Diagnostic { severity: 1, summary: summary.to_owned(), ..Default::default() };
    prost::Message::encode_to_vec(&declared::DiagnosticsAt4 { diagnostics: vec![error] })
}

/// Whether an API's error has one of the usual codes for "too many requests". A resource may be named `rate_limiter`.
pub fn names_throttling(error: &str) -> bool {
    const CODES: [&str; 6] =
        ["Throttling", "Throttled", "RequestThrottled", "RequestLimitExceeded", "TooManyRequests", "SlowDown"];
    let mut words = error.split(|c: char| !c.is_alphanumeric() && !"_-/".contains(c));
    error.contains("Rate exceeded") || words.any(|word| CODES.contains(&word.trim_end_matches("Exception")))
}

//! Reading copies of what crosses the wire: gRPC framing, the provider protocol's fields, and its values.

pub mod content;
pub mod editable;
pub mod field_picker;
pub mod framing;
pub mod message;
pub mod msgpack_scan;
mod outcome;
pub mod rpc;
pub mod schema;
pub mod schema_file;
pub mod summary;
pub mod value;

pub use outcome::Outcome;
pub use rpc::Rpc;

/// The types declared in `proto/provider.proto`.
#[allow(dead_code, reason = "most messages only say which fields to read")]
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
    ProposedState,
    PlannedState,
    NewState,
    Diagnostic,
    ActionCompleted,
    FunctionError,
    StopError,
}

/// Field numbers with their roles.
pub type Fields = &'static [(u32, Role)];

/// An answer to `GetProviderSchema` that holds only this error.
pub fn schema_error(summary: &str) -> Vec<u8> {
    let error = declared::Diagnostic { severity: 1, summary: summary.to_owned(), ..Default::default() };
    prost::Message::encode_to_vec(&declared::DiagnosticsAt4 { diagnostics: vec![error] })
}

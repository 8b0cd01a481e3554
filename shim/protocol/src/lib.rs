//! What a message means: gRPC framing, the provider protocol's fields and values, and the words of Go and of APIs.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod address;
pub mod api_answer;
pub mod apply;
mod call_facts;
pub mod checks;
pub mod cli;
pub mod codes;
pub mod content;
pub mod dial_failure;
pub mod editable;
pub mod error_answer;
pub mod error_text;
pub mod field_picker;
pub mod framing;
pub mod go_code;
pub mod message;
pub mod msgpack_scan;
pub mod object_tokens;
pub mod rpc;
pub mod schema;
pub mod schema_file;
pub mod summary;
pub mod value;

pub use call_facts::{Change, Diagnostic, Severity, Subject};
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

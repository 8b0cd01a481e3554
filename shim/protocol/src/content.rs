//! What a message says, apart from how it was encoded, and how two such differ.

use std::collections::BTreeSet;

use text::token::fingerprint;

use super::message::{self, FieldKind, MessageField, Shapes, Side};
use super::value::{self, Leaf, Unknowns, Value};
use super::{Rpc, rpc};

const LONGEST_VALUE: usize = 60;

/// The parts that are about the resource. The others tell only which CLI is asking.
pub fn resource_parts(mut parts: Vec<MessageField>) -> Vec<MessageField> {
    parts.retain(|part| part.label != "terraform_version");
    parts.retain(|part| part.kind != FieldKind::Flag || part.label.ends_with("version"));
    parts
}

/// Equal for two requests with the same content.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RequestKey {
    rpc_name: String,
    digest: String,
}

impl RequestKey {
    pub fn of(path: &str, body: &[u8]) -> Self {
        let parts = resource_parts(message::parts(Rpc::at(path), Side::Request, body, &Shapes::default()));
        let mut content = Vec::new();
        for part in &parts {
            content.extend(part.label.as_bytes());
            content.extend(value::encode(&part.value));
        }
        let digest = fingerprint(if parts.is_empty() { body } else { &content }, 16);
        Self { rpc_name: rpc::name_at(path).to_owned(), digest }
    }
}

pub struct Difference {
    /// Such as `config.name`.
    pub path: String,
    /// Masked where they are secret.
    pub values: [String; 2],
}

pub fn differences(ours: &[MessageField], theirs: &[MessageField]) -> Vec<Difference> {
    let labels: BTreeSet<_> = ours.iter().chain(theirs).map(|part| &part.label).collect();
    let mut found = Vec::new();
    for label in labels {
        let ours: Vec<_> = ours.iter().filter(|part| part.label == *label).collect();
        let theirs: Vec<_> = theirs.iter().filter(|part| part.label == *label).collect();
        for index in 0..ours.len().max(theirs.len()) {
            found.extend(differences_in_part(ours.get(index).copied(), theirs.get(index).copied()));
        }
    }
    found
}

/// A part that one side lacks counts as null there.
fn differences_in_part(ours: Option<&MessageField>, theirs: Option<&MessageField>) -> Vec<Difference> {
    let Some(MessageField { label, shape, .. }) = ours.or(theirs) else { return Vec::new() };
    let values = [ours, theirs].map(|part| part.map_or(&Value::Nil, |part| &part.value));
    let mut found = Vec::new();
    for leaves in value::differences(values, shape, Unknowns::MatchEachOther) {
        let path = if leaves[0].path.is_empty() { label.clone() } else { format!("{label}.{}", leaves[0].path) };
        found.push(Difference { path, values: leaves.map(|leaf| show(&leaf)) });
    }
    found
}

fn show(leaf: &Leaf) -> String {
    // What is inside may be secret even if the whole is not.
    if leaf.value.is_map() || leaf.value.is_array() {
        return "(a collection)".to_owned();
    }
    leaf.show(false, LONGEST_VALUE)
}

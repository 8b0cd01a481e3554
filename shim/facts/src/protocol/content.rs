//! What a message says, apart from how it was encoded, and how two such differ.

use super::message::{Kind, Part};
use super::value::{self, Unknowns};

const LONGEST_VALUE: usize = 60;

/// The parts that are about the resource. The others tell only which CLI is asking.
pub fn resource_parts(parts: Vec<Part>) -> Vec<Part> {
    parts
        .into_iter()
        .filter(|part| {
            part.label != "terraform_version" && (part.kind != Kind::Flag || part.label.ends_with("version"))
        })
        .collect()
}

/// Equal for two requests with the same content.
pub fn key(rpc: &str, parts: &[Part], body: &[u8]) -> String {
    let encoded =
        parts.iter().flat_map(|part| [part.label.as_bytes(), &value::encode(&part.value)].concat()).collect::<Vec<_>>();
    format!("{rpc} {}", crate::token::fingerprint(if parts.is_empty() { body } else { &encoded }, 16))
}

pub struct Difference {
    /// Such as `config.name`.
    pub path: String,
    /// Masked where they are secret.
    pub values: [String; 2],
}

pub fn differences(ours: &[Part], theirs: &[Part]) -> Vec<Difference> {
    let labels: std::collections::BTreeSet<_> = ours.iter().chain(theirs).map(|part| &part.label).collect();
    let mut found = Vec::new();
    for label in labels {
        let [ours, theirs] =
            [ours, theirs].map(|parts| parts.iter().filter(|part| part.label == *label).collect::<Vec<_>>());
        for index in 0..ours.len().max(theirs.len()) {
            let pair = [ours.get(index), theirs.get(index)];
            let Some(shape) = pair[0].or(pair[1]).map(|part| &part.shape) else { continue };
            let values = pair.map(|part| part.map_or(&value::Value::Nil, |part| &part.value));
            found.extend(value::differences(values, shape, Unknowns::MatchEachOther).into_iter().map(|leaves| {
                let path =
                    if leaves[0].path.is_empty() { label.clone() } else { format!("{label}.{}", leaves[0].path) };
                // What is inside may be secret even if the whole is not.
                let show = |leaf: value::Leaf| {
                    if leaf.value.is_map() || leaf.value.is_array() {
                        "(a collection)".to_owned()
                    } else {
                        leaf.show(false, LONGEST_VALUE)
                    }
                };
                Difference { path, values: leaves.map(show) }
            }));
        }
    }
    found
}

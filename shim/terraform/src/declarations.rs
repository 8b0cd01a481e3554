//! What one configuration file says about providers and child modules, in either syntax.

use std::path::Path;

use hcl_edit::expr::{Expression, ObjectKey};
use hcl_edit::structure::Block;
use os::files;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::{FileError, parse_hcl2};

/// The blocks whose first label is a type, and which so imply a provider.
const TYPED_BLOCKS: [&str; 4] = ["resource", "data", "ephemeral", "action"];

/// An argument whose value we need.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Argument {
    #[default]
    Absent,
    Text(String),
    /// An expression, which only the CLI can work out.
    Computed,
}

/// An entry of `required_providers`.
#[derive(Clone, Debug, Default)]
pub struct Required {
    pub name: String,
    pub source: Argument,
    pub version: Argument,
}

/// A `provider` block, whose `version` is the older way to give a constraint.
#[derive(Clone, Debug)]
pub struct Configured {
    pub name: String,
    pub alias: Argument,
    pub version: Argument,
}

#[derive(Debug, Default)]
pub struct Declarations {
    pub required: Vec<Required>,
    pub configured: Vec<Configured>,
    pub module_calls: Vec<String>,
    /// The local names of the providers that resources use by their type alone.
    pub implied: Vec<String>,
}

/// How much of a file is needed.
#[derive(Clone, Copy, PartialEq)]
pub enum Depth {
    /// Files with nothing but resources, variables and outputs are not parsed.
    Constraints,
    ImpliedProvidersToo,
}

impl Declarations {
    pub fn read(path: &Path, depth: Depth) -> Result<Self, FileError> {
        let text = files::read_text(path).map_err(|source| FileError::Unreadable { path: path.to_owned(), source })?;
        let mut found = Self::default();
        if files::name(path).ends_with(".json") {
            let root: &RawValue = serde_json::from_str(&text).map_err(|error| FileError::Malformed {
                path: path.to_owned(),
                line: error.line(),
                problem: "this is not valid JSON".to_owned(),
            })?;
            found.add_json(root);
        } else if depth == Depth::ImpliedProvidersToo || text.lines().any(may_open_wanted_block) {
            for block in parse_hcl2(path, &text)?.blocks() {
                found.add_native(block);
            }
        }
        Ok(found)
    }

    fn add_native(&mut self, block: &Block) {
        let label = block.labels.first().map_or("", |label| label.as_str());
        let argument = |name| block.body.get_attribute(name).map(|found| native_text(&found.value)).unwrap_or_default();
        match block.ident.as_str() {
            "terraform" => {
                let entries = block.body.get_blocks("required_providers").flat_map(|list| list.body.attributes());
                self.required.extend(entries.map(|entry| native_required(entry.key.as_str(), &entry.value)));
            }
            "provider" => {
                let name = label.to_owned();
                self.configured.push(Configured { name, alias: argument("alias"), version: argument("version") });
            }
            "module" => self.module_calls.push(label.to_owned()),
            kind if TYPED_BLOCKS.contains(&kind) && !block.body.has_attribute("provider") => self.imply(label),
            _ => {}
        }
    }

    fn add_json(&mut self, root: &RawValue) {
        for (kind, content) in members(root) {
            for (label, value) in members(content) {
                match kind.as_str() {
                    "terraform" if label == "required_providers" => {
                        self.required.extend(members(value).into_iter().map(json_required));
                    }
                    "provider" => self.configured.extend(blocks(value).into_iter().map(|block| Configured {
                        name: label.clone(),
                        alias: json_member(block, "alias"),
                        version: json_member(block, "version"),
                    })),
                    "module" => self.module_calls.push(label),
                    kind if TYPED_BLOCKS.contains(&kind) => {
                        let names_none = |body| json_member(body, "provider") == Argument::Absent;
                        if members(value).into_iter().any(|(_, body)| names_none(body)) {
                            self.imply(&label);
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    fn imply(&mut self, type_name: &str) {
        let name = type_name.split('_').next().unwrap_or(type_name);
        self.implied.push(name.to_owned());
    }
}

fn may_open_wanted_block(line: &str) -> bool {
    let starts_block = |code: &str| {
        let rest = ["terraform", "provider", "module"].iter().find_map(|word| code.trim_start().strip_prefix(word));
        rest.is_some_and(|rest| rest.starts_with([' ', '\t', '"', '{', '/']) && !rest.trim_start().starts_with('='))
    };
    // A block can also follow a comment that ends on its line.
    line.split("*/").any(starts_block)
}

fn native_text(value: &Expression) -> Argument {
    match value.as_str() {
        Some(text) => Argument::Text(text.to_owned()),
        None => Argument::Computed,
    }
}

fn native_required(name: &str, value: &Expression) -> Required {
    let mut required = Required { name: name.to_owned(), ..Required::default() };
    let Some(object) = value.as_object() else {
        required.version = native_text(value);
        return required;
    };
    for (key, value) in object.iter() {
        let key = match key {
            ObjectKey::Ident(key) => Some(key.as_str()),
            ObjectKey::Expression(key) => key.as_str(),
        };
        match key {
            Some("source") => required.source = native_text(value.expr()),
            Some("version") => required.version = native_text(value.expr()),
            Some(_) => {}
            None => required.source = Argument::Computed,
        }
    }
    required
}

fn json_required((name, value): (String, &RawValue)) -> Required {
    if value.get().starts_with('{') {
        Required { name, source: json_member(value, "source"), version: json_member(value, "version") }
    } else {
        Required { name, source: Argument::Absent, version: json_text(value) }
    }
}

fn json_text(value: &RawValue) -> Argument {
    serde_json::from_str(value.get()).map_or(Argument::Computed, Argument::Text)
}

fn json_member(object: &RawValue, name: &str) -> Argument {
    let found = members(object).into_iter().find(|(key, _)| key == name);
    found.map(|(_, value)| json_text(value)).unwrap_or_default()
}

/// In JSON a block is an object, or a list of objects where it repeats.
fn blocks(value: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(value.get()).unwrap_or_else(|_| vec![value])
}

fn members(value: &RawValue) -> Vec<(String, &RawValue)> {
    let objects = blocks(value).into_iter().filter_map(|block| serde_json::from_str::<Members>(block.get()).ok());
    objects.flat_map(|object| object.0).filter(|(key, _)| key != "//").collect()
}

/// A block also repeats as a repeated key, of which a map would keep only the last.
struct Members<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

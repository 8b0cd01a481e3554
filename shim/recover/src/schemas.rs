//! The providers' schemas, as `providers schema -json` prints them.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value as Json, json};
use terraform::own_commands::OwnCommands;

use crate::error::RecoverError;

#[derive(Deserialize)]
pub struct Schemas {
    #[serde(default)]
    provider_schemas: HashMap<String, Provider>,
}

/// A large provider has thousands of types, so each is parsed only when it is needed.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Provider {
    resource_schemas: HashMap<String, Box<RawValue>>,
    resource_identity_schemas: HashMap<String, Box<RawValue>>,
}

pub struct TypeSchema {
    pub version: u64,
    pub block: Json,
    pub its_type: Json,
    /// Its version and its type. A CLI that stores no identities prints none.
    pub identity: Option<(u64, Json)>,
}

impl Schemas {
    pub fn ask(commands: &OwnCommands) -> Result<Self, RecoverError> {
        let printed = commands.read(&["providers", "schema"], &["-json".into()]).map_err(RecoverError::Schemas)?;
        serde_json::from_str(&printed).map_err(|_| RecoverError::Output("providers schema"))
    }

    pub fn of(&self, provider: &str, type_name: &str) -> Option<TypeSchema> {
        let provider = self.provider_schemas.get(provider)?;
        let parse = |all: &HashMap<String, Box<RawValue>>| serde_json::from_str::<Json>(all.get(type_name)?.get()).ok();
        let version = |schema: &Json| schema["version"].as_u64().unwrap_or(0);
        let mut schema = parse(&provider.resource_schemas)?;
        Some(TypeSchema {
            version: version(&schema),
            its_type: type_of(&schema["block"]),
            block: schema["block"].take(),
            identity: parse(&provider.resource_identity_schemas)
                .map(|identity| (version(&identity), type_of(&identity))),
        })
    }
}

/// Each attribute and each nested block, by name.
pub fn members(block: &Json) -> impl Iterator<Item = (&String, &Json)> {
    ["attributes", "block_types"].into_iter().filter_map(|kind| block[kind].as_object()).flatten()
}

/// For a member that has members of its own: how they are nested, and their block.
pub fn nested(member: &Json) -> Option<(&str, &Json)> {
    let holder = member.get("nested_type").unwrap_or(member);
    Some((holder["nesting_mode"].as_str()?, holder.get("block").unwrap_or(holder)))
}

fn type_of(block: &Json) -> Json {
    let type_of_member = |member: &Json| {
        let Some((nesting, inner)) = nested(member) else { return member["type"].clone() };
        let inner = type_of(inner);
        match nesting {
            // Blocks that differ in their types are no list, so the value says what they are.
            "list" | "map" if member.get("block").is_some() && has_dynamic(&inner) => json!("dynamic"),
            "list" | "set" | "map" => json!([nesting, inner]),
            _ => inner,
        }
    };
    json!(["object", Map::from_iter(members(block).map(|(name, member)| (name.clone(), type_of_member(member))))])
}

fn has_dynamic(its_type: &Json) -> bool {
    match its_type {
        Json::Array(parts) => parts.iter().any(has_dynamic),
        Json::Object(members) => members.values().any(has_dynamic),
        other => other == "dynamic",
    }
}

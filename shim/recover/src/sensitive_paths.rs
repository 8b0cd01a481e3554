//! The paths of an object that a state marks as sensitive.

use protocol::value::Value;
use serde_json::{Value as Json, json};

use crate::schemas;

/// Each step is as a state writes it.
pub type Path = Vec<Json>;

/// `marks` is a plan's `after_sensitive`, which has `true` in the place of each sensitive value.
pub fn in_plan(marks: &Json, object: &Json, its_type: &Json) -> Vec<Path> {
    let inner = &its_type[1];
    match (its_type.as_str().or(its_type[0].as_str()), marks) {
        (_, Json::Bool(true)) => vec![Path::new()],
        (Some("dynamic"), _) => in_plan(marks, &object["value"], &object["type"]),
        // A set's members have no paths.
        (Some("set"), _) if has_any(marks) => vec![Path::new()],
        (Some("object"), Json::Object(members)) => members
            .iter()
            .flat_map(|(name, marks)| under(attribute(name), in_plan(marks, &object[name], &inner[name])))
            .collect(),
        (Some("map"), Json::Object(members)) => members
            .iter()
            .flat_map(|(key, marks)| under(index(json!(key)), in_plan(marks, &object[key], inner)))
            .collect(),
        (Some(kind @ ("list" | "tuple")), Json::Array(items)) => {
            let item = |(position, marks)| {
                let item_type = if kind == "list" { inner } else { &inner[position] };
                under(index(json!(position)), in_plan(marks, &object[position], item_type))
            };
            items.iter().enumerate().flat_map(item).collect()
        }
        _ => Vec::new(),
    }
}

/// Those that the provider declares, also where they are null.
pub fn in_schema(block: &Json, object: &Json) -> Vec<Path> {
    let of_member = |member: &Json, value: &Json| match (schemas::nested(member), value) {
        _ if member["sensitive"] == true => vec![Path::new()],
        (Some(("set", inner)), Json::Array(items)) if items.iter().any(|item| !in_schema(inner, item).is_empty()) => {
            vec![Path::new()]
        }
        (Some(("list", inner)), Json::Array(items)) => items
            .iter()
            .enumerate()
            .flat_map(|(position, item)| under(index(json!(position)), in_schema(inner, item)))
            .collect(),
        (Some(("map", inner)), Json::Object(items)) => {
            items.iter().flat_map(|(key, item)| under(index(json!(key)), in_schema(inner, item))).collect()
        }
        (Some(("single" | "group", inner)), Json::Object(_)) => in_schema(inner, value),
        _ => Vec::new(),
    };
    schemas::members(block)
        .flat_map(|(name, member)| under(attribute(name), of_member(member, &object[name])))
        .collect()
}

/// For when no plan says which they are: each attribute that the configuration may have set. A mark too many only
/// costs an update that calls no provider, and one too few would show a secret.
pub fn of_all_arguments(planned: Option<&Value>) -> Vec<Path> {
    let members = planned.and_then(Value::as_map).into_iter().flatten();
    let known = members.filter(|(_, value)| !value.is_nil() && !value.is_ext());
    known.filter_map(|(name, _)| Some(vec![attribute(name.as_str()?)])).collect()
}

fn has_any(marks: &Json) -> bool {
    match marks {
        Json::Array(items) => items.iter().any(has_any),
        Json::Object(members) => members.values().any(has_any),
        other => other == true,
    }
}

fn under(step: Json, paths: Vec<Path>) -> Vec<Path> {
    paths.into_iter().map(|path| [vec![step.clone()], path].concat()).collect()
}

fn attribute(name: &str) -> Json {
    json!({ "type": "get_attr", "value": name })
}

fn index(key: Json) -> Json {
    json!({ "type": "index", "value": { "type": if key.is_string() { "string" } else { "number" }, "value": key } })
}

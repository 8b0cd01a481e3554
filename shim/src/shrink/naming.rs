//! What an attribute is for, as far as its name tells. No schema says which ones name an object or its server.

use std::sync::LazyLock;

use facts::protocol::value::Value;
use facts::text::pattern;
use regex_lite::Regex;
use serde_json::Value as Json;

use super::place::Place;

/// How far a call reaches, which decides what a try must keep.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The call stays within the provider.
    Nothing,
    /// The provider's own configuration, in which any block may say where to connect, and as whom.
    Account,
    Read,
    Create,
}

/// Without such an attribute, a try would go to a default that the recorded run never touched.
pub fn is_destination(place: &Place, reach: Reach) -> bool {
    static SERVER: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            "(^|_)(urls?|uri|endpoints?|hosts?|hostname|server)$",
            "|^(address|region|profile|config_context|config_paths?)$",
            "|^(project|account|subscription|tenant|organization|zone|namespace)(_id)?$",
        ))
    });
    static CALLER: LazyLock<Regex> =
        LazyLock::new(|| pattern("^skip_|key|token|secret|password|credential|role|proxy|^client_|^exec$|^username$"));
    static REMOVAL: LazyLock<Regex> = LazyLock::new(|| {
        pattern("(^|_)(path|method|destroy|delete|deletion|read|retain|snapshot)(_|$)|^(id_attribute|object_id)$")
    });
    let name = place.name();
    let is_at_top = place.steps.len() == 1;
    match reach {
        _ if place.attribute.is_none() => false,
        Reach::Nothing => false,
        Reach::Account => SERVER.is_match(name) || CALLER.is_match(name),
        Reach::Create if is_at_top && REMOVAL.is_match(name) => true,
        Reach::Read | Reach::Create => name == "namespace" || (is_at_top && SERVER.is_match(name)),
    }
}

/// An attribute that makes a delete leave the object where it is.
pub fn keeps_object(root: &Place, config: &Value) -> Option<String> {
    static SWITCH: LazyLock<Regex> = LazyLock::new(|| pattern("^(skip|(keep|retain)_on)_(destroy|delete|deletion)$"));
    let keeps = |place: &Place| match place.get(config) {
        Value::Boolean(is_on) => *is_on && SWITCH.is_match(place.name()),
        other => place.name() == "deletion_policy" && other.as_str() == Some("ABANDON"),
    };
    root.children(config).into_iter().find(keeps).map(|place| place.path)
}

/// Whether a create with this configuration could be about the object with this state.
pub fn may_be_the_same(root: &Place, config: &Value, state: &Value) -> bool {
    let is_equal = |leaf: &Place| leaf.get(config) == leaf.get(state);
    let attributes = root.children(config);
    let leaves = root.leaves(config);
    // An optional `kms_key_id` or `subnet_id` refers to another object, and so tells none apart.
    let is_own_name = |leaf: &&Place| is_name(leaf.name()) && (leaf.is_required() || !is_reference(leaf.name()));
    for places in [&attributes, &leaves] {
        let names: Vec<_> = places.iter().filter(is_own_name).collect();
        if !names.is_empty() {
            return names.into_iter().all(is_equal);
        }
    }
    let required = attributes.iter().filter(|attribute| attribute.is_required()).flat_map(|it| it.leaves(config));
    let is_alike = |leaf: Place| match names_in_document(leaf.get(config)) {
        Some(names) => Some(names) == names_in_document(leaf.get(state)),
        None => is_equal(&leaf),
    };
    required.map(is_alike).reduce(|all, next| all && next).unwrap_or(false)
}

fn is_name(attribute: &str) -> bool {
    const WORDS: [&str; 6] = ["name", "filename", "id", "identifier", "key", "bucket"];
    attribute.rsplit('_').next().is_some_and(|word| WORDS.contains(&word))
}

fn is_reference(attribute: &str) -> bool {
    attribute != "object_id" && (attribute.ends_with("_id") || attribute.ends_with("_key"))
}

/// The first of the usual names that a JSON object has.
fn names_in_document(text: &Value) -> Option<Json> {
    let document: Json = serde_json::from_str(text.as_str()?).ok()?;
    ["/id", "/name", "/key", "/metadata/name"].iter().find_map(|place| document.pointer(place)).cloned()
}

#[cfg(test)]
mod tests {
    use facts::protocol::schema::testing::shape;
    use facts::protocol::value;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_known_by_its_names_or_else_by_what_is_required() {
        let shape = shape(json!({
            "name": "string", "required_zone_id": "string", "kms_key_id": "string", "required_path": "string",
            "required_data": "string", "text": "string",
        }));
        let state = value::from_json(&json!({
            "name": "a", "required_zone_id": "z", "kms_key_id": "k", "required_path": "/p", "text": "old",
            "required_data": r#"{"id": "x", "script": "old"}"#,
        }));
        for (config, is_same) in [
            (json!({ "name": "a", "required_zone_id": "z", "required_path": "/other", "text": "new" }), true),
            (json!({ "name": "a", "required_zone_id": "y", "required_path": "/p" }), false),
            (json!({ "name": "a", "kms_key_id": "other" }), true),
            (json!({ "required_path": "/p", "text": "new" }), true),
            (json!({ "required_path": "/p", "required_data": r#"{"id": "x", "script": "new"}"# }), true),
            (json!({ "required_path": "/p", "required_data": r#"{"id": "y", "script": "old"}"# }), false),
            (json!({ "required_path": "/q", "required_data": r#"{"id": "x"}"# }), false),
            (json!({ "text": "old" }), false),
        ] {
            assert_eq!(may_be_the_same(&Place::root(&shape), &value::from_json(&config), &state), is_same, "{config}");
        }
    }

    #[test]
    fn what_is_held_depends_on_what_the_call_reaches() {
        let shape = shape(json!({
            "url": "string", "destroy_path": "string", "access_key": "string", "skip_destroy": "bool",
            "inner": ["object", { "host": "string", "namespace": "string" }],
        }));
        let config = value::from_json(&json!({
            "url": "a", "destroy_path": "a", "access_key": "a", "inner": { "host": "a", "namespace": "a" },
        }));
        let root = Place::root(&shape);
        let held = |reach| {
            let held = root.leaves(&config).into_iter().filter(|leaf| is_destination(leaf, reach));
            held.map(|leaf| leaf.path).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(held(Reach::Nothing), "");
        assert_eq!(held(Reach::Account), "access_key inner.host inner.namespace url");
        assert_eq!(held(Reach::Read), "inner.namespace url");
        assert_eq!(held(Reach::Create), "destroy_path inner.namespace url");
        let keeping = |is_on| keeps_object(&root, &value::from_json(&json!({ "skip_destroy": is_on })));
        assert_eq!([keeping(true), keeping(false)], [Some("skip_destroy".to_owned()), None]);
    }
}

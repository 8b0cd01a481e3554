//! What an attribute is for, as far as its name tells. It keeps the tries in a throwaway account within that account,
//! and their objects deletable. No other search relies on it.

use std::sync::LazyLock;

use protocol::value::Value;
use regex_lite::Regex;
use text::pattern;

use super::place::Place;

/// How far a call reaches, which decides what a try must keep.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The call stays within the provider, or a gate decides what it reaches.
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

#[cfg(test)]
mod tests {
    use protocol::schema::testing::shape;
    use protocol::value;
    use serde_json::json;

    use super::*;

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

//! Holds a plan against its configuration, and makes the tokens by which it is held against a later plan.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash as _, Hasher as _};

use text::token::TokenKey;

use super::compare::{Comparer, Position, SizedMismatch, by_count};
use super::{TooLarge, has_unknown, members, path_to};
use crate::checks::{How, PlanTokens};
use crate::schema::{Attribute, Shape};
use crate::value::Value;

const TOKEN_DIGITS: usize = 6;

/// One place in the three objects of a plan.
#[derive(Clone, Copy)]
struct Versions<'a> {
    config: &'a Value,
    prior: &'a Value,
    planned: &'a Value,
}

/// A provider may plan what is configured, keep what the state has, or fill in what it computes.
pub fn invalid_attributes(
    config: &Value,
    prior: &Value,
    planned: &Value,
    shape: &Shape,
) -> Result<Vec<SizedMismatch>, TooLarge> {
    let mut found = check_object(&mut Comparer::new(), Versions { config, prior, planned }, "", shape)?;
    found.extend(kept_write_only(planned, "", shape));
    Ok(found)
}

/// A write-only attribute must be null in a plan, whatever is configured.
fn kept_write_only(planned: &Value, path: &str, shape: &Shape) -> Vec<SizedMismatch> {
    match (shape, planned) {
        (Shape::Object(attributes), _) => {
            let mut found = Vec::new();
            for (name, member) in members(planned).filter(|(_, member)| !member.is_nil()) {
                let Some(Attribute { shape, is_write_only, .. }) = attributes.get(name) else { continue };
                let path = &path_to(path, name);
                match is_write_only {
                    // Its size is a secret too.
                    true => found.push(Position { path, shape, is_secret: true }.found(
                        How::WriteOnly,
                        &Value::Nil,
                        &Value::Nil,
                    )),
                    false => found.extend(kept_write_only(member, path, shape)),
                }
            }
            found
        }
        (Shape::List(inner) | Shape::Set(inner), Value::Array(items)) => {
            items.iter().flat_map(|item| kept_write_only(item, path, inner)).collect()
        }
        (Shape::Map(inner), _) => members(planned).flat_map(|(_, item)| kept_write_only(item, path, inner)).collect(),
        _ => Vec::new(),
    }
}

fn check_object(
    comparison: &mut Comparer,
    object: Versions,
    path: &str,
    shape: &Shape,
) -> Result<Vec<SizedMismatch>, TooLarge> {
    let Shape::Object(attributes) = shape else { return Ok(Vec::new()) };
    let [config, prior, planned] =
        [object.config, object.prior, object.planned].map(|value| members(value).collect::<BTreeMap<_, _>>());
    let mut found = Vec::new();
    for (name, attribute) in attributes {
        let [config, prior, planned] =
            [&config, &prior, &planned].map(|members| members.get(name.as_str()).copied().unwrap_or(&Value::Nil));
        if config != planned {
            found.extend(check_attribute(
                comparison,
                Versions { config, prior, planned },
                &path_to(path, name),
                attribute,
            )?);
        }
    }
    Ok(found)
}

fn check_attribute(
    comparison: &mut Comparer,
    values: Versions,
    path: &str,
    attribute: &Attribute,
) -> Result<Vec<SizedMismatch>, TooLarge> {
    let Versions { config, prior, planned } = values;
    let place = Position { path, shape: &attribute.shape, is_secret: false };
    let keeps_the_state = !config.is_nil() && !prior.is_nil() && comparison.compare(prior, planned, place)?.is_empty();
    if attribute.is_write_only || keeps_the_state || (config.is_nil() && attribute.is_computed) {
        return Ok(Vec::new());
    }
    match (&attribute.shape, config, planned) {
        (Shape::Object(_), Value::Map(_), Value::Map(_)) => check_object(comparison, values, path, &attribute.shape),
        (Shape::List(inner), Value::Array(ours), Value::Array(theirs))
            if matches!(**inner, Shape::Object(_)) && ours.len() == theirs.len() =>
        {
            let mut found = Vec::new();
            for (index, (config, planned)) in ours.iter().zip(theirs).enumerate() {
                found.extend(check_object(
                    comparison,
                    Versions { config, prior: &prior[index], planned },
                    path,
                    inner,
                )?);
            }
            Ok(found)
        }
        (Shape::Map(inner), Value::Map(_), Value::Map(_)) if matches!(**inner, Shape::Object(_)) => {
            let [ours, before, theirs] = [config, prior, planned].map(|map| members(map).collect::<BTreeMap<_, _>>());
            if !ours.keys().eq(theirs.keys()) {
                return Ok(vec![place.found(by_count(ours.len(), theirs.len()), config, planned)]);
            }
            let mut found = Vec::new();
            for ((key, config), planned) in ours.into_iter().zip(theirs.into_values()) {
                let prior = before.get(key).copied().unwrap_or(&Value::Nil);
                found.extend(check_object(comparison, Versions { config, prior, planned }, path, inner)?);
            }
            Ok(found)
        }
        // The CLI cannot pair the objects of a set either. It counts those of an attribute, and not those of blocks.
        (Shape::Set(inner), Value::Array(ours), Value::Array(theirs)) if matches!(**inner, Shape::Object(_)) => {
            let may_merge = has_unknown(config) || (has_unknown(planned) && theirs.len() > ours.len());
            if attribute.is_block || may_merge || ours.len() == theirs.len() {
                return Ok(Vec::new());
            }
            Ok(vec![place.found(by_count(ours.len(), theirs.len()), config, planned)])
        }
        _ => comparison.compare(config, planned, place),
    }
}

pub fn plan_tokens(config: &Value, planned: &Value, key: &TokenKey) -> PlanTokens {
    let config: BTreeMap<_, _> = members(config).collect();
    let mut tokens = PlanTokens::default();
    for (name, value) in members(planned).filter(|(_, value)| !value.is_nil()) {
        let mut token = String::new();
        if !has_unknown(value) {
            token = key.token(format!("{name} {}", hash_in_any_order(value)).as_bytes());
            token.truncate(TOKEN_DIGITS);
        }
        let is_configured = config.get(name).is_some_and(|argument| !argument.is_nil());
        let side = if is_configured { &mut tokens.configured } else { &mut tokens.computed };
        side.insert(name.to_owned(), token);
    }
    tokens
}

/// A provider sends the members of a map or a set in no fixed order.
fn hash_in_any_order(value: &Value) -> u64 {
    let mut parts: Vec<_> = match value {
        Value::Array(items) => items.iter().map(|item| (0, hash_in_any_order(item))).collect(),
        Value::Map(members) => {
            members.iter().map(|(key, it)| (hash_in_any_order(key), hash_in_any_order(it))).collect()
        }
        _ => Vec::new(),
    };
    parts.sort_unstable();
    let mut hasher = DefaultHasher::new();
    (parts, value.as_slice(), value.as_bool(), value.as_f64().map(f64::to_bits), value.is_nil()).hash(&mut hasher);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::distinct;
    use crate::checks::testing::*;

    #[test]
    fn a_plan_may_keep_the_state_and_compute_but_not_alter_an_argument() {
        let block = json!(["list", ["object", { "computed": "string", "name": "string" }]]);
        let shape = shape(json!({ "computed": "string", "kept": "string", "own": "string", "part": block }));
        let config = json!({ "kept": "A", "part": [{ "name": "a " }] });
        let prior = json!({ "kept": "a" });
        let planned = json!({ "computed": "??", "kept": "a", "own": "x", "part": [{ "computed": "c", "name": "a" }] });
        let found = invalid_attributes(&value(config), &value(prior), &value(planned), &shape).unwrap();
        assert_eq!(pairs(&distinct(&found)), [("own", Added), ("part.name", WhiteSpace)]);
    }

    #[test]
    fn write_only_attributes_maps_and_sets_are_held_to_the_clis_rules() {
        let object = json!(["object", { "computed": "string", "name": "string", "key_wo": "string" }]);
        let shape = shape(json!({
            "key_wo": "string",
            "map": ["map", object],
            "set": ["set", object],
            "set_block": ["set", object],
            "computed_block": ["list", object],
        }));
        let (a, b) = (json!({ "name": "a" }), json!({ "name": "b" }));
        let computed = json!({ "name": "a", "computed": "??" });
        for (config, planned, expected) in [
            (json!({ "key_wo": "k" }), json!({}), vec![]),
            (json!({ "key_wo": "k" }), json!({ "key_wo": "k" }), vec![("key_wo", WriteOnly)]),
            (
                json!({ "set": [{ "key_wo": "k" }] }),
                json!({ "set": [{ "key_wo": "k" }] }),
                vec![("set.key_wo", WriteOnly)],
            ),
            (json!({ "map": { "k": a } }), json!({ "map": { "k": computed } }), vec![]),
            (json!({ "map": { "k": a } }), json!({ "map": { "k": { "name": "A" } } }), vec![("map.name", LetterCase)]),
            (json!({ "map": { "k": a } }), json!({ "map": { "k": a, "l": b } }), vec![("map", MoreElements)]),
            (json!({ "set": [a] }), json!({ "set": [computed] }), vec![]),
            (json!({ "set": [a, b] }), json!({ "set": [a] }), vec![("set", FewerElements)]),
            (json!({ "set": [a, { "name": "??" }] }), json!({ "set": [a] }), vec![]),
            (json!({ "set_block": [a, b] }), json!({ "set_block": [a] }), vec![]),
            (json!({}), json!({ "computed_block": [a] }), vec![]),
            (
                json!({ "computed_block": [a] }),
                json!({ "computed_block": [a, b] }),
                vec![("computed_block", MoreElements)],
            ),
        ] {
            let found = invalid_attributes(&value(config), &Value::Nil, &value(planned.clone()), &shape).unwrap();
            assert_eq!(pairs(&distinct(&found)), expected, "{planned}");
        }
    }

    #[test]
    fn tokens_are_equal_only_for_the_same_value_of_the_same_attribute() {
        let key = TokenKey::generate().unwrap();
        let tokens = |planned| plan_tokens(&value(json!({ "a": 1 })), &value(planned), &key);
        let first = tokens(json!({ "a": ["x", "y"], "b": ["x", "y"], "c": ["??"], "d": null }));
        assert_eq!(first.configured, tokens(json!({ "a": ["y", "x"] })).configured);
        assert_ne!(first.configured, tokens(json!({ "a": ["x", "z"] })).configured);
        assert_ne!(first.configured["a"], first.computed["b"]);
        assert_eq!((first.computed["c"].as_str(), first.computed.len()), ("", 2));
    }
}

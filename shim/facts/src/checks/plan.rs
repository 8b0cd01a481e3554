//! Holds a plan against its configuration, and makes the tokens by which it is held against a later plan.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash as _, Hasher as _};

use super::compare::{Comparison, Found, Place};
use super::{TooLarge, has_unknown, members, path_to};
use crate::event::PlanTokens;
use crate::protocol::schema::{Attribute, Shape};
use crate::protocol::value::Value;
use crate::token::TokenKey;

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
) -> Result<Vec<Found>, TooLarge> {
    check_object(&mut Comparison::new(), Versions { config, prior, planned }, "", shape)
}

fn check_object(
    comparison: &mut Comparison,
    object: Versions,
    path: &str,
    shape: &Shape,
) -> Result<Vec<Found>, TooLarge> {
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
    comparison: &mut Comparison,
    values: Versions,
    path: &str,
    attribute: &Attribute,
) -> Result<Vec<Found>, TooLarge> {
    let Versions { config, prior, planned } = values;
    let place = Place { path, shape: &attribute.shape, is_secret: false };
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
        // The CLI cannot pair the objects of a set either.
        (Shape::Set(inner) | Shape::Map(inner), ..) if matches!(**inner, Shape::Object(_)) => Ok(Vec::new()),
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

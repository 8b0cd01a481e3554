//! Stands for an object without its values, so that it can be recognised in a state later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use text::token::TokenKey;

use crate::value::{self, Value};

/// A token begins with this many digits that ignore the order in lists. Without a schema a set looks like a list, and
/// the CLI sorts a set before it stores it.
const UNORDERED_DIGITS: usize = 10;
const ORDERED_DIGITS: usize = 4;
/// No attribute has this name. Its token shows which key the others were made with.
const KEY_CHECK: &str = "";

/// A token for each top-level attribute that is not null. Journals store this type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectTokens(BTreeMap<String, String>);

impl ObjectTokens {
    /// As it is on the wire. Absent for a null.
    pub fn of_value(object: &Value, key: &TokenKey) -> Option<Self> {
        Self::of_json(&as_stored(object), key)
    }

    /// As it is in a state.
    pub fn of_json(object: &Json, key: &TokenKey) -> Option<Self> {
        let attributes = object.as_object()?.iter().filter(|(_, value)| !value.is_null());
        let mut tokens: BTreeMap<_, _> = attributes.map(|(name, it)| (name.clone(), token(name, it, key))).collect();
        tokens.insert(KEY_CHECK.to_owned(), token(KEY_CHECK, &Json::Null, key));
        Some(Self(tokens))
    }

    pub fn were_made_with(&self, key: &TokenKey) -> bool {
        self.0.get(KEY_CHECK) == Some(&token(KEY_CHECK, &Json::Null, key))
    }

    pub fn has_same_values(&self, other: &Self) -> bool {
        self.0.keys().chain(other.0.keys()).all(|name| self.unordered(name) == other.unordered(name))
    }

    /// Unknown unless both have an id.
    pub fn has_same_id(&self, other: &Self) -> Option<bool> {
        Some(self.unordered("id")? == other.unordered("id")?)
    }

    /// Whether it is more like the first of two versions than like the second.
    pub fn is_closer_to(&self, first: &Self, second: &Self) -> bool {
        let likeness = |other: &Self, name: &String| {
            2 * usize::from(self.unordered(name) == other.unordered(name))
                + usize::from(self.0.get(name) == other.0.get(name))
        };
        let names = first.0.keys().chain(second.0.keys().filter(|name| !first.0.contains_key(*name)));
        let (to_first, to_second) =
            names.fold((0, 0), |(one, two), name| (one + likeness(first, name), two + likeness(second, name)));
        to_first > to_second
    }

    fn unordered(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.get(..UNORDERED_DIGITS)
    }
}

fn token(name: &str, value: &Json, key: &TokenKey) -> String {
    let digits = |keeps_order, count| {
        let mut token = key.token(format!("{name}={}", canonical(value, keeps_order)).as_bytes());
        token.truncate(count);
        token
    };
    digits(false, UNORDERED_DIGITS) + &digits(true, ORDERED_DIGITS)
}

/// A number is written as a string, since on the wire it is one wherever a float cannot hold it.
fn canonical(value: &Json, keeps_order: bool) -> String {
    match value {
        Json::Number(number) if number.is_f64() => format!("\"{}\"", number.as_f64().unwrap_or_default()),
        Json::Number(number) => format!("\"{number}\""),
        Json::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| canonical(item, keeps_order)).collect();
            if !keeps_order {
                items.sort();
            }
            format!("[{}]", items.join(","))
        }
        Json::Object(members) => {
            let members = members.iter().map(|(key, member)| format!("{key:?}:{}", canonical(member, keeps_order)));
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        other => other.to_string(),
    }
}

fn as_stored(value: &Value) -> Json {
    match value {
        Value::Array(items) => match &items[..] {
            [Value::Binary(its_type), inner] => {
                json!({ "type": serde_json::from_slice::<Json>(its_type).ok(), "value": as_stored(inner) })
            }
            _ => items.iter().map(as_stored).collect(),
        },
        Value::Map(members) => {
            members.iter().map(|(key, member)| (key.as_str().unwrap_or_default(), as_stored(member))).collect()
        }
        other => value::to_json(other),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_object_on_the_wire_is_recognised_in_a_state() {
        let key = TokenKey::generate().unwrap();
        let stored = |json| ObjectTokens::of_json(&json, &key).unwrap();
        let mut sent = value::from_json(&json!({ "id": "a", "set": ["y", "x"], "ratio": "0.1", "none": null }));
        let Value::Map(members) = &mut sent else { panic!() };
        members.push(("any".into(), Value::Array(vec![Value::Binary(b"\"number\"".into()), 2.into()])));
        let sent = ObjectTokens::of_value(&sent, &key).unwrap();
        let any = json!({ "value": 2, "type": "number" });
        assert!(sent.has_same_values(&stored(json!({ "id": "a", "set": ["x", "y"], "ratio": 0.1, "any": any }))));
        assert!(!sent.has_same_values(&stored(json!({ "id": "a", "set": ["x"], "ratio": 0.1, "any": any }))));
        assert!(sent.were_made_with(&key) && !sent.were_made_with(&TokenKey::generate().unwrap()));
    }

    #[test]
    fn a_change_of_order_alone_still_tells_two_versions_apart() {
        let key = TokenKey::generate().unwrap();
        let [old, new] = [[1, 2], [2, 1]].map(|list| ObjectTokens::of_json(&json!({ "list": list }), &key).unwrap());
        assert!(old.is_closer_to(&old, &new) && !old.is_closer_to(&new, &old));
    }
}

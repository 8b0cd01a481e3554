//! Stands for an object without its values, so that it can be recognised in a state later.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use text::token::TokenKey;

use crate::value::{self, Value};

/// What a journal keeps of a token. It is enough to tell versions apart, and too little to confirm a guessed password.
const STORED_DIGITS: usize = 2;
/// An id must also tell an object from thousands of others.
const STORED_DIGITS_OF_ID: usize = 8;
/// A float keeps this many digits.
const EXACT_DIGITS: usize = 15;
/// No attribute has this name. Its token shows which key the others were made with.
const KEY_CHECK: &str = "";

/// Two tokens for each top-level attribute that is not null. Journals store this type.
///
/// The first ignores the order in lists: without a schema a set looks like a list, and the CLI sorts a set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ObjectTokens(BTreeMap<String, [String; 2]>);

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

    /// For a run's folder, which must not give a value away even to someone who has the key.
    pub fn shortened(mut self) -> Self {
        for (name, [unordered, ordered]) in &mut self.0 {
            unordered.truncate(if name == "id" || name == KEY_CHECK { STORED_DIGITS_OF_ID } else { STORED_DIGITS });
            ordered.truncate(STORED_DIGITS);
        }
        self
    }

    pub fn were_made_with(&self, key: &TokenKey) -> bool {
        self.agrees(&Self([(KEY_CHECK.to_owned(), token(KEY_CHECK, &Json::Null, key))].into()), KEY_CHECK, 0)
    }

    pub fn has_same_values(&self, other: &Self) -> bool {
        self.0.keys().chain(other.0.keys()).all(|name| self.agrees(other, name, 0))
    }

    /// Whether they agree wherever both have a value, as an object and its import do.
    pub fn has_no_conflict_with(&self, other: &Self) -> bool {
        self.0.keys().filter(|name| other.0.contains_key(*name)).all(|name| self.agrees(other, name, 0))
    }

    /// Unknown unless both have an id.
    pub fn has_same_id(&self, other: &Self) -> Option<bool> {
        (self.0.contains_key("id") && other.0.contains_key("id")).then(|| self.agrees(other, "id", 0))
    }

    /// In how many of the other's attributes they agree.
    pub fn likeness_to(&self, other: &Self) -> usize {
        other.0.keys().filter(|name| self.agrees(other, name, 0)).count()
    }

    /// Whether it is more like the first of two versions than like the second.
    pub fn is_closer_to(&self, first: &Self, second: &Self) -> bool {
        let names = first.0.keys().chain(second.0.keys().filter(|name| !first.0.contains_key(*name)));
        let likeness = |other: &Self| {
            let count = |which| {
                names.clone().filter(|name| self.agrees(other, name, 0) && self.agrees(other, name, which)).count()
            };
            (count(0), count(1))
        };
        likeness(first) > likeness(second)
    }

    /// `which` picks one of the two tokens. Either side may have been shortened.
    fn agrees(&self, other: &Self, name: &str, which: usize) -> bool {
        match (self.0.get(name), other.0.get(name)) {
            (Some(own), Some(others)) => own[which].bytes().zip(others[which].bytes()).all(|(one, two)| one == two),
            (own, others) => own.is_none() && others.is_none(),
        }
    }
}

fn token(name: &str, value: &Json, key: &TokenKey) -> [String; 2] {
    [name == "id", true].map(|is_exact| key.token(format!("{name}={}", canonical(value, is_exact)).as_bytes()))
}

/// A number is written as a string, since on the wire it is one wherever a float cannot hold it.
fn canonical(value: &Json, is_exact: bool) -> String {
    match value {
        Json::Number(number) if number.is_f64() => format!("\"{}\"", number.as_f64().unwrap_or_default()),
        Json::Number(number) => format!("\"{number}\""),
        // A state's number has been read as a float.
        Json::String(digits) if !is_exact && digits.len() > EXACT_DIGITS && digits.parse::<i64>().is_err() => {
            digits.parse::<f64>().map_or_else(|_| value.to_string(), |number| format!("\"{number}\""))
        }
        Json::Array(items) => {
            let mut items: Vec<_> = items.iter().map(|item| canonical(item, is_exact)).collect();
            if !is_exact {
                items.sort();
            }
            format!("[{}]", items.join(","))
        }
        Json::Object(members) => {
            let members = members.iter().map(|(key, member)| format!("{key:?}:{}", canonical(member, is_exact)));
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
        assert_eq!(sent.clone().shortened().0["set"].concat().len(), 4);
        assert!(sent.clone().shortened().has_same_values(&sent));
        let third = json!({ "n": "0.3333333333333333333333333333333333333" });
        assert!(stored(third).has_same_values(&stored(json!({ "n": 1.0 / 3.0 }))));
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

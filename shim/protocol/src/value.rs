//! Terraform's values: decoding them, listing their attributes, and comparing them.

use std::collections::HashMap;

pub use rmpv::Value;
use serde_json::Value as Json;

use super::schema::Shape;

/// Each level of a value takes two of the decoder's.
const DEEPEST: usize = 200;
/// An element takes one byte on the wire, and forty in memory.
const MOST_ELEMENTS: u64 = 2_000_000;

pub fn decode(mut msgpack: &[u8]) -> Option<Value> {
    super::msgpack_scan::count(msgpack).filter(|&count| count <= MOST_ELEMENTS)?;
    rmpv::decode::read_value_with_max_depth(&mut msgpack, DEEPEST).ok()
}

pub fn encode(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    // Writing to memory cannot fail.
    let _ = rmpv::encode::write_value(&mut bytes, value);
    bytes
}

pub fn from_json(json: &Json) -> Value {
    match json {
        Json::Null => Value::Nil,
        Json::Bool(flag) => (*flag).into(),
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().unwrap_or_default().into(), Value::from),
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(from_json).collect(),
        Json::Object(members) => {
            Value::Map(members.iter().map(|(key, member)| (key.as_str().into(), from_json(member))).collect())
        }
    }
}

pub fn to_json(value: &Value) -> Json {
    match value {
        Value::Boolean(flag) => (*flag).into(),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => items.iter().map(to_json).collect(),
        Value::Map(members) => {
            members.iter().map(|(key, member)| (key.as_str().unwrap_or_default(), to_json(member))).collect()
        }
        other => other.as_i64().map_or_else(|| other.as_f64().into(), Json::from),
    }
}

/// A value of a dynamic type comes as a pair: the type, then the value.
pub fn untyped(value: &Value) -> &Value {
    match value.as_array().map(Vec::as_slice) {
        Some([Value::Binary(_), inner]) => inner,
        _ => value,
    }
}

#[derive(Clone)]
pub struct Leaf<'a> {
    /// Such as `rule[0].tags["a"]`.
    pub path: String,
    pub value: &'a Value,
    /// Marked so, or of no known shape.
    pub secret: bool,
}

impl Leaf<'_> {
    /// A string's own length, or else what the value takes on the wire.
    pub fn bytes(&self) -> u64 {
        self.value.as_slice().map_or_else(|| encode(self.value).len(), <[u8]>::len) as u64
    }

    /// At most `limit` bytes of it.
    pub fn show(&self, reveal: bool, limit: usize) -> String {
        match self.value {
            Value::Ext(..) => "(unknown)".to_owned(),
            Value::Nil => "null".to_owned(),
            _ if self.secret && !reveal => "(sensitive)".to_owned(),
            Value::Binary(_) => "(opaque)".to_owned(),
            Value::String(text) => Json::from(text::clip(text.as_str().unwrap_or_default(), limit)).to_string(),
            other => to_json(other).to_string(),
        }
    }
}

/// Each string in a value, secret or not. A map's keys are not among them.
pub fn strings(value: &Value) -> impl Iterator<Item = &str> {
    leaves(value, &Shape::Dynamic, true).into_iter().filter_map(|leaf| leaf.value.as_str())
}

/// What is secret stays one leaf unless `reveal` is set, since its keys may be secret too.
pub fn leaves<'a>(value: &'a Value, shape: &Shape, reveal: bool) -> Vec<Leaf<'a>> {
    fn walk<'a>(leaf: Leaf<'a>, shape: &Shape, reveal: bool, found: &mut Vec<Leaf<'a>>) {
        let leaf = Leaf { value: untyped(leaf.value), secret: leaf.secret || *shape == Shape::Unknown, ..leaf };
        let children = if leaf.secret && !reveal { Vec::new() } else { children(&leaf, shape) };
        if children.is_empty() {
            found.push(leaf);
        }
        for (child, shape) in children {
            walk(child, shape, reveal, found);
        }
    }
    let mut found = Vec::new();
    walk(Leaf { path: String::new(), value, secret: false }, shape, reveal, &mut found);
    found
}

fn children<'a, 's>(parent: &Leaf<'a>, shape: &'s Shape) -> Vec<(Leaf<'a>, &'s Shape)> {
    let child = |path: String, key, value| {
        let (shape, secret) = shape.child(key);
        (Leaf { path, value: untyped(value), secret: secret || parent.secret || *shape == Shape::Unknown }, shape)
    };
    let member = |(key, value): &'a (Value, Value)| {
        let key = key.as_str().unwrap_or_default();
        let path = match shape {
            _ if parent.path.is_empty() => key.to_owned(),
            Shape::Object(_) => format!("{}.{key}", parent.path),
            _ => format!("{}[{}]", parent.path, Json::from(key)),
        };
        child(path, Some(key), value)
    };
    match parent.value {
        Value::Array(items) => items
            .iter()
            .enumerate()
            .map(|(index, item)| child(format!("{}[{index}]", parent.path), None, item))
            .collect(),
        Value::Map(members) => members.iter().map(member).collect(),
        _ => Vec::new(),
    }
}

/// The top-level attributes.
pub fn attributes<'a>(value: &'a Value, shape: &Shape) -> Vec<Leaf<'a>> {
    children(&Leaf { path: String::new(), value, secret: false }, shape).into_iter().map(|(leaf, _)| leaf).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unknowns {
    /// An unknown in the first value stands for anything, as it does in a plan.
    MatchAnything,
    MatchEachOther,
}

/// The places at which two values differ, each with what is there in the one and in the other.
pub fn differences<'a>(values: [&'a Value; 2], shape: &Shape, unknowns: Unknowns) -> Vec<[Leaf<'a>; 2]> {
    let secret = *shape == Shape::Unknown;
    compare(values.map(|value| Leaf { path: String::new(), value: untyped(value), secret }), shape, unknowns)
}

fn compare<'a>([a, b]: [Leaf<'a>; 2], shape: &Shape, unknowns: Unknowns) -> Vec<[Leaf<'a>; 2]> {
    if are_equal_as_wholes(a.value, b.value, shape, unknowns) {
        return Vec::new();
    }
    let ours = children(&a, shape);
    let theirs = children(&b, shape);
    if matches!(shape, Shape::Set(_)) && a.value.is_array() && b.value.is_array() {
        return if are_equal_sets(&ours, &theirs, unknowns) { Vec::new() } else { vec![[a, b]] };
    }

    let by_path: HashMap<_, _> = theirs.iter().map(|(leaf, _)| (&leaf.path, leaf)).collect();
    // Two versions of a provider may not have the same attributes, and those that both have are still compared.
    let are_objects = matches!(shape, Shape::Object(_)) && a.value.is_map() && b.value.is_map();
    let have_same_paths = ours.len() == theirs.len() && ours.iter().all(|(leaf, _)| by_path.contains_key(&leaf.path));
    if !are_objects && (ours.is_empty() || !have_same_paths) {
        return vec![[a, b]];
    }
    let mut found = Vec::new();
    for (one, shape) in &ours {
        if let Some(&other) = by_path.get(&one.path) {
            found.extend(compare([one.clone(), other.clone()], shape, unknowns));
        }
    }
    // The keys inside a secret are not for showing either.
    if a.secret && !found.is_empty() { vec![[a, b]] } else { found }
}

fn are_equal_as_wholes(a: &Value, b: &Value, shape: &Shape, unknowns: Unknowns) -> bool {
    if a == b || (a.is_ext() && (unknowns == Unknowns::MatchAnything || b.is_ext())) {
        return true;
    }
    // As floats, two large integers could look equal.
    if a.is_i64() && b.is_i64() {
        return false;
    }
    let number = |value: &Value| match value.as_str() {
        Some(digits) if *shape == Shape::Number => digits.parse().ok(),
        _ => value.as_f64(),
    };
    number(a).is_some() && number(a) == number(b)
}

/// Order means nothing in a set, and unknown members may turn out to be equal.
fn are_equal_sets(ours: &[(Leaf, &Shape)], theirs: &[(Leaf, &Shape)], unknowns: Unknowns) -> bool {
    // Each pair is compared once, or nested sets would take exponential time.
    let mut ours_matched = vec![false; ours.len()];
    let mut theirs_matched = vec![false; theirs.len()];
    for (our_index, (one, shape)) in ours.iter().enumerate() {
        for (their_index, (other, _)) in theirs.iter().enumerate() {
            let in_same_place = Leaf { path: one.path.clone(), ..other.clone() };
            if compare([one.clone(), in_same_place], shape, unknowns).is_empty() {
                ours_matched[our_index] = true;
                theirs_matched[their_index] = true;
            }
        }
    }
    !ours_matched.contains(&false) && !theirs_matched.contains(&false)
}

/// What redaction leaves of a value: all but the characters of its texts and keys, and the order that they give.
pub fn outline(value: &Value, shape: &Shape) -> Value {
    match value {
        Value::String(text) => "x".repeat(text.as_bytes().len()).into(),
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(|item| outline(item, shape.child(None).0)));
            if matches!(shape, Shape::Set(_)) {
                items.sort_by_cached_key(encode);
            }
            Value::Array(items)
        }
        Value::Map(members) => {
            let member = |(key, member): &(Value, Value)| {
                let kept = if matches!(shape, Shape::Object(_)) { key.clone() } else { outline(key, &Shape::Text) };
                (kept, outline(member, shape.child(key.as_str()).0))
            };
            let mut members = Vec::from_iter(members.iter().map(member));
            members.sort_by_cached_key(|(key, member)| (encode(key), encode(member)));
            Value::Map(members)
        }
        other => other.clone(),
    }
}

/// Gives a value the attributes of another version's schema: those that it lacks are null, and others are dropped.
pub fn conform(value: &mut Value, shape: &Shape) {
    match (value, shape) {
        (Value::Map(members), Shape::Object(attributes)) => {
            members.retain(|(key, _)| key.as_str().is_some_and(|key| attributes.contains_key(key)));
            for (name, attribute) in attributes {
                match members.iter_mut().find(|(key, _)| key.as_str() == Some(name)) {
                    Some((_, member)) => conform(member, &attribute.shape),
                    None if attribute.is_block && matches!(attribute.shape, Shape::List(_) | Shape::Set(_)) => {
                        members.push((name.as_str().into(), Value::Array(Vec::new())))
                    }
                    None => members.push((name.as_str().into(), Value::Nil)),
                }
            }
        }
        (Value::Map(members), Shape::Map(inner)) => members.iter_mut().for_each(|(_, member)| conform(member, inner)),
        (Value::Array(items), Shape::List(inner) | Shape::Set(inner)) => {
            items.iter_mut().for_each(|item| conform(item, inner))
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;
    use text::testing::{seeded, values};

    use super::*;
    use crate::schema::testing::shape;

    fn with_unknowns(json: Json) -> Value {
        let bytes = encode(&from_json(&json));
        // "??" and an unknown both take three bytes.
        let mut marked = Vec::new();
        let mut rest = &bytes[..];
        while let Some(at) = memchr::memmem::find(rest, b"\xa2??") {
            marked.extend([&rest[..at], b"\xd4\0\0"].concat());
            rest = &rest[at + 3..];
        }
        decode(&[&marked, rest].concat()).unwrap()
    }

    #[test]
    fn secrets_are_masked_at_any_depth_with_their_keys() {
        let shape = shape(
            json!({ "id": "string", "rule": ["list", ["object", { "secret": ["map", "string"], "tags": ["map", "number"] }]] }),
        );
        let value = with_unknowns(
            json!({ "id": "??", "rule": [{ "secret": { "KEY": "VALUE" }, "tags": { "a": 1 } }], "undeclared": "VALUE" }),
        );
        let shown = |reveal| {
            leaves(&value, &shape, reveal)
                .iter()
                .map(|leaf| format!("{} {}", leaf.path, leaf.show(reveal, 99)))
                .collect::<Vec<_>>()
        };
        assert_eq!(
            shown(false),
            ["id (unknown)", "rule[0].secret (sensitive)", "rule[0].tags[\"a\"] 1", "undeclared (sensitive)"]
        );
        assert_eq!(shown(true)[1], r#"rule[0].secret["KEY"] "VALUE""#);
    }

    #[test]
    fn a_result_differs_from_its_plan_only_where_the_plan_was_known() {
        let shape = shape(
            json!({ "id": "string", "n": "number", "set": ["set", "string"], "list": ["list", "string"], "name": "string" }),
        );
        let planned =
            with_unknowns(json!({ "id": "??", "n": 1, "set": ["a", "??"], "list": ["a", "b"], "name": null }));
        let applied = from_json(&json!({ "id": "x", "n": 1.0, "set": ["z", "a"], "list": ["a", "c"], "name": "" }));
        let paths: Vec<_> = differences([&planned, &applied], &shape, Unknowns::MatchAnything)
            .into_iter()
            .map(|[leaf, _]| leaf.path)
            .collect();
        assert_eq!(paths, ["list[1]", "name"]);
    }

    #[test]
    fn an_outline_keeps_all_but_the_characters() {
        let shape = shape(json!({ "a": "string", "b": "string", "tags": ["map", "number"] }));
        let of = |json| outline(&from_json(&json), &shape);
        let first = of(json!({ "a": "one", "b": "", "tags": { "k": 1, "z": 2 } }));
        assert_eq!(first, of(json!({ "a": "two", "b": "", "tags": { "c": 2, "d": 1 } })));
        assert_ne!(first, of(json!({ "a": "", "b": "one", "tags": { "k": 1, "z": 2 } })));
        assert_ne!(first, of(json!({ "a": "one", "b": "", "tags": { "k": 1, "z": 3 } })));
    }

    #[test]
    fn deep_sets_and_endless_lists_are_dealt_with_at_once() {
        let nested = |leaf: Value| (0..60).fold(leaf, |inner, _| Value::Array(vec![inner]));
        let shape = (0..60).fold(Shape::Text, |inner, _| Shape::Set(inner.into()));
        assert!(
            differences([&nested(Value::Ext(0, vec![0])), &nested("a".into())], &shape, Unknowns::MatchAnything)
                .is_empty()
        );
        assert_eq!(decode(&[&[0xdd, 0, 0x30, 0, 0][..], &vec![0xc0; 0x30_0000]].concat()), None);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_value_reads_back_and_a_cut_one_does_not(value in values(), cut: prop::sample::Index) {
            let bytes = encode(&value);
            prop_assert_eq!(decode(&bytes[..cut.index(bytes.len())]), None);
            prop_assert!(differences([&value, &decode(&bytes).unwrap()], &Shape::Dynamic, Unknowns::MatchEachOther).is_empty());
        }
    }
}

//! Finds the attributes in which an object differs from the one that was wanted.

use std::collections::{BTreeMap, BTreeSet};

use super::{TooLarge, members, path_to, texts};
use crate::checks::{How, Mismatch};
use crate::schema::Shape;
use crate::value::{self, Value, untyped};

/// The members of two sets are compared each with each, which could go on for long.
const MOST_STEPS: usize = 1_000_000;
/// For one call.
const MOST_KEPT: usize = 32;

pub struct SizedMismatch {
    pub mismatch: Mismatch,
    /// Of the wanted value and of the other.
    pub sizes: [usize; 2],
}

#[derive(Clone, Copy)]
pub(super) struct Position<'a> {
    pub path: &'a str,
    pub shape: &'a Shape,
    pub is_secret: bool,
}

pub(super) struct Comparer {
    steps_left: usize,
}

/// An unknown in the wanted object stands for anything. With no shape, only its own attributes are named.
pub fn mismatches(wanted: &Value, got: &Value, shape: &Shape) -> Result<Vec<SizedMismatch>, TooLarge> {
    Comparer::new().compare(wanted, got, Position { path: "", shape, is_secret: false })
}

/// A result must also be wholly known.
pub fn mismatches_of_result(planned: &Value, result: &Value, shape: &Shape) -> Result<Vec<SizedMismatch>, TooLarge> {
    let mut found = mismatches(planned, result, shape)?;
    for (name, _) in members(result).filter(|(_, member)| has_unknown(member)) {
        found.push(SizedMismatch {
            mismatch: Mismatch { attribute: name.to_owned(), how: How::Unknown },
            sizes: [0, 0],
        });
    }
    Ok(found)
}

/// Each once, and those of null against empty last, since the older SDK makes many of them.
pub fn distinct(found: &[SizedMismatch]) -> Vec<Mismatch> {
    let all: BTreeSet<_> = found.iter().map(|found| &found.mismatch).collect();
    let mut kept: Vec<_> = all.into_iter().cloned().collect();
    kept.sort_by_key(|mismatch| mismatch.how == How::NullAgainstEmpty);
    kept.truncate(MOST_KEPT);
    kept
}

pub fn has_unknown(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_unknown),
        Value::Map(members) => members.iter().any(|(_, member)| has_unknown(member)),
        other => other.is_ext(),
    }
}

impl Comparer {
    pub(super) fn new() -> Self {
        Self { steps_left: MOST_STEPS }
    }

    pub(super) fn compare(
        &mut self,
        wanted: &Value,
        got: &Value,
        place: Position,
    ) -> Result<Vec<SizedMismatch>, TooLarge> {
        self.steps_left = self.steps_left.checked_sub(1).ok_or(TooLarge)?;
        let wanted = untyped(wanted);
        let got = untyped(got);
        if wanted.is_ext() || wanted == got || are_equal_numbers(wanted, got, place.shape) {
            return Ok(Vec::new());
        }
        let whole = |how| Ok(vec![place.found(how, wanted, got)]);
        match (wanted, got) {
            (_, Value::Ext(..)) => whole(How::Unknown),
            (Value::Nil, other) | (other, Value::Nil) if is_empty(other) => whole(How::NullAgainstEmpty),
            (Value::Nil, _) => whole(How::Added),
            // An API that never gives a secret back has masked it too.
            _ if got.is_nil() || got.as_str() == Some("") => {
                whole(if place.is_secret { How::Mask } else { How::Dropped })
            }
            (Value::Map(_), Value::Map(_)) => self.compare_members(wanted, got, place),
            (Value::Array(ours), Value::Array(theirs)) => match self.compare_items(ours, theirs, place)? {
                Items::Differ(how) => whole(how),
                Items::Paired(found) => Ok(found),
            },
            _ => match (wanted.as_str(), got.as_str()) {
                (Some(""), Some(_)) => whole(How::Added),
                (Some(wanted), Some(got)) => whole(texts::how_they_differ(wanted, got)),
                _ => whole(How::Other),
            },
        }
    }

    fn compare_members(
        &mut self,
        wanted: &Value,
        got: &Value,
        place: Position,
    ) -> Result<Vec<SizedMismatch>, TooLarge> {
        let ours: BTreeMap<_, _> = members(wanted).collect();
        let theirs: BTreeMap<_, _> = members(got).collect();
        if !ours.keys().eq(theirs.keys()) {
            let in_lower_case = |map: &BTreeMap<&str, _>| map.keys().map(|key| key.to_lowercase()).collect();
            let keys: [BTreeSet<_>; 2] = [&ours, &theirs].map(in_lower_case);
            let how = if keys[0] == keys[1] { How::LetterCase } else { by_count(ours.len(), theirs.len()) };
            return Ok(vec![place.found(how, wanted, got)]);
        }
        // The keys of anything else may be the user's.
        let has_named_members = place.path.is_empty() || matches!(place.shape, Shape::Object(_));
        let mut found = Vec::new();
        for ((key, ours), theirs) in ours.into_iter().zip(theirs.into_values()).filter(|((_, a), b)| a != b) {
            let (shape, is_secret) = place.shape.child(Some(key));
            let is_named = has_named_members && (place.path.is_empty() || *shape != Shape::Unknown);
            let path = if is_named { path_to(place.path, key) } else { place.path.to_owned() };
            found.extend(self.compare(
                ours,
                theirs,
                Position { path: &path, shape, is_secret: is_secret || place.is_secret },
            )?);
        }
        Ok(found)
    }

    fn compare_items(&mut self, ours: &[Value], theirs: &[Value], place: Position) -> Result<Items, TooLarge> {
        let inner = Position { shape: place.shape.child(None).0, ..place };
        // With no schema, it could be a set.
        let may_be_a_set = matches!(place.shape, Shape::Set(_) | Shape::Unknown | Shape::Dynamic);
        if may_be_a_set {
            // Members that were unknown may turn out to be equal.
            let may_have_merged = theirs.len() < ours.len() && ours.iter().any(has_unknown);
            if ours.len() != theirs.len() && !may_have_merged {
                return Ok(Items::Differ(by_count(ours.len(), theirs.len())));
            }
            return Ok(Items::Paired(self.compare_in_any_order(ours, theirs, inner)?));
        }
        if ours.len() != theirs.len() {
            return Ok(Items::Differ(by_count(ours.len(), theirs.len())));
        }
        let mut found = Vec::new();
        for (one, other) in ours.iter().zip(theirs) {
            found.extend(self.compare(one, other, inner)?);
        }
        let is_null_against_empty = |found: &SizedMismatch| found.mismatch.how == How::NullAgainstEmpty;
        if ours.len() > 1 && !found.iter().all(is_null_against_empty) {
            let there = self.compare_in_any_order(ours, theirs, inner)?;
            let each_is_wanted = self.each_is_wanted(ours, theirs, inner)?;
            if each_is_wanted && there.iter().all(is_null_against_empty) {
                return Ok(Items::Differ(How::Order));
            }
        }
        Ok(Items::Paired(found))
    }

    /// Compares each of ours with the one of theirs that is most like it.
    fn compare_in_any_order(
        &mut self,
        ours: &[Value],
        theirs: &[Value],
        place: Position,
    ) -> Result<Vec<SizedMismatch>, TooLarge> {
        let encoded: BTreeSet<_> = theirs.iter().map(value::encode).collect();
        let weight = |found: &Vec<SizedMismatch>| {
            (found.iter().filter(|found| !found.mismatch.how.is_only_in_form()).count(), found.len())
        };
        let mut all = Vec::new();
        for one in ours.iter().filter(|one| !encoded.contains(&value::encode(one))) {
            let mut candidates = Vec::new();
            for other in theirs {
                candidates.push(self.compare(one, other, place)?);
                candidates.sort_by_key(weight);
                candidates.truncate(1);
            }
            all.extend(candidates.pop().unwrap_or_default());
        }
        Ok(all)
    }

    fn each_is_wanted(&mut self, ours: &[Value], theirs: &[Value], place: Position) -> Result<bool, TooLarge> {
        let found = self.compare_in_any_order(theirs, ours, place)?;
        Ok(found.iter().all(|found| matches!(found.mismatch.how, How::NullAgainstEmpty | How::Unknown)))
    }
}

enum Items {
    /// As wholes.
    Differ(How),
    Paired(Vec<SizedMismatch>),
}

impl Position<'_> {
    pub(super) fn found(self, how: How, wanted: &Value, got: &Value) -> SizedMismatch {
        let size = |value: &Value| match value {
            Value::Array(items) => items.len(),
            Value::Map(members) => members.len(),
            other => other.as_str().map_or(0, str::len),
        };
        SizedMismatch { mismatch: Mismatch { attribute: self.path.to_owned(), how }, sizes: [size(wanted), size(got)] }
    }
}

pub(super) fn by_count(wanted: usize, got: usize) -> How {
    match got.cmp(&wanted) {
        std::cmp::Ordering::Greater => How::MoreElements,
        std::cmp::Ordering::Less => How::FewerElements,
        std::cmp::Ordering::Equal => How::Other,
    }
}

fn is_empty(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.is_empty(),
        Value::Map(members) => members.is_empty(),
        other => other.as_str() == Some("") || other.as_bool() == Some(false) || other.as_f64() == Some(0.0),
    }
}

/// A number may be sent as an integer, as a float or as its digits.
fn are_equal_numbers(one: &Value, other: &Value, shape: &Shape) -> bool {
    let number = |value: &Value| match value.as_str() {
        Some(digits) if *shape == Shape::Number => digits.parse().ok(),
        _ => value.as_f64(),
    };
    // As floats, two large integers could look equal.
    !(one.is_i64() && other.is_i64()) && number(one).is_some() && number(one) == number(other)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing::*;

    fn thing() -> Shape {
        shape(json!({
            "list": ["list", "string"], "n": "number", "secret": "string", "tags": ["map", "string"],
            "rule": ["set", ["object", { "port": "number", "protocol": "string" }]],
        }))
    }

    fn compared(wanted: serde_json::Value, got: serde_json::Value, shape: &Shape) -> Vec<Mismatch> {
        distinct(&mismatches(&value(wanted), &value(got), shape).unwrap())
    }

    #[test]
    fn each_attribute_is_named_with_how_it_differs_and_with_no_key() {
        let rule = |port, protocol| json!({ "port": port, "protocol": protocol });
        for (name, wanted, got, path, how) in [
            ("list", json!(["a", "b"]), json!(["b", "a"]), "list", Order),
            ("list", json!(["a", "a"]), json!(["a", "b"]), "list", Other),
            ("list", json!(["a"]), json!(["a", "b"]), "list", MoreElements),
            ("list", json!(null), json!([]), "list", NullAgainstEmpty),
            ("secret", json!("SECRET"), json!(""), "secret", Mask),
            ("n", json!(1), json!(null), "n", Dropped),
            ("tags", json!({ "KEY": "a" }), json!({ "KEY": "A" }), "tags", LetterCase),
            ("tags", json!({ "KEY": "a" }), json!({ "key": "a" }), "tags", LetterCase),
            (
                "rule",
                json!([rule(1, "TCP"), rule(2, "udp")]),
                json!([rule(2, "udp"), rule(1, "tcp")]),
                "rule.protocol",
                LetterCase,
            ),
        ] {
            assert_eq!(pairs(&compared(json!({ name: wanted }), json!({ name: got }), &thing())), [(path, how)]);
        }
    }

    #[test]
    fn unknowns_the_order_of_a_set_and_the_encoding_of_a_number_are_no_difference() {
        let wanted = json!({ "list": ["??", "b"], "n": 1, "rule": [{ "port": "??" }, { "port": 2 }] });
        let got = json!({ "list": ["a", "b"], "n": 1.0, "rule": [{ "port": 2 }, { "port": 1 }] });
        assert_eq!(compared(wanted, got, &thing()), []);
    }

    #[test]
    fn with_no_schema_nothing_below_the_top_is_named() {
        let found = compared(json!({ "a": [{ "KEY": "x" }, 1] }), json!({ "a": [1, { "KEY": "X" }] }), &Shape::Unknown);
        assert_eq!(pairs(&found), [("a", LetterCase)]);
    }

    #[test]
    fn two_huge_sets_with_nothing_in_common_are_given_up() {
        let set = |from: u32| value(json!({ "a": Vec::from_iter(from..from + 2000) }));
        assert!(mismatches(&set(0), &set(5000), &Shape::Unknown).is_err());
    }
}

//! Finds the attribute of a stored state that does not have the type that the provider now declares.

use serde_json::Value as Json;

use super::path_to;
use crate::checks::{Misfit, ValueType};
use crate::schema::Shape;

/// Parsed, a larger state could take too much memory.
const LARGEST_STATE: usize = 128 * 1024;

pub fn misfit(json: &[u8], shape: &Shape) -> Option<Misfit> {
    if json.len() > LARGEST_STATE {
        return None;
    }
    misfit_at("", &serde_json::from_slice(json).ok()?, shape)
}

fn misfit_at(path: &str, stored: &Json, shape: &Shape) -> Option<Misfit> {
    let declared = match (shape, stored) {
        (Shape::Unknown | Shape::Dynamic, _) | (_, Json::Null) => return None,
        (Shape::Object(attributes), Json::Object(members)) => {
            let mut attributes = attributes.iter();
            return attributes.find_map(|(name, it)| misfit_at(&path_to(path, name), members.get(name)?, &it.shape));
        }
        (Shape::Map(inner), Json::Object(members)) => {
            return members.values().find_map(|it| misfit_at(path, it, inner));
        }
        (Shape::List(inner) | Shape::Set(inner), Json::Array(items)) => {
            return items.iter().find_map(|item| misfit_at(path, item, inner));
        }
        // The SDKs convert what they can.
        (Shape::Text, Json::String(_) | Json::Number(_) | Json::Bool(_)) => return None,
        (Shape::Number, Json::Number(_)) | (Shape::Flag, Json::Bool(_)) => return None,
        (Shape::Number, Json::String(text)) if text.parse::<f64>().is_ok() => return None,
        (Shape::Flag, Json::String(text)) if ["true", "false", "1", "0"].contains(&text.as_str()) => return None,
        (Shape::Text, _) => ValueType::String,
        (Shape::Number, _) => ValueType::Number,
        (Shape::Flag, _) => ValueType::Bool,
        (Shape::List(_), _) => ValueType::List,
        (Shape::Set(_), _) => ValueType::Set,
        (Shape::Map(_), _) => ValueType::Map,
        (Shape::Object(_), _) => ValueType::Object,
    };
    let stored = match stored {
        Json::Bool(_) => ValueType::Bool,
        Json::Number(_) => ValueType::Number,
        Json::Array(_) => ValueType::List,
        Json::Object(_) => ValueType::Object,
        Json::String(_) | Json::Null => ValueType::String,
    };
    Some(Misfit { attribute: path.to_owned(), stored, declared })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing::*;

    #[test]
    fn only_a_value_that_cannot_be_converted_is_a_misfit() {
        let shape = shape(json!({ "n": "number", "parts": ["map", ["object", { "ports": ["set", "number"] }]] }));
        assert_eq!(misfit(br#"{"n":"1","gone":[],"parts":null}"#, &shape), None);
        let expected = Misfit { attribute: "parts.ports".into(), stored: ValueType::String, declared: ValueType::Set };
        assert_eq!(misfit(br#"{"parts":{"KEY":{"ports":"80"}}}"#, &shape), Some(expected));
    }
}

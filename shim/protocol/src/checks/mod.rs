//! Looks at the values of a call, and gives conclusions that hold none of them.

mod arguments;
mod call_values;
mod compare;
mod plan;
mod results;
mod stored_state;
mod texts;

pub use arguments::{argument_with_server, is_address_of, large_arguments, set_arguments, unknown_arguments};
pub use call_values::{CallValues, TooLarge};
pub use compare::{SizedMismatch, distinct, has_unknown, mismatches, mismatches_of_result};
pub use plan::{invalid_attributes, plan_tokens};
pub use results::{How, Misfit, Mismatch, PlanTokens, ValueType};
pub use stored_state::misfit;

use crate::value::Value;

/// The members of an object or a map.
fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    let members = value.as_map().map_or(&[][..], Vec::as_slice);
    members.iter().filter_map(|(key, member)| Some((key.as_str()?, member)))
}

fn path_to(parent: &str, name: &str) -> String {
    if parent.is_empty() { name.to_owned() } else { format!("{parent}.{name}") }
}

#[cfg(test)]
mod testing {
    pub use serde_json::json;

    pub use crate::checks::How::*;
    use crate::checks::{How, Mismatch};
    pub use crate::schema::testing::shape;
    use crate::value::{Value, from_json};

    /// `"??"` stands for an unknown.
    pub fn value(json: serde_json::Value) -> Value {
        fn mark(value: &mut Value) {
            match value {
                Value::Array(items) => items.iter_mut().for_each(mark),
                Value::Map(members) => members.iter_mut().for_each(|(_, member)| mark(member)),
                _ if value.as_str() == Some("??") => *value = Value::Ext(0, vec![0]),
                _ => {}
            }
        }
        let mut value = from_json(&json);
        mark(&mut value);
        value
    }

    pub fn pairs(mismatches: &[Mismatch]) -> Vec<(&str, How)> {
        mismatches.iter().map(|mismatch| (mismatch.attribute.as_str(), mismatch.how)).collect()
    }
}

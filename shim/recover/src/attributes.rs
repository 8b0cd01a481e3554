//! Writes a value from the wire as a state stores it. Only its type tells a number from a string, or a set from a list.

use std::collections::BTreeMap;

use protocol::value::{self, Value};
use serde_json::Value as Json;
use serde_json::value::RawValue;

/// `its_type` is as Terraform writes it, such as `["set", "string"]`. `None` if the value is not of that type.
pub fn stored(value: &Value, its_type: &Json) -> Option<Box<RawValue>> {
    RawValue::from_string(text(value, its_type)?).ok()
}

fn text(value: &Value, its_type: &Json) -> Option<String> {
    let inner = &its_type[1];
    let list = |items: Option<Vec<String>>| Some(format!("[{}]", items?.join(",")));
    match (its_type.as_str().or(its_type[0].as_str())?, value) {
        // The CLI stores a value that is still unknown as null.
        (_, Value::Nil | Value::Ext(..)) => Some("null".to_owned()),
        ("bool", Value::Boolean(flag)) => Some(flag.to_string()),
        ("string", Value::String(text)) => Some(Json::from(text.as_str()?).to_string()),
        ("number", _) => number(value),
        ("dynamic", _) => dynamic(value),
        ("list", Value::Array(items)) => list(items.iter().map(|item| text(item, inner)).collect()),
        ("set", Value::Array(items)) => {
            list(in_set_order(items, inner).into_iter().map(|item| text(item, inner)).collect())
        }
        ("tuple", Value::Array(items)) => {
            list(items.iter().enumerate().map(|(index, item)| text(item, &inner[index])).collect())
        }
        ("map", Value::Map(members)) => object(members, |_| inner),
        ("object", Value::Map(members)) if members.len() == inner.as_object()?.len() => {
            object(members, |name| &inner[name])
        }
        _ => None,
    }
}

/// One that a float cannot hold comes as its digits.
fn number(value: &Value) -> Option<String> {
    match value {
        Value::Integer(integer) => Some(integer.to_string()),
        Value::String(digits) => digits.as_str().filter(|it| it.parse::<f64>().is_ok()).map(String::from),
        other => other.as_f64().map(|float| float.to_string()),
    }
}

fn dynamic(value: &Value) -> Option<String> {
    let member = |name| value.as_map()?.iter().find(|(key, _)| key.as_str() == Some(name)).map(|(_, member)| member);
    let (its_type, inner) = match value.as_array().map(Vec::as_slice) {
        Some([its_type, inner]) => (serde_json::from_slice(its_type.as_slice()?).ok()?, inner),
        _ => (value::to_json(member("type")?), member("value")?),
    };
    Some(format!("{{\"value\":{},\"type\":{its_type}}}", text(inner, &its_type)?))
}

fn object<'a>(members: &[(Value, Value)], type_of: impl Fn(&str) -> &'a Json) -> Option<String> {
    let mut written = Vec::new();
    for (name, member) in by_name(members) {
        written.push(format!("{}:{}", Json::from(name), text(member, type_of(name))?));
    }
    Some(format!("{{{}}}", written.join(",")))
}

fn by_name(members: &[(Value, Value)]) -> BTreeMap<&str, &Value> {
    members.iter().map(|(name, member)| (name.as_str().unwrap_or_default(), member)).collect()
}

/// The order means nothing. It is the CLI's own, so that the next apply does not rewrite the state for it.
fn in_set_order<'a>(items: &'a [Value], item_type: &Json) -> Vec<&'a Value> {
    let mut items = Vec::from_iter(items);
    match item_type.as_str() {
        Some("string") => items.sort_by_key(|item| (item.is_nil(), item.as_str())),
        Some("number") => {
            let size = |item| number(item).and_then(|digits| digits.parse().ok()).unwrap_or(f64::INFINITY);
            items.sort_by(|one, other| size(one).total_cmp(&size(other)));
        }
        _ => items.sort_by_cached_key(|item| sort_key(item, item_type)),
    }
    items
}

/// cty sorts all other values by a text of this form.
fn sort_key(value: &Value, its_type: &Json) -> String {
    let inner = &its_type[1];
    let items = |items: Vec<&Value>| String::from_iter(items.into_iter().map(|item| sort_key(item, inner) + ";"));
    match (its_type.as_str().or(its_type[0].as_str()), value) {
        (_, Value::Nil) => "~".to_owned(),
        (_, Value::Boolean(flag)) => if *flag { "T" } else { "F" }.to_owned(),
        (Some("set"), Value::Array(all)) => format!("[{}]", items(in_set_order(all, inner))),
        (Some("list"), Value::Array(all)) => format!("[{}]", items(all.iter().collect())),
        (Some("map"), Value::Map(members)) => {
            let member = |(name, member)| format!("{}:{};", Json::from(name), sort_key(member, inner));
            format!("{{{}}}", String::from_iter(by_name(members).into_iter().map(member)))
        }
        (Some("object"), Value::Map(members)) => {
            let member = |(name, member)| sort_key(member, &inner[name]) + ";";
            format!("<{}>", String::from_iter(by_name(members).into_iter().map(member)))
        }
        _ => text(value, its_type).unwrap_or_default(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_type_decides_how_a_value_is_stored() {
        let its_type = json!(["object", {
            "big": "number", "digits": "string", "set": ["set", "number"], "list": ["list", "number"], "any": "dynamic",
        }]);
        let big = "123456789012345678901234567890.1";
        let mut sent = value::from_json(&json!({ "big": big, "digits": "1", "set": [10, 9.5], "list": [10, 9.5] }));
        assert!(stored(&sent, &its_type).is_none());
        let Value::Map(members) = &mut sent else { panic!() };
        let tuple = Value::Binary(br#"["tuple",["bool","string"]]"#.into());
        members
            .push(("any".into(), Value::Array(vec![tuple, Value::Array(vec![true.into(), Value::Ext(0, vec![0])])])));
        let any = r#"{"value":[true,null],"type":["tuple",["bool","string"]]}"#;
        let expected = format!(r#"{{"any":{any},"big":{big},"digits":"1","list":[10,9.5],"set":[9.5,10]}}"#);
        assert_eq!(stored(&sent, &its_type).unwrap().get(), expected);
    }
}

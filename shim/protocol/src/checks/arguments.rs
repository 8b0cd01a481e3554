//! Picks out the arguments of a configuration that are unknown, are large, or name a server.

use std::collections::BTreeMap;

use text::token::TokenKey;

use super::{has_unknown, members};
use crate::Rpc;
use crate::value::{self, Value, untyped};

const MOST_LARGE: usize = 3;

pub fn unknown_arguments(config: &Value) -> Vec<String> {
    members(config).filter(|(_, value)| has_unknown(value)).map(|(name, _)| name.to_owned()).collect()
}

/// Each with a token for its value. A block that is absent comes as an empty list.
pub fn set_arguments(config: &Value, key: Option<&TokenKey>) -> BTreeMap<String, String> {
    let token = |value: &Value| key.map(|key| key.token(&crate::value::encode(value))).unwrap_or_default();
    let is_set = |value: &Value| !value.is_nil() && value.as_array().is_none_or(|items| !items.is_empty());
    members(config).filter(|(_, value)| is_set(value)).map(|(name, value)| (name.to_owned(), token(value))).collect()
}

/// With their sizes, the largest first. A text counts with its own length, and anything else as it is on the wire.
pub fn large_arguments(rpc: Rpc, config: &Value) -> Vec<(String, u64)> {
    // Only these send their arguments to an API, whose limits are far below gRPC's.
    let smallest = if matches!(rpc, Rpc::ApplyResourceChange | Rpc::ReadDataSource) { 256 } else { 64 * 1024 };
    let size = |value: &Value| match untyped(value) {
        Value::Nil => 0,
        other => other.as_slice().map_or_else(|| value::encode(other).len(), <[u8]>::len),
    };
    let sizes = members(config).map(|(name, value)| (name, size(value))).filter(|&(_, size)| size >= smallest);
    let mut large: Vec<_> = sizes.map(|(name, size)| (name.to_owned(), size as u64)).collect();
    large.sort_by_key(|&(_, size)| std::cmp::Reverse(size));
    large.truncate(MOST_LARGE);
    large
}

/// `server` is a host, with or without a port.
pub fn argument_with_server(config: &Value, server: &str) -> Option<String> {
    fn holds(value: &Value, server: &str) -> bool {
        match value {
            Value::Array(items) => items.iter().any(|item| holds(item, server)),
            Value::Map(members) => members.iter().any(|(_, member)| holds(member, server)),
            // A database's host and port are often two arguments.
            other => other.as_str().is_some_and(|text| is_address_of(text, server) || Some(text) == host_of(server)),
        }
    }
    members(config).find(|(_, value)| holds(value, server)).map(|(name, _)| name.to_owned())
}

/// Whether the text is this server, or a URL on it.
pub fn is_address_of(text: &str, server: &str) -> bool {
    let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
    let authority = after_scheme.split(['/', '?']).next().unwrap_or_default();
    let place = authority.rsplit('@').next().unwrap_or_default();
    place.eq_ignore_ascii_case(server) || host_of(place).is_some_and(|host| host.eq_ignore_ascii_case(server))
}

fn host_of(server: &str) -> Option<&str> {
    server.rsplit_once(':').map(|(host, _)| host)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::checks::testing::*;

    #[test]
    fn an_argument_is_named_by_what_is_in_it_at_any_depth() {
        let config = value(json!({
            "a": "https://api.test.example/", "b": [{ "KEY": "https://u:p@api.test:8443/v1" }], "c": { "KEY": "??" },
            "d": "x".repeat(300),
        }));
        assert_eq!(argument_with_server(&config, "api.test:8443").as_deref(), Some("b"));
        assert_eq!(argument_with_server(&config, "api.test:1"), None);
        assert_eq!(unknown_arguments(&config), ["c"]);
        assert_eq!(large_arguments(Rpc::ApplyResourceChange, &config), [("d".to_owned(), 300)]);
    }
}

//! How the CLIs read the items of their config.

use os::environment::text_variable;

use super::super::hcl1::{Item, Value};

/// Blocks with one label, of which a later file's replaces an earlier one's.
pub const LABELLED: [&str; 3] = ["credentials", "credentials_helper", "host"];

pub fn children(item: &Item) -> &[Item] {
    match &item.value {
        Value::Block(items) => items,
        _ => &[],
    }
}

/// Replaces `$NAME` and `${NAME}`. Absent if one of them has no value.
pub fn expand_variables(path: &str) -> Option<String> {
    let variables = text::pattern(r"\$(?:\{([^}$]+)\}|(\w+))");
    let value = |found: &regex_lite::Captures| text_variable(found.get(1).or(found.get(2))?.as_str());
    let are_set = variables.captures_iter(path).all(|found| value(&found).is_some());
    are_set.then(|| {
        variables.replace_all(path, |found: &regex_lite::Captures| value(found).unwrap_or_default()).into_owned()
    })
}

//! Environment variables, of which an empty one counts as unset.

use std::ffi::OsString;

pub fn variable(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Like [`variable`], for a value that is text. Space around it is dropped.
pub fn text_variable(name: &str) -> Option<String> {
    let text = variable(name)?.to_string_lossy().trim().to_owned();
    if text.is_empty() { None } else { Some(text) }
}

//! The credentials in the environment. A variable counts as one by its name, or by the look of its value.

use std::path::Path;
use std::sync::LazyLock;

use super::values::{Secrecy, Value, Values};
use super::{shapes, words};

const PARTS_OF_NAMES: [&str; 6] = ["TOKEN", "SECRET", "PASSW", "PASSPHRASE", "CREDENTIAL", "APIKEY"];
/// Within a longer word, these mean something else.
const WORDS_OF_NAMES: [&str; 6] = ["KEY", "PASS", "PWD", "PAT", "AUTH", "COOKIE"];
const SHORTEST_GENERATED: usize = 6;
/// With more, it is a sentence or a command line.
const MOST_SPACES: usize = 2;

pub fn in_environment() -> &'static [Value] {
    static FOUND: LazyLock<Values> = LazyLock::new(|| {
        let variables = std::env::vars_os();
        among(variables.map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())))
    });
    &FOUND
}

pub(super) fn among(variables: impl IntoIterator<Item = (String, String)>) -> Values {
    let mut values = Values::default();
    for (name, value) in variables {
        if let Some(variable) = name.strip_prefix("TF_VAR_") {
            values.add(&format!("var.{variable}"), &value, Secrecy::Unmarked);
        } else if let Some(secrecy) = secrecy(&name, &value) {
            values.add(&format!("${name}"), &value, secrecy);
        }
    }
    values
}

fn secrecy(name: &str, value: &str) -> Option<Secrecy> {
    let is_a_setting =
        matches!(value, "true" | "false") || (words::is_number(value) && value.len() < SHORTEST_GENERATED);
    // Base64 can begin with a slash too, but not with a folder that exists.
    let is_a_path =
        || value.starts_with('/') && Path::new(value).ancestors().any(|it| it.parent().is_some() && it.exists());
    if is_a_setting || is_a_path() {
        return None;
    }
    if is_named_like_a_credential(name) {
        return Some(Secrecy::Secret);
    }
    (looks_generated(value) || !shapes::secrets(value).is_empty()).then_some(Secrecy::Unmarked)
}

pub fn is_named_like_a_credential(name: &str) -> bool {
    let name = name.to_uppercase();
    PARTS_OF_NAMES.iter().any(|part| name.contains(part)) || name.split('_').any(|word| WORDS_OF_NAMES.contains(&word))
}

fn looks_generated(value: &str) -> bool {
    let is_generated = |word: &str| word.len() >= SHORTEST_GENERATED && !words::is_plain(word);
    let is_rare = |character: char| character.is_ascii_punctuation() && !"-_./:,=".contains(character);
    value.matches(' ').count() <= MOST_SPACES && (words::words(value).any(is_generated) || value.contains(is_rare))
}

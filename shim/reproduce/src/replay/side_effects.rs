//! Finds what in a configuration would act for real even with every provider replaced.

use std::path::{Path, PathBuf};

use hcl_edit::structure::Body;
use os::files;
use serde_json::Value;
use terraform::{FileError, parse_hcl2};

/// The word that marks each side effect, and what it is.
const SIDE_EFFECTS: [(&str, &str); 4] = [
    ("provisioner", "a provisioner, which runs real commands"),
    ("terraform_remote_state", "a terraform_remote_state data source, which reads real state"),
    ("state_store", "a state store, which holds real state"),
    ("key_provider", "state encryption, which may call a real key service"),
];

/// The first side effect in the modules' files, and the file. A file that cannot be checked is an error.
pub fn find(modules: &[PathBuf]) -> Result<Option<(PathBuf, &'static str)>, FileError> {
    for path in modules.iter().flat_map(|folder| files::entries(folder)).filter(|path| path.is_file()) {
        let name = files::name(&path);
        let (native, is_json) = name.strip_suffix(".json").map_or((name, false), |native| (native, true));
        if !native.ends_with(".tf") && !native.ends_with(".tofu") {
            continue;
        }
        let text = files::read_text(&path).map_err(|source| FileError::Unreadable { path: path.clone(), source })?;
        let words = if is_json { json_words(&path, &text)? } else { native_words(&path, &text)? };
        if let Some((_, side_effect)) = SIDE_EFFECTS.iter().find(|(word, _)| words.iter().any(|found| found == word)) {
            return Ok(Some((path, side_effect)));
        }
    }
    Ok(None)
}

/// The names and first labels of the blocks, at any depth.
fn native_words(path: &Path, text: &str) -> Result<Vec<String>, FileError> {
    // A label can be spelled with escapes.
    let has_escapes = text.contains("\\u") || text.contains("\\U");
    let mut words = Vec::new();
    if has_escapes || SIDE_EFFECTS.iter().any(|(word, _)| text.contains(word)) {
        add_block_words(&parse_hcl2(path, text)?, &mut words);
    }
    Ok(words)
}

fn add_block_words(body: &Body, words: &mut Vec<String>) {
    for block in body.blocks() {
        words.push(block.ident.as_str().to_owned());
        if block.ident.as_str() == "data"
            && let Some(label) = block.labels.first()
        {
            words.push(label.as_str().to_owned());
        }
        add_block_words(&block.body, words);
    }
}

/// Every string that is a key. The text is scanned, because a parser would keep only one of two equal keys.
fn json_words(path: &Path, text: &str) -> Result<Vec<String>, FileError> {
    let mut words = Vec::new();
    let mut rest = text;
    while let Some(start) = rest.find('"') {
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let Some(Ok(Value::String(word))) = strings.next() else {
            let line = text[..text.len() - rest.len() + start].matches('\n').count() + 1;
            return Err(FileError::Malformed {
                path: path.to_owned(),
                line,
                problem: "this string is not valid JSON".into(),
            });
        };
        rest = &rest[start + strings.byte_offset()..];
        if rest.trim_start().starts_with(':') {
            words.push(word);
        }
    }
    Ok(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn side_effect(name: &str, text: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(name), text).unwrap();
        find(&[folder.path().to_owned()]).unwrap().is_some()
    }

    #[test]
    fn blocks_count_in_either_syntax_and_mere_words_do_not() {
        assert!(side_effect("a.tofu", "removed {\n provisioner \"local-exec\" {}\n}"));
        assert!(side_effect("a.tf", "check \"a\" {\n data \"terraform\\u005fremote_state\" \"b\" {}\n}"));
        assert!(side_effect("a.tf.json", r#"{"resource": {"a": {"b": {"pr\u006fvisioner": {}}}}, "resource": {}}"#));
        assert!(!side_effect(
            "a.tf",
            "# provisioner\nresource \"a\" \"provisioner\" { provisioner_name = \"provisioner\" }"
        ));
        assert!(!side_effect("a.tf.json", r#"{"locals": {"a": "provisioner"}}"#));
    }
}

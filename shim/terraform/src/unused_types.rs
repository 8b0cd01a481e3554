//! Which of a provider's types a command surely does not use.
//!
//! A type counts as used if its name stands anywhere in the configuration or the state, even in a comment. That needs
//! no parser, so no new syntax can hide a type.

use std::collections::{BTreeSet, HashSet};
use std::fs::File;
use std::io::{self, BufRead as _, BufReader, Read as _};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use os::files::{self, Identity};
use regex_lite::Regex;
use text::pattern;
use text::token::fingerprint;

use super::invocation::Invocation;
use super::{modules, workdir};

const SOURCE_ENDINGS: [&str; 4] = [".tf", ".tf.json", ".tofu", ".tofu.json"];
const STATE_FILE: &str = "terraform.tfstate";
const WORKSPACES: &str = "terraform.tfstate.d";
/// Past this, reading a file could take longer than the CLI would over the whole schema.
const LARGEST_FILE: u64 = 64 * 1024 * 1024;

/// Each follows "because".
#[derive(Debug, thiserror::Error)]
pub enum Doubt {
    #[error("this command may need any type")]
    Subcommand,
    #[error("a saved plan may have any type")]
    SavedPlan,
    #[error("an import may bring any type")]
    Import,
    #[error("the state is not in a local file")]
    RemoteState,
    #[error("the state is encrypted, or in an unknown form")]
    OpaqueState,
    #[error("the configuration spells a letter as an escape")]
    Escape,
    #[error("the configuration or the state changed as the command began")]
    Changed,
    #[error("a file of the configuration or the state is too large")]
    TooLarge,
    #[error("the configuration or the state cannot be read ({})", .0.kind())]
    Unreadable(#[from] io::Error),
}

/// Differs after any change to the files that [`among`] reads. `directory` is where the CLI works.
pub fn stamp(invocation: &Invocation, directory: &Path) -> String {
    let sources = source_files(directory).unwrap_or_default();
    let states = state_files(invocation, directory).unwrap_or_default();
    // The CLI makes an empty state in order to lock it.
    let has_content = |path: &PathBuf| path.metadata().is_ok_and(|file| file.len() > 0);
    let identities = sources.into_iter().chain(states).filter(has_content).map(|path| Identity::of(&path).ok());
    let sorted: BTreeSet<_> = identities.map(|identity| format!("{identity:?}")).collect();
    fingerprint(format!("{sorted:?}"), 16)
}

/// `stamp_at_start` is from before the CLI began, where we were there by then.
pub fn among(
    types: HashSet<String>,
    invocation: &Invocation,
    directory: &Path,
    stamp_at_start: Option<String>,
) -> Result<HashSet<String>, Doubt> {
    let before = stamp_at_start.unwrap_or_else(|| stamp(invocation, directory));
    let unused = read_unused(types, invocation, directory)?;
    if stamp(invocation, directory) == before { Ok(unused) } else { Err(Doubt::Changed) }
}

fn read_unused(
    mut types: HashSet<String>,
    invocation: &Invocation,
    directory: &Path,
) -> Result<HashSet<String>, Doubt> {
    let states = match invocation.subcommand.as_str() {
        _ if invocation.effective.has_operands() => return Err(doubt_of_operands(invocation)),
        "validate" if !has_tests(invocation, directory) => Vec::new(),
        "plan" | "apply" | "destroy" | "refresh" => state_files(invocation, directory)?,
        _ => return Err(Doubt::Subcommand),
    };
    types.retain(|name| name.chars().all(is_in_a_word));
    for path in source_files(directory)? {
        read_lines(&path, |line| {
            remove_named(&mut types, line);
            doubt_in_source(line).map_or(Ok(()), Err)
        })?;
    }
    for path in states.iter().filter(|path| path.exists()) {
        let mut is_plain = path.metadata()?.len() == 0;
        read_lines(path, |line| {
            remove_named(&mut types, line);
            is_plain |= line.contains("\"resources\"");
            Ok(())
        })?;
        if !is_plain {
            return Err(Doubt::OpaqueState);
        }
    }
    // An option such as `-target` or `-replace` can name a type too.
    invocation.effective.values().for_each(|value| remove_named(&mut types, value));
    Ok(types)
}

fn doubt_of_operands(invocation: &Invocation) -> Doubt {
    match invocation.subcommand.as_str() {
        "apply" => Doubt::SavedPlan,
        "import" => Doubt::Import,
        _ => Doubt::Subcommand,
    }
}

/// `validate` also reads tests and queries.
fn has_tests(invocation: &Invocation, directory: &Path) -> bool {
    let test_folder = directory.join(invocation.effective.value_of("test-directory").unwrap_or("tests"));
    let is_a_test =
        |path: &PathBuf| [".tftest.", ".tofutest.", ".tfquery."].iter().any(|it| files::name(path).contains(it));
    [directory, &test_folder].into_iter().flat_map(files::entries).any(|path| is_a_test(&path))
}

fn source_files(directory: &Path) -> io::Result<HashSet<PathBuf>> {
    let mut folders: HashSet<_> = modules::installed(&workdir::data_folder(directory))?.into_values().collect();
    folders.insert(".".into());
    let is_source = |path: &PathBuf| {
        let name = path.to_string_lossy();
        SOURCE_ENDINGS.iter().any(|ending| name.ends_with(ending)) && path.is_file()
    };
    Ok(folders.iter().flat_map(|folder| files::entries(&directory.join(folder))).filter(is_source).collect())
}

/// Those of every workspace, which spares us working out the one in use.
fn state_files(invocation: &Invocation, directory: &Path) -> Result<Vec<PathBuf>, Doubt> {
    let record = workdir::backend_record(directory);
    if !matches!(record["backend"]["type"].as_str(), None | Some("local")) || !record["state_store"].is_null() {
        return Err(Doubt::RemoteState);
    }
    let configured = |name| record["backend"]["config"][name].as_str();
    let named = ["state", "state-out"].map(|option| invocation.effective.value_of(option));
    let single = [Some(STATE_FILE), configured("path")].into_iter().chain(named).flatten();
    let mut paths: Vec<_> = single.map(|path| directory.join(path)).collect();
    for workspaces in [Some(WORKSPACES), configured("workspace_dir")].into_iter().flatten() {
        paths.extend(files::entries(&directory.join(workspaces)).iter().map(|folder| folder.join(STATE_FILE)));
    }
    Ok(paths)
}

fn read_lines(path: &Path, mut each: impl FnMut(&str) -> Result<(), Doubt>) -> Result<(), Doubt> {
    if path.metadata()?.len() > LARGEST_FILE || !path.is_file() {
        return Err(Doubt::TooLarge);
    }
    for line in BufReader::new(File::open(path)?.take(LARGEST_FILE)).split(b'\n') {
        each(&String::from_utf8_lossy(&line?))?;
    }
    Ok(())
}

fn is_in_a_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn remove_named(types: &mut HashSet<String>, text: &str) {
    for word in text.split(|character| !is_in_a_word(character)).filter(|word| !word.is_empty()) {
        types.remove(word);
    }
}

fn doubt_in_source(line: &str) -> Option<Doubt> {
    static IMPORT_BLOCK: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\bimport\s*(\{|/\*)|"import"\s*(:|$)"#));
    static ESCAPED_LETTER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\\u(0000)?00(3\d|[4-7])"));
    if line.contains("import") && IMPORT_BLOCK.is_match(line) {
        return Some(Doubt::Import);
    }
    (line.contains('\\') && ESCAPED_LETTER.is_match(line)).then_some(Doubt::Escape)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The unused ones of `a_one` and `a_two`, or the doubt.
    fn unused(line: &str, files: &[(&str, &str)]) -> String {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            files::ensure_folder(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let invocation = Invocation::parse(&line.split(' ').map(Into::into).collect::<Vec<_>>());
        match among(["a_one", "a_two", "a-b_three"].map(String::from).into(), &invocation, root.path(), None) {
            Ok(types) => Vec::from_iter(BTreeSet::from_iter(types)).join(" "),
            Err(doubt) => format!("{doubt:?}"),
        }
    }

    const STATE: &str = r#"{"resources":[{"type":"a_one"}]}"#;
    const BACKEND: &str = ".terraform/terraform.tfstate";

    #[test]
    fn a_type_is_used_wherever_it_is_named() {
        let manifest = (".terraform/modules/modules.json", r#"{"Modules":[{"Key":"m","Dir":"far/m"}]}"#);
        let local = r#"{"backend":{"type":"local","config":{"path":"p","workspace_dir":"w"}}}"#;
        for (line, files) in [
            ("plan", &[("main.tf", "moved { from = module.m.a_one.x }\n# a_twofold")][..]),
            ("validate", &[manifest, ("far/m/a.tofu.json", r#"{"data":{"a_one":{}}}"#)]),
            ("destroy", &[("terraform.tfstate.d/prod/terraform.tfstate", STATE)]),
            ("plan -state other", &[("other", STATE)]),
            ("plan", &[(BACKEND, local), ("p", STATE)]),
            ("plan", &[(BACKEND, local), ("w/prod/terraform.tfstate", STATE)]),
            ("apply -replace=a_one.x", &[]),
        ] {
            assert_eq!(unused(line, files), "a_two", "{line} {files:?}");
        }
    }

    #[test]
    fn a_change_since_the_start_is_a_doubt_and_the_clis_own_lock_is_none() {
        let invocation = Invocation::parse(&["plan".into()]);
        let after = |name: &str, text: Option<&str>| {
            let root = tempfile::tempdir().unwrap();
            std::fs::write(root.path().join("a.tf"), "a_one").unwrap();
            let at_start = stamp(&invocation, root.path());
            let path = root.path().join(name);
            text.map_or_else(|| std::fs::remove_file(&path), |text| std::fs::write(&path, text)).unwrap();
            among(["a_one".into()].into(), &invocation, root.path(), Some(at_start)).map_err(|it| format!("{it:?}"))
        };
        for (name, text) in [("a.tf", None), ("a.tf", Some("")), ("a.tf", Some("a")), (STATE_FILE, Some(STATE))] {
            assert_eq!(after(name, text), Err("Changed".into()), "{name} {text:?}");
        }
        for (name, text) in [(STATE_FILE, ""), (".terraform.tfstate.lock.info", "{}")] {
            assert_eq!(after(name, Some(text)), Ok(HashSet::new()), "{name}");
        }
    }

    #[test]
    fn where_a_type_could_hide_none_is_unused() {
        for (line, file, doubt) in [
            ("providers schema -json", ("a", ""), "Subcommand"),
            ("validate", ("tests/a.tftest.hcl", ""), "Subcommand"),
            ("apply saved", ("a", ""), "SavedPlan"),
            ("import a_one.x id", ("a", ""), "Import"),
            ("plan", ("a.tf", "import {\n}"), "Import"),
            ("plan", ("a.tf.json", "{\"import\"\n:[]}"), "Import"),
            ("plan", ("a.tf", r#"resource "a_\u006fne" "x" {}"#), "Escape"),
            ("plan", (BACKEND, r#"{"backend":{"type":"s3"}}"#), "RemoteState"),
            ("plan", ("terraform.tfstate", r#"{"encrypted_data":"AA=="}"#), "OpaqueState"),
        ] {
            assert_eq!(unused(line, &[file]), doubt, "{line} {file:?}");
        }
    }
}

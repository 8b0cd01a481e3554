//! The version constraints of a whole configuration, which the CLI does not check for an overridden provider.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use os::files;
use protocol::address::Address;
use protocol::cli::Cli;
use semver::Version;
use text::describe;

use super::constraint::Constraint;
use super::declarations::{Argument, Configured, Declarations, Depth, Required};
use super::modules;

/// What the CLI would say of a locked version.
#[derive(Debug, PartialEq)]
pub enum VersionVerdict {
    Allowed,
    RuledOut {
        constraint: String,
        file: PathBuf,
    },
    /// It is a prerelease, and no constraint names it exactly.
    UnnamedPrerelease,
    Unsure(String),
}

#[derive(Default)]
pub struct Requirements {
    constraints: Vec<Requirement>,
    /// Every provider that the configuration asks for, with a constraint or without.
    needed: BTreeSet<Address>,
    /// The first reason for which a constraint may have been missed.
    gap: Option<String>,
}

struct Requirement {
    provider: Address,
    version: Argument,
    file: PathBuf,
}

impl Requirements {
    /// Follows the module calls from the root, as the CLI does.
    pub fn read(directory: &Path, data_folder: &Path, cli: Cli, depth: Depth) -> Self {
        let folders = modules::installed(data_folder).unwrap_or_default();

        let mut requirements = Self::default();
        let mut calls_by_folder = HashMap::new();
        let mut waiting = vec![(String::new(), directory.to_owned())];
        while let Some((key_prefix, folder)) = waiting.pop() {
            let calls = calls_by_folder.entry(folder).or_insert_with_key(|folder| requirements.add(folder, cli, depth));
            for name in calls.iter() {
                let key = format!("{key_prefix}{name}");
                match folders.get(&key) {
                    Some(folder) => waiting.push((format!("{key}."), directory.join(folder))),
                    None => requirements.note_gap(format!("the module {key} is not installed")),
                }
            }
        }
        requirements
    }

    /// Adds one module, and gives the names of those that it calls.
    fn add(&mut self, folder: &Path, cli: Cli, depth: Depth) -> BTreeSet<String> {
        let mut module = Module::default();
        for path in source_files(folder, cli) {
            match Declarations::read(&path, depth) {
                Ok(declarations) => module.merge(declarations, &path),
                Err(error) => self.note_gap(describe(&error)),
            }
        }
        let required = module.required.values().map(|(entry, file)| (&entry.name, &entry.version, file));
        let configured = module.configured.iter().map(|(block, file)| (&block.name, &block.version, file));
        for (name, version, file) in required.chain(configured) {
            let Some(provider) = module.provider_named(name, cli) else {
                self.note_gap(format!("the source of {name} in {} is not a plain address", file.display()));
                continue;
            };
            self.needed.insert(provider.clone());
            self.constraints.push(Requirement { provider, version: version.clone(), file: file.clone() });
        }
        self.needed.extend(module.implied.iter().filter_map(|name| module.provider_named(name, cli)));
        module.calls
    }

    fn note_gap(&mut self, reason: String) {
        self.gap.get_or_insert(reason);
    }

    pub fn needs(&self, provider: &Address) -> bool {
        self.needed.contains(provider)
    }

    pub fn verdict(&self, provider: &Address, version: &Version) -> VersionVerdict {
        let mut doubt = self.gap.clone();
        let mut is_named = false;
        for requirement in self.constraints.iter().filter(|requirement| requirement.provider == *provider) {
            let file: PathBuf = requirement.file.components().collect();
            let parsed = match &requirement.version {
                Argument::Absent => continue,
                Argument::Computed => None,
                Argument::Text(text) => Constraint::parse(text).map(|constraint| (constraint, text)),
            };
            match parsed {
                Some((constraint, _)) if constraint.allows(version) => is_named |= constraint.names(version),
                // A file that we could not read may override this one.
                Some(_) if self.gap.is_some() => {}
                Some((_, text)) => return VersionVerdict::RuledOut { constraint: text.clone(), file },
                None => {
                    doubt = Some(format!("its constraint in {} is not in a form that tfshim reads", file.display()))
                }
            }
        }
        match doubt {
            Some(reason) => VersionVerdict::Unsure(reason),
            None if !version.pre.is_empty() && !is_named && self.needed.contains(provider) => {
                VersionVerdict::UnnamedPrerelease
            }
            None => VersionVerdict::Allowed,
        }
    }
}

/// The declarations of a module's files, each with the file that it came from.
#[derive(Default)]
struct Module {
    required: BTreeMap<String, (Required, PathBuf)>,
    configured: Vec<(Configured, PathBuf)>,
    calls: BTreeSet<String>,
    implied: BTreeSet<String>,
}

impl Module {
    /// Only an override file may declare something again, so a later declaration always replaces an earlier one.
    fn merge(&mut self, declarations: Declarations, file: &Path) {
        for entry in declarations.required {
            self.required.insert(entry.name.clone(), (entry, file.to_owned()));
        }
        for block in declarations.configured {
            // A block that gives no version leaves the earlier one in force.
            if block.version != Argument::Absent {
                self.configured.retain(|(earlier, _)| earlier.name != block.name || earlier.alias != block.alias);
            }
            self.configured.push((block, file.to_owned()));
        }
        self.calls.extend(declarations.module_calls);
        self.implied.extend(declarations.implied);
    }

    fn provider_named(&self, name: &str, cli: Cli) -> Option<Address> {
        match self.required.get(name).map(|(entry, _)| &entry.source) {
            Some(Argument::Text(source)) => Address::parse(source, cli),
            Some(Argument::Computed) => None,
            Some(Argument::Absent) | None => Address::parse(name, cli),
        }
    }
}

/// The files that the CLI loads, with the override files last.
fn source_files(folder: &Path, cli: Cli) -> Vec<PathBuf> {
    let mut primary = Vec::new();
    let mut overrides = Vec::new();
    for path in files::entries(folder) {
        let Some(stem) = loaded_stem(&path, cli) else { continue };
        if stem == "override" || stem.ends_with("_override") {
            overrides.push(path);
        } else {
            primary.push(path);
        }
    }
    primary.append(&mut overrides);
    primary
}

/// The name up to its extension, if the CLI loads this file. For OpenTofu, `x.tofu` hides `x.tf`.
fn loaded_stem(path: &Path, cli: Cli) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    let (native, json) = name.strip_suffix(".json").map_or((&*name, ""), |native| (native, ".json"));
    let (stem, extension) = native.rsplit_once('.')?;
    let is_loaded = match extension {
        "tf" => cli == Cli::Terraform || !path.with_file_name(format!("{stem}.tofu{json}")).exists(),
        "tofu" => cli == Cli::Tofu,
        _ => false,
    };
    (is_loaded && !name.starts_with('.') && !path.is_dir()).then(|| stem.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(files: &[(&str, &str)], version: &str) -> VersionVerdict {
        let root = tempfile::tempdir().unwrap();
        for (name, text) in files {
            let path = root.path().join(name);
            files::ensure_folder(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let requirements =
            Requirements::read(root.path(), &root.path().join("data"), Cli::Terraform, Depth::ImpliedProvidersToo);
        requirements.verdict(&Address::parse("a", Cli::Terraform).unwrap(), &version.parse().unwrap())
    }

    #[test]
    fn a_repeated_json_key_is_a_repeated_block() {
        let json = r#"{"provider": {"a": {"version": "1.0.0"}}, "provider": {"b": [{"version": "2.0.0"}]}}"#;
        assert!(matches!(verdict(&[("main.tf.json", json)], "2.0.0"), VersionVerdict::RuledOut { .. }));
    }

    #[test]
    fn a_prerelease_that_only_the_state_needs_is_allowed() {
        assert_eq!(
            verdict(&[("main.tf", r#"resource "a_thing" "x" {}"#)], "1.0.0-rc1"),
            VersionVerdict::UnnamedPrerelease
        );
        assert_eq!(verdict(&[("main.tf", r#"resource "b_thing" "x" {}"#)], "1.0.0-rc1"), VersionVerdict::Allowed);
    }

    #[test]
    fn what_cannot_be_read_gives_no_verdict() {
        for text in [r#"provider "a" { version = "${"1"}.0" }"#, r#"module "m" { source = "./m" }"#, "provider \"a\" {"]
        {
            assert!(matches!(verdict(&[("main.tf", text)], "1.0.0"), VersionVerdict::Unsure(_)), "{text}");
        }
    }
}

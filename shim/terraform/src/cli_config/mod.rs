//! The user's CLI configuration, merged into one file with our overrides added.
//!
//! `TF_CLI_CONFIG_FILE` hides the main file and the whole configuration folder, and there is no way to include them.
//! So the file that we point it at must hold all that they did, tokens included.

mod checks;
mod items;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use items::{LABELLED, children, expand_variables};
use os::environment::variable;
use os::files;
use protocol::address::Address;
use protocol::cli::Cli;

use super::config_folder::config_folder;
use super::hcl1::{self, Item, Value};
use super::{FileError, mirrors};
use crate::config_folder::tofu_xdg_folder;

pub const VARIABLE: &str = "TF_CLI_CONFIG_FILE";
const GENERATED: &str = "tfshim.tfrc";
/// Beside a generated file: the value that `VARIABLE` had before.
const ORIGIN: &str = "tfshim.origin";
/// Beside a generated file: the same configuration with none of our overrides.
const WITHOUT_OVERRIDES: &str = "without-overrides.tfrc";
/// Beside an install's file: the files that its tokens came from.
const TOKEN_SOURCES: &str = "tfshim.sources";

#[derive(Clone)]
pub struct CliConfig {
    cli: Cli,
    items: Vec<Item>,
    pub files: Vec<PathBuf>,
}

/// The user's own value of `VARIABLE`, even where ours has taken its place.
fn users_variable() -> Option<OsString> {
    let current = variable(VARIABLE)?;
    if files::name(Path::new(&current)) != GENERATED {
        return Some(current);
    }
    let origin = std::fs::read(Path::new(&current).with_file_name(ORIGIN)).unwrap_or_default();
    if origin.is_empty() { None } else { Some(files::path_from_bytes(&origin).into()) }
}

/// Gives a command the user's own configuration back.
pub fn restore(command: &mut Command) {
    match users_variable() {
        Some(path) => command.env(VARIABLE, path),
        None if variable(VARIABLE).is_some() => command.env_remove(VARIABLE),
        None => command,
    };
}

fn only_source() -> Option<PathBuf> {
    users_variable().or_else(|| variable("TERRAFORM_CONFIG")).map(PathBuf::from)
}

fn sources(cli: Cli) -> Vec<PathBuf> {
    if let Some(only) = only_source() {
        return vec![only];
    }
    let mut sources = Vec::new();
    if let Some(main) = main_file(cli) {
        sources.push(main);
    }
    if let Some(folder) = config_folder(cli) {
        let is_config = |path: &PathBuf| [".tfrc", ".tfrc.json"].iter().any(|end| files::name(path).ends_with(end));
        sources.extend(files::entries(&folder).into_iter().filter(is_config));
    }
    sources
}

fn main_file(cli: Cli) -> Option<PathBuf> {
    let mut candidates = Vec::new();
    if let Some(home) = std::env::home_dir() {
        if cli == Cli::Tofu {
            candidates.push(home.join(".tofurc"));
        }
        candidates.push(home.join(".terraformrc"));
    }
    if let Some(folder) = tofu_xdg_folder(cli) {
        candidates.push(folder.join("tofurc"));
    }
    candidates.into_iter().find(|path| path.exists())
}

impl CliConfig {
    /// The user's own, also under an install.
    pub fn load(cli: Cli) -> Result<Self, FileError> {
        Self::load_files(cli, sources(cli))
    }

    /// What a CLI that is started without us would read.
    pub fn load_as_named(cli: Cli) -> Result<Self, FileError> {
        Self::load_files(cli, variable(VARIABLE).map_or_else(|| sources(cli), |named| vec![named.into()]))
    }

    fn load_files(cli: Cli, paths: Vec<PathBuf>) -> Result<Self, FileError> {
        let mut config = Self { cli, items: Vec::new(), files: Vec::new() };
        for path in paths {
            let bytes = match std::fs::read(&path) {
                Ok(bytes) => bytes,
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                Err(source) => return Err(FileError::Unreadable { path, source }),
            };
            match checks::parse_as_the_cli_would(&bytes, cli) {
                Ok(items) => config.merge(items),
                Err(error) => {
                    return Err(FileError::Malformed { path, line: error.line, problem: error.problem.into() });
                }
            }
            config.files.push(path);
        }
        Ok(config)
    }

    /// The file that a variable names, if it does not exist. The CLI warns of that.
    pub fn missing_file(&self) -> Option<PathBuf> {
        only_source().filter(|_| self.files.is_empty())
    }

    /// Follows the CLIs' rules for settings that two files both have.
    fn merge(&mut self, file: Vec<Item>) {
        let file: Vec<_> = file.into_iter().flat_map(with_labels).collect();
        let unset = |value: &Value| match value {
            Value::Text(text) | Value::Bare(text) => text.is_empty() || text == "false",
            _ => false,
        };
        self.items.retain(|earlier| {
            let replaceable = LABELLED.contains(&earlier.name()) || unset(&earlier.value);
            !(replaceable && file.iter().any(|later| later.keys == earlier.keys))
        });
        let earlier_count = self.items.len();
        for item in file {
            let is_setting = matches!(item.value, Value::Text(_) | Value::Bare(_));
            if !(is_setting && self.items[..earlier_count].iter().any(|earlier| earlier.keys == item.keys)) {
                self.items.push(item);
            }
        }
    }

    /// The folders of the user's own `dev_overrides`, as the CLI would read them from `directory`.
    pub fn dev_overrides(&self, directory: &Path) -> BTreeMap<Address, PathBuf> {
        let mut folders = BTreeMap::new();
        let Some(position) = self.installation_block() else { return folders };
        let blocks = children(&self.items[position]).iter().filter(|method| method.name() == "dev_overrides");
        for entry in blocks.flat_map(children) {
            let Value::Text(path) = &entry.value else { continue };
            let Some(address) = Address::parse(entry.name(), self.cli) else { continue };
            let expanded = expand_variables(path).filter(|_| self.cli == Cli::Terraform);
            folders.insert(address, directory.join(expanded.as_ref().unwrap_or(path)));
        }
        folders
    }

    /// Takes a provider out of `dev_overrides`.
    pub fn remove_override(&mut self, provider: &Address) {
        let cli = self.cli;
        let Some(position) = self.installation_block() else { return };
        let Value::Block(methods) = &mut self.items[position].value else { return };
        for method in methods.iter_mut().filter(|method| method.name() == "dev_overrides") {
            if let Value::Block(entries) = &mut method.value {
                entries.retain(|entry| Address::parse(entry.name(), cli).as_ref() != Some(provider));
            }
        }
        methods.retain(|method| method.name() != "dev_overrides" || !children(method).is_empty());
        // A block with no method would leave `init` nowhere to look.
        if methods.is_empty() {
            self.items.remove(position);
        }
    }

    pub fn add_overrides(&mut self, overrides: &BTreeMap<Address, PathBuf>) {
        for provider in overrides.keys() {
            self.remove_override(provider);
        }
        let position = self.installation_block();
        let methods = match position {
            Some(position) => children(&self.items[position]).to_vec(),
            None => mirrors::implied_methods(self.cli),
        };
        let (own, mut methods): (Vec<_>, Vec<_>) =
            methods.into_iter().partition(|method| method.name() == "dev_overrides");
        let mut entries: Vec<_> = own.iter().flat_map(children).cloned().collect();
        for (address, path) in overrides {
            entries.push(Item::new(address.to_string(), Value::Text(path.display().to_string())));
        }
        methods.insert(0, Item::new("dev_overrides", Value::Block(entries)));
        let block = Item::new("provider_installation", Value::Block(methods));
        match position {
            Some(position) => self.items[position] = block,
            None => self.items.push(block),
        }
    }

    /// With more than one such block, the CLIs complain and use the first.
    fn installation_block(&self) -> Option<usize> {
        self.items.iter().position(|item| item.name() == "provider_installation")
    }

    /// Writes the configuration into `folder`, and returns the file's path.
    pub fn write(&self, folder: &Path) -> io::Result<PathBuf> {
        let origin = users_variable().map(std::path::absolute).transpose()?.unwrap_or_default();
        files::replace(&folder.join(ORIGIN), origin.as_os_str().as_encoded_bytes())?;
        files::replace(&folder.join(GENERATED), self.render().as_bytes())?;
        Ok(folder.join(GENERATED))
    }

    /// Keeps this configuration ready for [`withdraw_overrides`]. One that came from a single file is a link to that, so
    /// that no copy of a token stays for as long as a provisioner's job runs.
    pub fn write_for_descendants(&self, folder: &Path) -> io::Result<()> {
        let path = folder.join(WITHOUT_OVERRIDES);
        match (self.missing_file().as_ref(), &self.files[..]) {
            (Some(only), _) | (None, [only]) => files::link(&path, &std::path::absolute(only)?),
            _ => files::replace(&path, self.render().as_bytes()),
        }
    }

    /// Lets [`refresh_tokens`] find the user's files again, whatever its environment.
    pub fn note_sources(&self, folder: &Path) -> io::Result<()> {
        let mut paths = self.files.clone();
        if only_source().is_none() {
            let of_login = config_folder(self.cli).map(|folder| folder.join("credentials.tfrc.json"));
            paths.extend(of_login.filter(|path| !self.files.contains(path)));
        }
        let paths = paths.iter().map(|path| Ok(std::path::absolute(path)?.into_os_string().into_encoded_bytes()));
        files::replace(&folder.join(TOKEN_SOURCES), &paths.collect::<io::Result<Vec<_>>>()?.join(&0))
    }

    fn render(&self) -> String {
        format!("# Written by tfshim from your own CLI configuration. Edit that one.\n{}", hcl1::render(&self.items))
    }
}

/// For when the CLI has read its configuration, which it does once. Its provisioners inherit the file's path, and an
/// `init` of theirs would skip each provider that the file overrides.
pub fn withdraw_overrides(folder: &Path) {
    // It fails from the second time on.
    let _ = std::fs::rename(folder.join(WITHOUT_OVERRIDES), folder.join(GENERATED));
}

/// Makes the tokens in an install's file those that the user's files have now, as after a `login` or a `logout`.
pub fn refresh_tokens(folder: &Path) -> io::Result<()> {
    let sources = std::fs::read(folder.join(TOKEN_SOURCES))?;
    let sources = sources.split(|&byte| byte == 0).map(files::path_from_bytes).collect();
    // OpenTofu accepts all that Terraform does.
    let load = |paths| CliConfig::load_files(Cli::Tofu, paths).map_err(io::Error::other);
    let (users, mut installed) = (load(sources)?, load(vec![folder.join(GENERATED)])?);
    let is_token = |item: &Item| item.name() == "credentials";
    let tokens: Vec<_> = users.items.into_iter().filter(is_token).collect();
    if installed.items.extract_if(.., |item| is_token(item)).collect::<Vec<_>>() == tokens {
        return Ok(());
    }
    installed.items.extend(tokens);
    files::replace(&folder.join(GENERATED), installed.render().as_bytes())
}

/// Turns `credentials { "host" { … } }`, which is how JSON must say it, into `credentials "host" { … }`.
fn with_labels(item: Item) -> Vec<Item> {
    let nested = children(&item).iter().all(|child| matches!(child.value, Value::Block(_)));
    if item.keys.len() > 1 || !LABELLED.contains(&item.name()) || !nested {
        return vec![item];
    }
    children(&item)
        .iter()
        .map(|child| Item { keys: [&item.keys[..], &child.keys].concat(), value: child.value.clone() })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_merge_as_they_do_for_the_cli() {
        let mut config = CliConfig { cli: Cli::Terraform, items: Vec::new(), files: Vec::new() };
        for text in [
            "plugin_cache_dir = \"/first\"\ndisable_checkpoint = false\ncredentials \"a.test\" { token = \"old\" }",
            r#"{"plugin_cache_dir": "/second", "disable_checkpoint": true, "credentials": {"a.test": {"token": "new"}}}"#,
        ] {
            config.merge(hcl1::parse(text).unwrap());
        }
        let merged = "plugin_cache_dir = \"/first\"\ndisable_checkpoint = true\n\
            credentials \"a.test\" {\n  token = \"new\"\n}\n";
        assert_eq!(hcl1::render(&config.items), merged);
    }
}

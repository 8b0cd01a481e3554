//! Lasting overrides, under which plain `terraform` is traced and each of its commands is a run.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use journal::Home;
use os::environment::variable;
use os::files;
use protocol::address::Address;
use protocol::cli::Cli;
use terraform::FileError;
use terraform::cli_config::{self, CliConfig};
use terraform::invocation::ConstraintCheck;
use terraform::workdir::Workdir;
use text::token::fingerprint;

use super::assignment::{Assignment, Scope};
use super::known_locks::KnownLocks;
use super::overrides;
use super::real_cli::likely_cli;
use super::settings::Settings;
use crate::messages::say;

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("there is nothing to trace: {0}. With --provider ADDRESS, an install can be made in any directory")]
    NothingToTrace(String),
    #[error(
        "Terraform cannot use an override under {}, because of the `$` or a byte that is not text; choose another \
         --home",
        .0.display()
    )]
    UnusableHome(PathBuf),
    #[error("cannot write to {}; choose another --home", path.display())]
    Write { path: PathBuf, source: io::Error },
}

pub fn folder_for(home: &Home, directory: &Path) -> PathBuf {
    home.installs().join(fingerprint(directory.as_os_str().as_encoded_bytes(), 8))
}

/// Returns the path of the CLI configuration to use.
pub fn install(home: &Home, settings: &Settings, directory: &Path) -> Result<PathBuf, InstallError> {
    let cli = likely_cli(directory);
    let mut config = CliConfig::load(cli)?;
    let workdir = Workdir::open(directory, cli, ConstraintCheck::Skipped)?;
    let mut chosen = overrides::choose(settings, cli, &workdir, &config);
    add_for_any_directory(&mut chosen, settings, cli);
    if let Some(reason) = overrides::spare_state_store(&mut chosen, &workdir) {
        say(format!("not traced: {reason}"));
    }
    if chosen.is_empty() {
        return Err(InstallError::NothingToTrace(overrides::explain_none(settings, cli, &workdir, &config)));
    }
    let root = folder_for(home, directory);
    if root.to_str().is_none_or(|root| root.contains('$')) {
        return Err(InstallError::UnusableHome(home.path().to_owned()));
    }
    if let Some(missing) = config.missing_file() {
        say(format!(
            "your CLI configuration {} does not exist, so the install has none of its settings",
            missing.display()
        ));
    }
    KnownLocks::of(home, directory).update();
    let write = || {
        let mut folders = BTreeMap::new();
        for (provider, named) in chosen {
            // No version in the link's name: it outlasts upgrades.
            let link = provider.program_name();
            let folder = root.join(provider.folder());
            let scope = Scope::Install { home: home.clone() };
            Assignment { provider: provider.clone(), cli, named, scope }.write(&folder, &link)?;
            folders.insert(provider, folder);
        }
        config.add_overrides(&folders);
        config.note_sources(&root)?;
        config.write(&root)
    };
    write().map_err(|source| InstallError::Write { path: root.clone(), source })
}

/// A provider that is asked for by name need not be used in this directory. Unless its name has a host, it is
/// overridden at both CLIs' registries, since each directory may be either's.
fn add_for_any_directory(chosen: &mut BTreeMap<Address, Option<PathBuf>>, settings: &Settings, cli: Cli) {
    for choice in &settings.providers {
        let mut meant: Vec<_> = chosen.keys().filter(|address| address.is_meant_by(&choice.name)).cloned().collect();
        if meant.is_empty()
            && let Some(address) = Address::parse(&choice.name, cli)
        {
            meant.push(address);
        }
        for address in meant {
            let named = chosen.entry(address.clone()).or_default().clone();
            let is_public = Cli::ALL.into_iter().any(|cli| address.is_hosted_for(cli));
            for at_registry in Cli::ALL.map(|cli| address.hosted_for(cli)) {
                if is_public && at_registry.is_meant_by(&choice.name) {
                    chosen.entry(at_registry).or_insert_with(|| named.clone());
                }
            }
        }
    }
}

/// An install holds a copy of the user's tokens, and nothing of ours runs during a plain `login` or `logout`.
pub fn refresh_tokens(home: &Home) {
    let in_use = variable(cli_config::VARIABLE).and_then(|config| Some(Path::new(&config).parent()?.to_owned()));
    for folder in files::entries(&home.installs()).into_iter().chain(in_use) {
        // It fails for a folder that is no install, and while a file of the user's is half edited.
        let _ = cli_config::refresh_tokens(&folder);
    }
}

/// The install that was made in the directory, or else the one that is in use.
fn folder_to_remove(home: &Home, directory: &Path) -> PathBuf {
    let made_here = folder_for(home, directory);
    let config = variable(cli_config::VARIABLE).map(PathBuf::from).unwrap_or_default();
    match config.parent() {
        Some(in_use) if !made_here.exists() && in_use.parent() == Some(&home.installs()) => in_use.to_owned(),
        _ => made_here,
    }
}

/// Removes one install, or with `None` all of them. Says whether there was any.
pub fn uninstall(home: &Home, directory: Option<&Path>) -> Result<bool, InstallError> {
    let path = directory.map_or_else(|| home.installs(), |directory| folder_to_remove(home, directory));
    let existed = !files::entries(&path).is_empty();
    match std::fs::remove_dir_all(&path) {
        Err(source) if source.kind() != io::ErrorKind::NotFound => Err(InstallError::Write { path, source }),
        _ => Ok(existed),
    }
}

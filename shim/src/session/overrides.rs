//! Decides which of a directory's providers to stand in for.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use protocol::address::Address;
use protocol::cli::Cli;
use terraform::cli_config::CliConfig;
use terraform::workdir::{Workdir, program_in};

use super::settings::Settings;

/// The providers to trace, each with the binary that the user named for it, if any.
pub fn choose(
    settings: &Settings,
    cli: Cli,
    workdir: &Workdir,
    config: &CliConfig,
) -> BTreeMap<Address, Option<PathBuf>> {
    let mut chosen: BTreeMap<_, _> = workdir.providers().map(|address| (address.clone(), None)).collect();
    for (address, folder) in config.dev_overrides(&workdir.directory) {
        // An override with no program in it is left for Terraform to complain about.
        match program_in(&folder, &address) {
            // The user's own link to us stands for the locked provider.
            Some(program) if is_tfshim(&program) => continue,
            Some(program) => chosen.insert(address, Some(program)),
            None => chosen.remove(&address),
        };
    }
    // A provider under development need not be in the lock file.
    for choice in settings.providers.iter().filter(|choice| choice.binary.is_some()) {
        let is_known = chosen.keys().any(|address| address.is_meant_by(&choice.name));
        if !is_known && let Some(address) = Address::parse(&choice.name, cli) {
            chosen.insert(address, None);
        }
    }
    chosen.retain(|address, _| settings.traces(address));
    for (address, named) in &mut chosen {
        *named = settings.binary_for(address).or(named.take());
    }
    chosen
}

/// Leaves out the provider that keeps the directory's state, and gives the reason if it was chosen.
pub fn spare_state_store(chosen: &mut BTreeMap<Address, Option<PathBuf>>, workdir: &Workdir) -> Option<String> {
    let provider = workdir.state_store_provider()?;
    chosen.remove(&provider)?;
    Some(format!("{provider} is the state store, and Terraform would take an override of it for a change of store"))
}

/// The providers whose `dev_overrides` entries name a link to us.
pub fn links_to_us(config: &CliConfig, directory: &Path) -> Vec<Address> {
    let mut folders = config.dev_overrides(directory);
    folders.retain(|provider, folder| program_in(folder, provider).is_some_and(|program| is_tfshim(&program)));
    folders.into_keys().collect()
}

/// Whether the file is this program, a link to it or a copy of it.
pub fn is_tfshim(path: &Path) -> bool {
    let Ok(own) = std::env::current_exe() else { return false };
    let size = |path: &Path| path.metadata().map(|file| file.len()).ok();
    if size(path).is_none() || size(path) != size(&own) {
        return false;
    }
    path.canonicalize().is_ok_and(|target| target == own) || fs::read(path).ok() == fs::read(own).ok()
}

/// Why there is nothing to choose.
pub fn explain_none(settings: &Settings, cli: Cli, workdir: &Workdir, config: &CliConfig) -> String {
    for (address, folder) in config.dev_overrides(&workdir.directory) {
        let is_wanted = settings.traces(&address) && workdir.providers().any(|locked| *locked == address);
        if is_wanted && program_in(&folder, &address).is_none() {
            return format!(
                "your dev_overrides entry for {address} names {}, which has no {}; build it there, or remove the entry",
                folder.display(),
                address.program_name()
            );
        }
    }
    let directory = workdir.directory.display();
    let program = cli.program();
    let locked: Vec<_> = workdir.providers().map(Address::to_string).collect();
    match settings.providers.first() {
        _ if workdir.locks.is_none() => {
            format!("{directory} has no lock file; if its configuration uses providers, run `{program} init`")
        }
        Some(choice) if !locked.is_empty() => {
            format!("--provider {} matches none of the providers in {directory}: {}", choice.name, locked.join(", "))
        }
        _ => format!(
            "the lock file in {directory} names no provider; if the configuration uses one, run `{program} init`"
        ),
    }
}

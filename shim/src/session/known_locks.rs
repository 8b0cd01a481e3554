//! Remembers each directory's lock file, because Terraform 1.15's `init` drops the entries of overridden providers.

use std::io;
use std::path::{Path, PathBuf};

use journal::Home;
use os::files;
use protocol::address::Address;
use protocol::cli::Cli;
use terraform::cli_config::CliConfig;
use terraform::declarations::Depth;
use terraform::invocation::Invocation;
use terraform::lock_file::{self, Lock, Saved};
use terraform::requirements::{Requirements, VersionVerdict};
use terraform::workdir;
use text::token::fingerprint;

use super::overrides;
use crate::messages::say;

/// Thousands of directories.
const KEPT_BYTES: u64 = 16 * 1024 * 1024;

pub struct KnownLocks {
    lock_file: PathBuf,
    copy: PathBuf,
    /// It exists from when a plan is saved with entries missing, until the next plan, apply or `init`.
    saved_plan_mark: PathBuf,
}

/// A provider's entry that the lock file lacked.
pub struct Recalled {
    pub lock: Lock,
    /// What was done about it, for the user.
    pub outcome: String,
}

impl KnownLocks {
    pub fn of(home: &Home, directory: &Path) -> Self {
        let name = fingerprint(directory.as_os_str().as_encoded_bytes(), 8);
        let copy = home.cache("locks").join(name);
        Self { lock_file: directory.join(lock_file::NAME), saved_plan_mark: copy.with_extension("planned"), copy }
    }

    /// Takes in what is new, and keeps the entries that have gone. Gives the file as it was known, and as it is now.
    pub fn update(&self) -> Option<(Saved, Saved)> {
        let now = Saved::read(&self.lock_file)?;
        let known = Saved::read(&self.copy).unwrap_or_else(|| now.clone());
        match &known.dropped_from(&now)[..] {
            [] => self.keep(now.text()),
            dropped => self.keep(&known.put_back(dropped, &now)),
        }
        Some((known, now))
    }

    /// For after an `init` that saw no override: what that dropped is no longer used.
    pub fn replace(&self) {
        if let Some(now) = Saved::read(&self.lock_file) {
            self.keep(now.text());
        }
    }

    /// If this fails, a dropped entry is reported as in a fresh clone.
    fn keep(&self, text: &str) {
        let Some(folder) = self.copy.parent() else { return };
        if !std::fs::read(&self.copy).is_ok_and(|kept| kept == text.as_bytes()) {
            let _ = files::ensure_folder(folder).and_then(|()| files::replace(&self.copy, text.as_bytes()));
            files::trim_cache(folder, KEPT_BYTES);
        }
    }

    /// For a launch under an install or a link. That the CLI starts the provider shows that it is still in use.
    pub fn mend_for_launch(&self, provider: &Address, invocation: &Invocation) -> Option<Recalled> {
        let (known, now) = self.update()?;
        let lock = known.lock(provider).filter(|_| now.lock(provider).is_none())?.clone();
        let providers = [provider.clone()];
        if invocation.saves_a_plan() {
            let _ = files::create(&self.saved_plan_mark);
        }
        let outcome = if invocation.saves_a_plan() || self.would_break_saved_plan(invocation) {
            format!(
                "{}; it is put back when the saved plan is applied, which would fail otherwise",
                dropped(&providers)
            )
        } else {
            outcome(&providers, lock_file::overwrite(&self.lock_file, &known.put_back(&providers, &now)))
        };
        Some(Recalled { lock, outcome })
    }

    /// The CLI refuses a saved plan whose locks differ from the file's. It has read the file before it starts a provider.
    fn would_break_saved_plan(&self, invocation: &Invocation) -> bool {
        if matches!(invocation.subcommand.as_str(), "plan" | "apply" | "destroy" | "init") {
            let _ = std::fs::remove_file(&self.saved_plan_mark);
        }
        self.saved_plan_mark.exists()
    }

    /// For a command that runs without the install or the link, where a missing entry would fail it or change a version.
    pub fn mend_for_command(&self, cli: Cli, invocation: &Invocation, directory: &Path) {
        let Some((known, now)) = self.update() else { return };
        let mut providers = known.dropped_from(&now);
        let is_read_only = invocation.effective.value_of("lockfile") == Some("readonly");
        if providers.is_empty()
            || is_read_only
            || invocation.names_saved_plan()
            || self.would_break_saved_plan(invocation)
        {
            return;
        }
        let Ok(config) = CliConfig::load_as_named(cli) else { return };
        let links = overrides::links_to_us(&config, directory);
        // `init` removes by itself what is no longer needed.
        let needs = Requirements::read(directory, &workdir::data_folder(directory), cli, Depth::ImpliedProvidersToo);
        providers.retain(|it| links.contains(it) && (invocation.subcommand == "init" || needs.needs(it)));
        // Whoever has asked for another version may well have deleted the entry on purpose.
        providers.retain(|provider| {
            let version = known.lock(provider).and_then(|lock| lock.version.parse().ok());
            version.is_some_and(|version| !matches!(needs.verdict(provider, &version), VersionVerdict::RuledOut { .. }))
        });
        if !providers.is_empty() {
            say(outcome(&providers, lock_file::overwrite(&self.lock_file, &known.put_back(&providers, &now))));
        }
    }
}

/// A script in the CLI's place may run `init` first, which sees our overrides.
pub fn mend_after_command(directory: &Path, before: &Saved) {
    let path = directory.join(lock_file::NAME);
    let Some(now) = Saved::read(&path) else { return };
    let providers = before.dropped_from(&now);
    if !providers.is_empty()
        && let failure @ Err(_) = lock_file::overwrite(&path, &before.put_back(&providers, &now))
    {
        say(outcome(&providers, failure));
    }
}

fn dropped(providers: &[Address]) -> String {
    let names: Vec<_> = providers.iter().map(Address::to_string).collect();
    format!("{} had lost the overridden {}, as it does in a plain `init`", lock_file::NAME, names.join(" and "))
}

fn outcome(providers: &[Address], written: io::Result<()>) -> String {
    let dropped = dropped(providers);
    match written {
        Ok(()) => format!("{dropped}; tfshim has put back the version and the checksums as they were"),
        Err(error) => format!("{dropped}, and cannot be written ({}); restore it from version control", error.kind()),
    }
}

//! Lasting overrides, under which plain `terraform` is traced and each of its commands is a run.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use facts::address::Address;
use facts::cli::Cli;
use facts::event::{CommandStart, Event, RunStart};
use facts::journal::{Home, InUse, Source, Writer};
use facts::token::fingerprint;
use os::clock::Micros;
use os::environment::variable;
use os::process::ProcessIdentity;
use os::{files, platform, spawn};
use serde::{Deserialize, Serialize};

use super::assignment::{Assignment, Scope};
use super::command::describe_command;
use super::settings::Settings;
use super::{Session, overrides};
use crate::messages::say;
use crate::terraform::FileError;
use crate::terraform::cli_config::{self, CliConfig};
use crate::terraform::invocation::{ConstraintCheck, Invocation};
use crate::terraform::workdir::Workdir;

pub const FOLLOWER_ROLE: &str = "tfshim-follower";
const FOLLOWER_SETUP: &str = "_TFSHIM_FOLLOW";

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("there is nothing to trace: {0}. With --provider ADDRESS, an install can be made in any directory")]
    NothingToTrace(String),
    #[error("Terraform cannot use an override under {}, because of the `$` or a byte that is not text; choose another --home", .0.display())]
    UnusableHome(PathBuf),
    #[error("cannot write to {}; choose another --home", path.display())]
    Write { path: PathBuf, source: io::Error },
}

pub fn folder_for(home: &Home, directory: &Path) -> PathBuf {
    home.installs().join(fingerprint(directory.as_os_str().as_encoded_bytes(), 8))
}

/// The CLI that initialised the directory, judged by the registry in its lock file.
pub fn likely_cli(directory: &Path) -> Cli {
    let workdir = Workdir::open(directory, Cli::Tofu, ConstraintCheck::Skipped);
    let is_tofus = workdir.is_ok_and(|workdir| workdir.providers().any(|provider| provider.is_hosted_for(Cli::Tofu)));
    let only_tofu = || Cli::ALL.map(|cli| super::wrapper::find_real(cli.program().as_ref()).is_some()) == [false, true];
    if is_tofus || only_tofu() { Cli::Tofu } else { Cli::Terraform }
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
    let write = || {
        let mut folders = BTreeMap::new();
        for (provider, named) in chosen {
            // No version in the link's name: it outlasts upgrades.
            let (folder, link) = (root.join(provider.folder()), provider.program_name());
            let lock = workdir.locks.as_ref().and_then(|locks| locks.get(&provider)).cloned();
            let scope = Scope::Install { home: home.clone(), directory: directory.to_owned(), lock };
            Assignment { provider: provider.clone(), cli, named, scope }.write(&folder, &link)?;
            folders.insert(provider, folder);
        }
        config.add_overrides(&folders);
        config.write(&root)
    };
    write().map_err(|source| InstallError::Write { path: root.clone(), source })
}

/// A provider that is asked for by name need not be used in this directory. Unless its name has a host, it is
/// overridden at both CLIs' registries, since each directory may be either's.
fn add_for_any_directory(chosen: &mut BTreeMap<Address, Option<PathBuf>>, settings: &Settings, cli: Cli) {
    for choice in &settings.providers {
        let mut meant: Vec<_> = chosen.keys().filter(|address| address.is_meant_by(&choice.name)).cloned().collect();
        if meant.is_empty() {
            meant.extend(Address::parse(&choice.name, cli));
        }
        for address in meant {
            let named = chosen.entry(address.clone()).or_default().clone();
            let is_public = Cli::ALL.into_iter().any(|cli| address.is_hosted_for(cli));
            for twin in Cli::ALL.map(|cli| address.hosted_for(cli)) {
                if is_public && twin.is_meant_by(&choice.name) {
                    chosen.entry(twin).or_insert_with(|| named.clone());
                }
            }
        }
    }
}

/// The CLI that started a launch, as its command line shows it.
pub struct Parent {
    pub cli: Cli,
    pub invocation: Invocation,
}

impl Parent {
    pub fn inspect(pid: u32, directory: &Path) -> Self {
        let command_line = platform::command_line(pid);
        let named = command_line.first().and_then(|program| Cli::named(program.as_ref()));
        let cli = named.unwrap_or_else(|| likely_cli(directory));
        Self { cli, invocation: Self::invocation(pid) }
    }

    pub fn invocation(pid: u32) -> Invocation {
        Invocation::parse(platform::command_line(pid).get(1..).unwrap_or_default())
    }
}

/// What the first launch of a run hands to the follower.
#[derive(Serialize, Deserialize)]
pub struct FollowerSetup {
    pub session: Session,
    started: Micros,
    run: RunStart,
    command: CommandStart,
}

/// Finds the run of the Terraform process that started us. Its first launch makes it, and starts its follower.
pub fn join(home: Home, settings: Settings, terraform: u32, started: Micros) -> Session {
    let watched = ProcessIdentity::of(terraform);
    let id = fingerprint(format!("{watched:?}"), 6);
    let session = Session { run_folder: home.run_folder(&id), scratch: None, home, settings, id_key: None };
    let begun = session.home.create_run(&id).and_then(|_| {
        let directory = std::env::current_dir()?;
        let parent = Parent::inspect(terraform, &directory);
        let command = describe_command(parent.cli, &parent.invocation, &directory);
        let run = RunStart { watched: Some(watched), ..session.run_start(command.line.clone(), true) };
        start_follower(&FollowerSetup { session: session.clone(), started, run, command })
    });
    if let Some(error) =
        begun.err().filter(|error| error.kind() != io::ErrorKind::AlreadyExists || !session.run_folder.is_dir())
    {
        let warning =
            format!("this run is not being kept: {} is unusable ({})", session.home.path().display(), error.kind());
        // Terraform shows a plugin's stderr only in its log.
        let _ = io::Write::write_all(&mut io::stderr(), format!("[WARN] tfshim: {warning}\n").as_bytes());
    }
    session
}

/// It holds none of Terraform's pipes, and a group of its own keeps Ctrl-C from it.
fn start_follower(setup: &FollowerSetup) -> io::Result<()> {
    let mut command = spawn::own_program_as(FOLLOWER_ROLE)?;
    spawn::in_own_group(&mut command);
    command.env(FOLLOWER_SETUP, serde_json::to_string(setup)?);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

impl FollowerSetup {
    pub fn received() -> Option<Self> {
        serde_json::from_str(&std::env::var(FOLLOWER_SETUP).ok()?).ok()
    }

    pub fn trace_id(&self) -> &str {
        &self.run.trace_id
    }

    pub fn mark_in_use(&self) -> InUse {
        InUse::mark(&self.session.run_folder)
    }

    /// Keeps the run's and the command's journals until Terraform has gone. Only its parent learns its exit status.
    pub fn keep_journals(&self) {
        let folder = &self.session.run_folder;
        let writers = [Writer::open(folder, Source::Command, None), Writer::open(folder, |_| Source::Run, None)];
        writers[0].journal().record_at(self.started, Event::CommandStarted(Box::new(self.command.clone())));
        writers[1].journal().record_at(self.started, Event::RunStarted(Box::new(self.run.clone())));
        while self.run.watched.as_ref().is_some_and(ProcessIdentity::is_running) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        writers.into_iter().for_each(|writer| writer.close(None));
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

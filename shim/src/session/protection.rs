//! The start and the end of `--protect` for one command.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::time::Duration;

use analysis::model;
use journal::ids::CommandNumber;
use journal::protection::{self, Appender, Beginning, Blob, Destination, KEY_VARIABLE, Key, Planning, Record};
use os::clock::{self, SECOND};
use os::files;
use os::process::ProcessIdentity;
use protocol::cli::Cli;
use recover::Apply;
use terraform::blocks::Blocks;
use terraform::invocation::Invocation;
use terraform::own_commands::{LONGEST_PULL, OwnCommands};
use terraform::{lock_file, workdir};
use text::describe;

use super::Session;
use crate::messages::say;

/// In the command's temporary folder. It tells the launches where to write.
const DESTINATION: &str = "protection.json";
/// The options that decide what a plan holds.
const PLAN_OPTIONS: [&str; 7] = ["var", "var-file", "target", "target-file", "exclude", "exclude-file", "destroy"];

pub struct ProtectedCommand<'a> {
    pub session: &'a Session,
    pub cli: Cli,
    /// The real CLI.
    pub program: &'a OsStr,
    pub invocation: &'a Invocation,
    pub directory: &'a Path,
}

/// Why the command must not start: the user asked for protection, and it would store in clear what the state does not.
pub fn refusal(cli: Cli, directory: &Path) -> Option<String> {
    let lacks_key = os::environment::variable(KEY_VARIABLE).is_none();
    (cli == Cli::Tofu && lacks_key && Blocks::of_root(directory).encrypts_state()).then(|| {
        format!(
            "this state is encrypted, so what --protect keeps must be; set {KEY_VARIABLE} to an age key or a passphrase"
        )
    })
}

pub fn destination_in(command_folder: &Path) -> Option<Destination> {
    serde_json::from_slice(&std::fs::read(command_folder.join(DESTINATION)).ok()?).ok()
}

pub fn abandon(destination: &Destination, command_folder: &Path) {
    let _ = std::fs::remove_file(command_folder.join(DESTINATION));
    let _ = std::fs::remove_file(&destination.path);
}

impl ProtectedCommand<'_> {
    /// `folder` is the command's temporary one.
    pub fn begin(&self, number: CommandNumber, folder: &Path) -> Result<Destination, String> {
        if ["state", "state-out"].iter().any(|option| self.invocation.effective.has(option)) {
            return Err("`state push` cannot reach the file that -state names".to_owned());
        }
        if self.session.scratch.as_deref() == Some(self.session.home.path()) {
            return Err("the home folder is unusable".to_owned());
        }
        let key = Key::from_environment().map_err(|error| describe(&error))?;
        if key.is_none() && self.session.has_protection_key {
            return Err(format!("{KEY_VARIABLE} does not reach it, and its results must not be kept in clear"));
        }
        let run = self.session.run_id();
        let path = self.session.home.protection_file(&run, number);
        let destination = protection::create(&path, (run, number), key.as_ref(), self.beginning()?);
        let destination = destination.map_err(|error| describe(&error))?;
        let told = serde_json::to_vec(&destination).map_err(io::Error::from);
        match told.and_then(|text| files::replace(&folder.join(DESTINATION), &text)) {
            Ok(()) => Ok(destination),
            Err(error) => {
                abandon(&destination, folder);
                Err(format!("the temporary folder cannot be written ({error})"))
            }
        }
    }

    fn beginning(&self) -> Result<Beginning, String> {
        let workspace = workdir::workspace(self.directory);
        let options = self.invocation.effective.words_of(&PLAN_OPTIONS);
        let commands = OwnCommands::new(self.program, self.directory, &workspace).with_time_limit(self.time_for_pull());
        let state = commands.with_inputs(self.cli, &options, BTreeMap::new()).pull_state();
        let locks = lock_file::read(self.directory).ok().flatten().unwrap_or_default();
        let relative = self.directory.strip_prefix(&self.session.directory).unwrap_or(Path::new(""));
        Ok(Beginning {
            cli: self.cli,
            directory: self.directory.display().to_string(),
            relative_directory: relative.display().to_string(),
            workspace,
            backend: workdir::backend(self.directory),
            state: state.map_err(|error| describe(&error))?,
            provider_versions: locks.into_iter().map(|(provider, lock)| (provider.to_string(), lock.version)).collect(),
            planning: self.planning(options),
        })
    }

    fn planning(&self, mut options: Vec<String>) -> Planning {
        let saved = self.invocation.effective.last_operand().map(|path| self.directory.join(path));
        if let Some(plan) = saved.filter(|path| path.is_file()).and_then(|path| std::fs::read(path).ok()) {
            return Planning::Saved(Blob(plan));
        }
        let blocks = Blocks::of_root(self.directory);
        let may_be_kept = |name: Option<&str>| name.is_none_or(|name| !blocks.is_ephemeral(name));
        options.retain(|option| may_be_kept(option.strip_prefix("-var=").and_then(|given| given.split('=').next())));
        if self.invocation.subcommand == "destroy" {
            options.push("-destroy".to_owned());
        }
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let inputs =
            variables.filter(|(name, _)| name.starts_with("TF_VAR_") && may_be_kept(name.strip_prefix("TF_VAR_")));
        Planning::Afresh { options, environment: inputs.collect() }
    }

    /// Removes the file if the state has all of it. After a failure only the state itself can show that.
    pub fn end(&self, number: CommandNumber, destination: &Destination, has_succeeded: bool, ended_by_itself: bool) {
        if has_succeeded {
            let _ = std::fs::remove_file(&destination.path);
        } else if self.remove_if_saved(number, ended_by_itself).is_none() {
            say(format!(
                "the apply's results are kept in {}. `tfshim recover {} --write` puts into the state what it lacks, and \
                 then removes them",
                destination.path.display(),
                self.session.run_id(),
            ));
        }
    }

    fn remove_if_saved(&self, number: CommandNumber, ended_by_itself: bool) -> Option<()> {
        let home = &self.session.home;
        let run = model::load(&self.session.run_folder).ok()?;
        let command = run.commands.iter().find(|command| command.number == number)?;
        let users_key = Key::from_environment().ok()?;
        let apply = Apply::of_command(home, &run, command, users_key.as_ref(), &home.lasting_key()?).ok();
        let mut apply = apply.filter(|apply| !apply.is_running())?;
        if !apply.has_changes() {
            apply.remove_own_file(home);
            return Some(());
        }
        let time_limit = Some(self.time_for_pull()).filter(|limit| ended_by_itself && !limit.is_zero())?;
        let mut examined = apply.examine(self.program, Some(time_limit)).ok()?;
        (!examined.has_lost_changes()).then(|| examined.remove_own_file(home))
    }

    fn time_for_pull(&self) -> Duration {
        let left = self.session.countdown.map(|countdown| (countdown.end - SECOND / 4) - clock::now());
        left.map_or(LONGEST_PULL, Duration::from_micros).min(LONGEST_PULL)
    }
}

pub fn note_cli(destination: &Destination, pid: u32) {
    let _ = Appender::open(destination).and_then(|file| file.append(vec![Record::Spawned(ProcessIdentity::of(pid))]));
}

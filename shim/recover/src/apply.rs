//! One apply of a run, from the best source that there is, and its comparison with the state.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use analysis::model::{Command, Run};
use journal::Home;
use journal::ids::{CommandNumber, RunId};
use journal::protection::{self, Key, Planning, ProtectionError};
use os::files;
use protocol::cli::Cli;
use terraform::blocks::Blocks;
use terraform::own_commands::OwnCommands;
use terraform::state::State;
use terraform::workdir;
use text::token::TokenKey;

use crate::change::Change;
use crate::error::RecoverError;
use crate::protected::Protected;
use crate::restore::Restored;
use crate::verdict::{self, Moves, Status, Verdict};

pub struct Apply {
    pub run: RunId,
    pub number: CommandNumber,
    pub cli: Cli,
    pub directory: PathBuf,
    pub workspace: String,
    /// The protection file, if it is in the home and so ours to remove.
    pub own_file: Option<PathBuf>,
    pub(crate) changes: Vec<Change>,
    pub(crate) protected: Option<Protected>,
    pub(crate) key: TokenKey,
}

/// An apply, with what a state says of each of its changes.
pub struct Examined {
    pub apply: Apply,
    pub(crate) commands: OwnCommands,
    pub(crate) pulled: String,
    pub(crate) state: State,
    pub(crate) verdicts: Vec<Verdict>,
    pub(crate) restored: Vec<Restored>,
}

impl Apply {
    /// From its protection file, or what was left in that file's place, or its journal.
    pub fn of_command(
        home: &Home,
        run: &Run,
        command: &Command,
        users_key: Option<&Key>,
        key: &TokenKey,
    ) -> Result<Self, RecoverError> {
        let in_journal = Change::all_in_journal(run, command);
        let path = home.protection_file(&run.id, command.number);
        let directory = PathBuf::from(&command.start.directory);
        let mut apply = Self {
            run: run.id.clone(),
            number: command.number,
            cli: Cli::named(command.start.program.as_ref()).unwrap_or(Cli::Terraform),
            workspace: command.start.workspace.clone().unwrap_or_else(|| workdir::workspace(&directory)),
            directory,
            own_file: None,
            changes: Vec::new(),
            protected: None,
            key: key.clone(),
        };
        if path.exists() {
            let protected = read(&path, users_key)?.pop().ok_or(ProtectionError::NotOurs(path.clone()))?.2;
            apply.changes = protected.changes(in_journal, key);
            (apply.protected, apply.own_file) = (Some(protected), Some(path));
        } else {
            let left = std::fs::read(apply.changes_file(home)).ok().and_then(|text| serde_json::from_slice(&text).ok());
            apply.changes = left.unwrap_or(in_journal);
        }
        apply.changes.iter_mut().for_each(|change| change.drop_tokens_unless_made_with(key));
        Ok(apply)
    }

    /// For a file from another machine. `start` is where its run would begin on this one.
    pub fn all_in_file(
        path: &Path,
        start: &Path,
        users_key: Option<&Key>,
        key: &TokenKey,
    ) -> Result<Vec<Self>, RecoverError> {
        let of = |(run, number, protected): (RunId, CommandNumber, Protected)| {
            let beginning = &protected.beginning;
            Self {
                run,
                number,
                cli: beginning.cli,
                directory: Some(start.join(&beginning.relative_directory))
                    .filter(|it| it.is_dir())
                    .unwrap_or(start.to_owned()),
                workspace: beginning.workspace.clone(),
                own_file: None,
                changes: protected.changes(Vec::new(), key),
                protected: Some(protected),
                key: key.clone(),
            }
        };
        Ok(read(path, users_key)?.into_iter().map(of).collect())
    }

    pub fn is_protected(&self) -> bool {
        self.protected.is_some()
    }

    pub fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Its CLI can outlive the tfshim that started it.
    pub fn is_running(&self) -> bool {
        let cli = self.protected.as_ref().and_then(|protected| protected.cli.as_ref());
        cli.is_some_and(|cli| cli.is_running()) || self.own_file.as_deref().is_some_and(protection::is_being_written)
    }

    /// `program` is the real CLI.
    pub fn examine(self, program: &OsStr, time_limit: Option<Duration>) -> Result<Examined, RecoverError> {
        let mut commands = OwnCommands::new(program, &self.directory, &self.workspace);
        if let Some(Planning::Afresh { options, environment }) =
            self.protected.as_ref().map(|it| &it.beginning.planning)
        {
            commands = commands.with_inputs(self.cli, options, environment.clone());
        }
        if let Some(limit) = time_limit {
            commands = commands.with_time_limit(limit);
        }
        let restored = vec![Restored::Nothing; self.changes.len()];
        let mut examined = Examined {
            apply: self,
            commands,
            pulled: String::new(),
            state: State::default(),
            verdicts: Vec::new(),
            restored,
        };
        examined.read_state()?;
        Ok(examined)
    }

    /// Removes the protection file. The list of changes stays with the run, since its journal may lack the last ones.
    pub fn remove_own_file(&mut self, home: &Home) {
        let Some(path) = self.own_file.take() else { return };
        if let Ok(text) = serde_json::to_vec(&Vec::from_iter(self.changes.iter().map(Change::shortened))) {
            let _ = files::replace(&self.changes_file(home), &text);
        }
        let _ = std::fs::remove_file(path);
    }

    fn changes_file(&self, home: &Home) -> PathBuf {
        home.run_folder(&self.run).join(format!("changes-{}.json", self.number.0))
    }
}

impl Examined {
    pub(crate) fn read_state(&mut self) -> Result<(), RecoverError> {
        self.pulled = self.commands.pull_state().map_err(RecoverError::Pull)?;
        self.state = State::parse(&self.pulled)?;
        let may_move = Blocks::of_all_modules(&self.apply.directory).may_move_objects();
        let moves = if may_move { Moves::Any } else { Moves::Implied };
        self.verdicts = verdict::of(
            &self.apply.changes,
            &self.state,
            self.apply.protected.as_ref().map(|it| &it.base),
            moves,
            &self.apply.key,
        );
        Ok(())
    }

    /// For when nothing is lost.
    pub fn remove_own_file(&mut self, home: &Home) {
        for (change, verdict) in self.apply.changes.iter_mut().zip(&self.verdicts) {
            change.was_saved = verdict.status == Status::Saved;
        }
        self.apply.remove_own_file(home);
    }

    /// Of a provider. Nothing that was kept could bring another back.
    pub fn has_lost_changes(&self) -> bool {
        let mut judged = self.apply.changes.iter().zip(&self.verdicts);
        judged.any(|(change, verdict)| verdict.status == Status::Lost && !change.is_built_in())
    }
}

fn read(path: &Path, users_key: Option<&Key>) -> Result<Vec<(RunId, CommandNumber, Protected)>, RecoverError> {
    let mut all = Vec::new();
    for kept in protection::read(path, users_key)? {
        let (run, number) = (kept.run.clone(), kept.command);
        all.extend(Protected::of(kept)?.map(|protected| (run, number, protected)));
    }
    Ok(all)
}

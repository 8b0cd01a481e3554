//! `recover --write`: checks the state, keeps a copy of it, and gives the CLI the restored one to push.

use std::path::{Path, PathBuf};

use journal::Home;
use journal::protection::Key;
use os::files;
use os::random::random_hex;
use protocol::Change as Action;
use protocol::cli::Cli;
use terraform::blocks::Blocks;
use terraform::state::State;
use terraform::{lock_file, workdir};

use crate::apply::Examined;
use crate::error::RecoverError;
use crate::object::ObjectMaker;
use crate::plan::Plan;
use crate::protected::Protected;
use crate::restore::Restorer;
use crate::schemas::Schemas;
use crate::{later_runs, lineage};

#[derive(Default)]
pub struct Written {
    pub backup: Option<PathBuf>,
    /// The local state file was empty, and what the run had started from was put back first.
    pub was_truncated: bool,
    /// For how many objects no plan said which values are sensitive, and why if there was no plan at all.
    pub marked_whole: usize,
    pub no_plan: Option<RecoverError>,
}

impl Examined {
    /// Does nothing for an apply that was not protected.
    pub fn write(&mut self, home: &Home, users_key: Option<&Key>) -> Result<Written, RecoverError> {
        let mut written = Written { was_truncated: self.refill_truncated_file()?, ..Written::default() };
        let Some(protected) = &self.apply.protected else { return Ok(written) };
        let (changes, directory) = (&self.apply.changes, &self.apply.directory);
        let mut state = self.state.clone();
        lineage::check(protected, &state, directory, (changes, &self.verdicts))?;
        if !self.has_lost_changes() && !self.may_need_taint(protected) {
            return Ok(written);
        }
        let blocks = Blocks::of_all_modules(directory);
        if self.apply.cli == Cli::Tofu && blocks.encrypts_state() && users_key.is_none() {
            return Err(RecoverError::KeyRequired);
        }
        check_versions(protected, directory)?;
        let schemas = Schemas::ask(&self.commands)?;
        let plan = match Plan::ask(&self.commands, &protected.beginning.planning) {
            Ok(plan) => plan,
            Err(error @ RecoverError::MoveToOtherType { .. }) => return Err(error),
            Err(error) if blocks.may_move_objects() => return Err(RecoverError::MovesUnknown(error.into())),
            Err(error) => {
                written.no_plan = Some(error);
                Plan::default()
            }
        };
        let version = self.cli_version()?;
        let maker = ObjectMaker {
            notes: &protected.notes,
            schemas: &schemas,
            plan: &plan,
            blocks: &blocks,
            stores_marks_of_schema: stores_marks_of_schema(self.apply.cli, &version),
        };
        let restored =
            Restorer { protected, maker, key: &self.apply.key, made_later: &later_runs::made_since(home, &self.apply) }
                .restore(changes, &mut state);
        if restored.iter().any(|done| done.is_written()) {
            written.backup = self.keep_backup(home, users_key)?;
            self.push(state, &version)?;
        }
        let is_unplanned = |address: &String| !plan.marks.contains_key(address);
        let made =
            changes.iter().zip(&restored).filter(|(change, done)| change.action != Action::Delete && done.is_written());
        written.marked_whole = made.filter(|(change, _)| change.address.as_ref().is_some_and(is_unplanned)).count();
        self.restored = restored;
        self.read_state().map(|()| written)
    }

    /// This comes first and by itself, because a plan shows the moves only of objects that the state has.
    fn refill_truncated_file(&mut self) -> Result<bool, RecoverError> {
        let needs_it =
            |protected: &&Protected| self.pulled.is_empty() && is_truncated(protected, &self.apply.directory);
        let Some(protected) = self.apply.protected.as_ref().filter(needs_it) else { return Ok(false) };
        self.commands.push_state(&protected.beginning.state).map_err(RecoverError::Push)?;
        self.read_state().map(|()| true)
    }

    fn may_need_taint(&self, protected: &Protected) -> bool {
        let creates = self.apply.changes.iter().filter(|change| change.action == Action::Create);
        creates
            .filter_map(|change| change.address.as_deref())
            .any(|address| protected.notes.may_be_unprovisioned(address))
    }

    fn cli_version(&self) -> Result<String, RecoverError> {
        let printed = self.commands.read(&["version"], &["-json".into()]).map_err(RecoverError::Schemas)?;
        let json: serde_json::Value = serde_json::from_str(&printed).unwrap_or_default();
        json["terraform_version"].as_str().map(String::from).ok_or(RecoverError::Output("version"))
    }

    fn keep_backup(&self, home: &Home, users_key: Option<&Key>) -> Result<Option<PathBuf>, RecoverError> {
        if self.state.lineage().is_none() {
            return Ok(None);
        }
        let name = format!("{}-{}-serial-{}.tfstate", self.apply.run, self.apply.number.0, self.state.serial());
        let (path, content) = match users_key {
            Some(key) => (home.backups().join(name + ".age"), key.encrypt(self.pulled.as_bytes())?),
            None => (home.backups().join(name), self.pulled.clone().into_bytes()),
        };
        match files::ensure_folder(&home.backups()).and_then(|()| files::replace_durably(&path, &content)) {
            Ok(()) => Ok(Some(path)),
            Err(source) => Err(RecoverError::Backup { path, source }),
        }
    }

    /// With the next serial, the CLI refuses it if anyone else has written the state since our pull.
    fn push(&self, mut state: State, cli_version: &str) -> Result<(), RecoverError> {
        if state.lineage().is_none() {
            state.members.set("lineage", [4, 2, 2, 2, 6].map(random_hex).join("-"));
            state.members.set("terraform_version", cli_version);
        }
        state.members.set("serial", state.serial() + 1);
        self.commands.push_state(&state.to_text()?).map_err(RecoverError::Push)
    }
}

/// The local backend empties its file before each write, and a kill in between leaves it so.
fn is_truncated(protected: &Protected, directory: &Path) -> bool {
    let file = workdir::local_state_file(directory, &protected.beginning.workspace);
    protected.base.lineage().is_some()
        && protected.beginning.directory == directory.display().to_string()
        && file.and_then(|path| path.metadata().ok()).is_some_and(|file| file.len() == 0)
}

/// A result is in the schema of the version that gave it.
fn check_versions(protected: &Protected, directory: &Path) -> Result<(), RecoverError> {
    for (provider, lock) in lock_file::read(directory).ok().flatten().unwrap_or_default() {
        let provider = provider.to_string();
        if let Some(then) = protected.beginning.provider_versions.get(&provider).filter(|then| **then != lock.version) {
            return Err(RecoverError::OtherVersion { provider, then: then.clone() });
        }
    }
    Ok(())
}

fn stores_marks_of_schema(cli: Cli, version: &str) -> bool {
    let numbers: Vec<u32> = version.split('.').take(2).filter_map(|number| number.parse().ok()).collect();
    numbers[..] >= if cli == Cli::Terraform { [1, 8] } else { [1, 9] }[..]
}

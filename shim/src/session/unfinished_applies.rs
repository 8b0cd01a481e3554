//! Remembers the applies that did not end in order, so that the next one can warn before it repeats their creates.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use analysis::model::changes::AtRisk;
use analysis::model::{self};
use journal::event::Event;
use journal::ids::{CommandNumber, RunId};
use journal::{Home, Journal};
use os::files;
use protocol::Change;
use text::token::fingerprint;

use crate::messages::say;

/// After this many, one line stands for the rest.
const MOST_WARNINGS: usize = 5;

/// Those of one directory and workspace. Each is an empty file, whose name says which it is.
pub struct UnfinishedApplies {
    home: Home,
    prefix: String,
}

impl UnfinishedApplies {
    pub fn of(home: &Home, directory: &Path, workspace: &str) -> Self {
        Self { home: home.clone(), prefix: fingerprint(format!("{directory:?} {workspace}"), 8) + "-" }
    }

    pub fn has_any_of(home: &Home, run: &RunId) -> bool {
        files::entries(&home.unfinished_applies()).iter().any(|path| files::name(path).contains(&format!("-{run}-")))
    }

    /// For the start of an apply. Gives the file to remove once it has ended in order.
    pub fn add(&self, run: &RunId, command: CommandNumber) -> Option<PathBuf> {
        let path = self.home.unfinished_applies().join(format!("{}{run}-{}", self.prefix, command.0));
        files::ensure_folder(&self.home.unfinished_applies()).and_then(|()| files::create(&path)).ok().map(|_| path)
    }

    /// Also forgets each that left nothing to warn of, or whose run is gone.
    pub fn earlier_creates(&self) -> EarlierCreates {
        let mut earlier = EarlierCreates::default();
        for path in files::entries(&self.home.unfinished_applies()) {
            let Some((id, number)) = files::name(&path).strip_prefix(&self.prefix).and_then(|it| it.split_once('-'))
            else {
                continue;
            };
            let run = model::load(&self.home.run_folder(&RunId(id.to_owned()))).unwrap_or_default();
            let command = run.commands.iter().find(|command| command.number.0.to_string() == number);
            if run.life.live || command.is_some_and(|command| command.life.live) {
                continue;
            }
            let mut at_risk = AtRisk::default();
            command.into_iter().for_each(|command| at_risk.add(&run, command));
            let calls = at_risk.unsaved.iter().chain(&at_risk.unanswered);
            let creates: Vec<_> = calls.filter(|call| call.subject.change == Some(Change::Create)).collect();
            let addresses = creates.iter().flat_map(|call| call.address.iter().chain(call.possible_addresses.iter()));
            earlier.runs.extend(addresses.map(|address| (address.clone(), run.id.clone())));
            if creates.is_empty() { drop(std::fs::remove_file(&path)) } else { earlier.files.push(path) }
        }
        earlier
    }
}

#[derive(Clone, Default)]
pub struct EarlierCreates {
    /// By address, the run that may have left an object.
    runs: BTreeMap<String, RunId>,
    files: Vec<PathBuf>,
    warnings: usize,
}

impl EarlierCreates {
    pub fn forget(self) {
        self.files.iter().for_each(|path| drop(std::fs::remove_file(path)));
    }

    /// The CLI creates only what its state lacks, so an object that was saved or imported gets no warning.
    pub fn warn_if_among_them(&mut self, address: &str, journal: &Journal) {
        let Some(run) = self.runs.remove(address) else { return };
        self.warnings += 1;
        if self.warnings <= MOST_WARNINGS {
            say(format!(
                "{address} is to be created, but run {run} may have created it already, outside the state. Run \
                 `tfshim recover {run}` before you apply"
            ));
        } else if self.warnings == MOST_WARNINGS + 1 {
            say("the same holds for more addresses, which that command lists");
        }
        journal.record(Event::CreatedEarlier { address: address.to_owned(), by: run });
    }
}

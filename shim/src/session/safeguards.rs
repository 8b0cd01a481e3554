//! What is done around one command so that no resource is lost: refusing it, protecting it, and remembering it.

use std::path::{Path, PathBuf};

use journal::event::Event;
use journal::ids::CommandNumber;
use journal::protection::Destination;
use journal::{Journal, Writer};
use os::exit::Exit;
use protocol::cli::Cli;
use terraform::invocation::Invocation;
use terraform::workdir;

use super::execution::Ending;
use super::log_watcher::OtherReaders;
use super::note_keeper::NoteKeeper;
use super::protection::{self, ProtectedCommand};
use super::time_keeper::TimeLimits;
use super::unfinished_applies::{EarlierCreates, UnfinishedApplies};
use super::{Session, unprotected};
use crate::messages::say;

pub struct Safeguards<'a> {
    command: ProtectedCommand<'a>,
    number: Option<CommandNumber>,
    pub protection: Option<Destination>,
    earlier_creates: EarlierCreates,
    /// The file that marks this apply as unfinished.
    own_mark: Option<PathBuf>,
}

impl<'a> Safeguards<'a> {
    /// `traced_in` is the temporary folder of a command that is traced.
    pub fn begin(command: ProtectedCommand<'a>, traced_in: Option<&Path>, writer: &Writer) -> Self {
        let ProtectedCommand { session, invocation, directory, .. } = command;
        let protection = begin_protection(&command, traced_in, writer);
        let unfinished = UnfinishedApplies::of(&session.home, directory, &workdir::workspace(directory));
        let earlier_creates =
            if invocation.walks_resources() { unfinished.earlier_creates() } else { Default::default() };
        let number = writer.command();
        let own_mark =
            number.filter(|_| invocation.applies_to_state()).and_then(|it| unfinished.add(&session.run_id(), it));
        Self { command, number, protection, earlier_creates, own_mark }
    }

    pub fn readers_of_log(&self, folder: &Path) -> OtherReaders {
        let notes = self.protection.as_ref().and_then(|destination| NoteKeeper::open(destination, folder).ok());
        OtherReaders { notes, earlier_creates: self.earlier_creates.clone() }
    }

    pub fn do_without_log(&mut self, folder: &Path, journal: &Journal) {
        if let Some(destination) = self.protection.take() {
            protection::abandon(&destination, folder);
            unprotected::warn("the CLI's log cannot be read here, and only that has the addresses".to_owned(), journal);
        }
    }

    /// There is no ending if the command could not be started.
    pub fn end(self, ending: Option<&Ending>) {
        let has_succeeded = ending.is_some_and(|ending| ending.exit.is_success());
        // Any other status is that of a panic, or of a program in front of the CLI.
        let ended_by_itself = ending.is_none_or(|ending| matches!(ending.exit.code, Some(0 | 1)));
        if let Some((destination, number)) = self.protection.as_ref().zip(self.number) {
            self.command.end(number, destination, has_succeeded, ended_by_itself);
        }
        let Some(own_mark) = self.own_mark else { return };
        if has_succeeded || (ended_by_itself && ending.is_none_or(|ending| !ending.was_interrupted)) {
            let _ = std::fs::remove_file(own_mark);
        }
        let is_partial =
            ["target", "exclude", "refresh-only"].iter().any(|it| self.command.invocation.effective.has(it));
        if has_succeeded && !is_partial {
            self.earlier_creates.forget();
        }
    }
}

/// Gives the exit status of a command that must not start.
pub fn refuse_if_needed(
    session: &Session,
    cli: Cli,
    invocation: &Invocation,
    directory: &Path,
    writer: &Writer,
) -> Option<Exit> {
    if let Some(limits) = TimeLimits::of(session).filter(|_| invocation.walks_resources() || invocation.may_apply())
        && let Some(limit) = limits.limit_reached()
    {
        writer.journal().record(Event::TimeIsUp(limit));
        limits.note_work_left();
        say(format!("`{} {}` is not started, because the run's time is up", cli.program(), invocation.subcommand));
        return Some(Exit::code(1));
    }
    let reason =
        (session.settings.protect && invocation.applies_to_state()).then(|| protection::refusal(cli, directory))??;
    say(&reason);
    writer.journal().record(Event::Unprotected { reason });
    Some(Exit::code(2))
}

fn begin_protection(command: &ProtectedCommand, traced_in: Option<&Path>, writer: &Writer) -> Option<Destination> {
    if !command.session.settings.protect || !command.invocation.applies_to_state() {
        return None;
    }
    let begun = match (traced_in, writer.command()) {
        (Some(folder), Some(number)) => command.begin(number, folder),
        (Some(_), None) => Err("the home folder cannot be written".to_owned()),
        (None, _) => Err("none of its providers is traced".to_owned()),
    };
    let destination = begun.map_err(|reason| unprotected::warn(reason, writer.journal())).ok()?;
    writer.journal().record(Event::Protected);
    Some(destination)
}

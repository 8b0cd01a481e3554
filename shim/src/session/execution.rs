//! Runs a command that has been prepared, and waits for its end.

use std::path::Path;
use std::process::Command;

use journal::Writer;
use journal::event::Event;
use journal::protection::Destination;
use os::exit::Exit;
use os::pipe::Stream;
use os::scratch::Scratch;
use os::signal::Signal;
use os::supervise::{self, SpawnError, Supervised};
use terraform::invocation::Invocation;
use terraform::override_warning::WarningFilter;

use super::log_watcher::LogWatcher;
use super::output::OutputWatcher;
use super::running_cli::RunningCli;
use super::standby::Standby;
use super::time_keeper::TimeLimits;
use super::{Session, protection};

/// A command that is ready to start.
pub struct Execution<'a> {
    pub session: &'a Session,
    pub invocation: &'a Invocation,
    pub writer: Writer,
    /// Absent for a command that is not traced.
    pub warning: Option<WarningFilter>,
    pub log: Option<LogWatcher>,
    pub protection: Option<&'a Destination>,
}

pub struct Ending {
    pub exit: Exit,
    /// By a signal, a deadline or a reader that left.
    pub was_interrupted: bool,
    reader_has_left: bool,
}

impl Ending {
    /// What the user is to see. Without us, the CLI would have died when its reader left.
    pub fn exit_to_repeat(&self) -> Exit {
        if self.reader_has_left { Exit::signal(Signal::SIGPIPE) } else { self.exit }
    }
}

impl Execution<'_> {
    pub fn run(mut self, command: Command, folder: Option<Scratch>) -> Result<Ending, SpawnError> {
        let outcome = match folder {
            Some(folder) => self.run_in(command, folder),
            None => supervise::run(command).map(|exit| Ending { exit, was_interrupted: false, reader_has_left: false }),
        };
        if let Some(log) = self.log {
            log.finish();
        }
        self.writer.close(outcome.as_ref().ok().map(|ending| ending.exit));
        outcome
    }

    fn run_in(&mut self, mut command: Command, folder: Scratch) -> Result<Ending, SpawnError> {
        let cli = RunningCli::in_folder(folder.path());
        let watcher = self.watch_output(&mut command, folder.path());
        let standby = self.start_standby(folder.path(), watcher.as_ref());

        let started = if self.protection.is_some() {
            let cli = cli.clone();
            Supervised::start_safe_from_hangup(command, move || cli.ask_to_stop_now())
        } else if standby.is_some() {
            Supervised::start_untied(command)
        } else {
            Supervised::start(command)
        };
        let exit = started.and_then(|child| self.wait_for(child, &cli, watcher.is_some()));
        let was_interrupted = cli.was_interrupted();
        let reader_has_left = watcher.is_some_and(OutputWatcher::finish);

        // A program in front of the CLI can end before it does, as on a signal that it does not pass on.
        let cli_may_live_on = !cli.child_is_cli() && folder.is_needed();
        match standby {
            Some(standby) if cli_may_live_on => standby.hand_over(),
            Some(standby) => standby.dismiss(),
            None => {}
        }
        if cli_may_live_on && cli.is_running() {
            self.writer.journal().record(Event::LeftRunning);
        }
        // What a provisioner left running has inherited the path of the CLI configuration.
        if cli_may_live_on || (self.invocation.may_apply() && folder.is_needed()) {
            folder.leave();
        }
        Ok(Ending { exit: exit?, was_interrupted, reader_has_left })
    }

    fn wait_for(&self, child: Supervised, cli: &RunningCli, is_output_read: bool) -> Result<Exit, SpawnError> {
        let journal = self.writer.journal();
        cli.note_child(child.id());
        journal.record(Event::Spawned { pid: child.id() });
        self.protection.iter().for_each(|destination| protection::note_cli(destination, child.id()));
        let limits = TimeLimits::of(self.session);
        let is_work = self.invocation.walks_resources() || self.invocation.may_apply();
        let _keeper = limits.as_ref().and_then(|limits| limits.keep_for_command(cli.clone(), is_work, journal));
        let note_interrupt = || {
            journal.record(Event::Interrupted);
            let is_repeated_by_runner = self.session.may_be_cancelled && cli.was_interrupted();
            if let Some(limits) = &limits {
                limits.note_interrupt();
            }
            cli.note_users_interrupt() && !is_repeated_by_runner
        };
        let has_just_had_one: &dyn Fn() -> bool = &|| cli.acknowledges_now();
        let exit = child.wait(note_interrupt, is_output_read.then_some(has_just_had_one))?;
        if let Some(limits) = limits.filter(|limits| is_work && !exit.is_success() && limits.limit_reached().is_some())
        {
            limits.note_work_left();
        }
        Ok(exit)
    }

    fn watch_output(&mut self, command: &mut Command, folder: &Path) -> Option<OutputWatcher> {
        let stream = match self.invocation.subcommand.as_str() {
            _ if self.invocation.walks_resources() => Stream::Out,
            // All that is wanted of a test's output is its word that it was interrupted.
            "test" if self.invocation.effective.has("json") => Stream::Out,
            "test" => Stream::Err,
            _ => return None,
        };
        let warning = self.warning.take()?;
        let key = self.session.id_key.clone()?;
        OutputWatcher::attach(command, stream, folder, self.writer.journal(), key, warning).ok()
    }

    /// Only a command that holds a lock or changes things has anything to lose.
    fn start_standby(&self, folder: &Path, watcher: Option<&OutputWatcher>) -> Option<Standby> {
        if !self.invocation.walks_resources() && !self.invocation.may_apply() {
            return None;
        }
        let output = watcher.map(|watcher| watcher.source().map(|source| (source, watcher.stream))).transpose().ok()?;
        Standby::start(folder, &self.session.run_folder, output).ok()
    }
}

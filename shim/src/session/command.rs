//! Traces one Terraform or OpenTofu command.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use journal::event::{CommandStart, Event};
use journal::{Source, Writer};
use os::environment::text_variable;
use os::exit::Exit;
use os::pipe::Stream;
use os::scratch::Scratch;
use os::signal::Signal;
use os::supervise::{self, SpawnError, Supervised};
use protocol::cli::Cli;
use reproduce::snapshot;
use terraform::invocation::Invocation;
use terraform::override_warning::WarningFilter;
use terraform::{cli_config, lock_file, workdir};
use text::describe;

use super::Session;
use super::known_locks::{self, KnownLocks};
use super::log_watcher::{self, LogWatcher};
use super::output::OutputWatcher;
use super::preparation::{self, Preparation};
use super::running_cli::RunningCli;
use super::standby::Standby;
use crate::messages::say;

/// Runs `command`, which is the real CLI. Whatever goes wrong on our side, it runs, if need be untraced.
pub fn trace(session: &Session, cli: Cli, mut command: Command) -> Result<Exit, SpawnError> {
    let invocation = invocation_of(&command);
    let directory = invocation.directory(std::env::current_dir().unwrap_or_default());
    let writer = Writer::open(&session.run_folder, Source::command, session.scratch.as_deref());
    let _span = tracing::debug_span!("command", id = writer.command().map(tracing::field::display)).entered();
    let start =
        CommandStart { environment: session.environment_tokens(), ..describe_command(cli, &invocation, &directory) };
    writer.journal().record(Event::CommandStarted(Box::new(start)));
    warn_of_exported_values(session, cli, &invocation);

    let known_locks = KnownLocks::of(&session.home, &directory);
    if invocation.starts_providers() || invocation.subcommand == "init" {
        known_locks.mend_for_command(cli, &invocation, &directory);
    }

    cli_config::restore(&mut command);
    log_watcher::restore(&mut command);
    // It holds the user's tokens, so it is temporary and apart from the run's folder.
    let folder = Scratch::new();
    let preparation = Preparation { session, cli, invocation: &invocation, directory: &directory, writer: &writer };
    let mut warning = None;
    if invocation.starts_providers() {
        let added = match &folder {
            Ok(folder) => preparation.add_overrides(&mut command, folder.path()).map_err(|error| describe(&error)),
            Err(error) => Err(format!("no temporary folder can be made ({}); check TMPDIR", error.kind())),
        };
        match added {
            Ok(filter) => warning = filter,
            Err(reason) => preparation.untraced(reason),
        }
    } else if invocation.subcommand == "init"
        && let Ok(folder) = &folder
    {
        preparation::hide_links_to_us(cli, &directory, &mut command, folder.path());
    }
    let is_traced = warning.is_some();
    session.pass_trace_on(&mut command, writer.command());
    if is_traced && session.settings.record {
        keep_starting_point(session, &writer, &command, &invocation, &directory);
    }
    let locks_before = if is_traced { lock_file::Saved::read(&directory.join(lock_file::NAME)) } else { None };
    let log = match &folder {
        Ok(folder) if is_traced => watch_log(&mut command, folder.path(), &writer),
        _ => None,
    };
    let execution = Execution { session, invocation: &invocation, writer, warning, log };
    let outcome = execution.run(command, folder.ok());
    if let Some(before) = &locks_before {
        known_locks::mend_after_command(&directory, before);
    } else if invocation.subcommand == "init" && outcome.as_ref().is_ok_and(|exit| exit.is_success()) {
        known_locks.replace();
    }
    outcome
}

/// Runs a CLI that has been set up to find us as its providers. They know `folder` as the command's temporary one.
pub fn replay(session: &Session, cli: Cli, mut command: Command, folder: &Path) -> Result<Exit, SpawnError> {
    let invocation = invocation_of(&command);
    let writer = Writer::open(&session.run_folder, Source::command, session.scratch.as_deref());
    let directory = command.get_current_dir().unwrap_or(Path::new("."));
    let start = CommandStart { remote_backend: false, ..describe_command(cli, &invocation, directory) };
    writer.journal().record(Event::CommandStarted(Box::new(start)));
    let log = watch_log(&mut command, folder, &writer);
    // The warning stays in a replay, where it is true that no real provider runs.
    let mut warning = WarningFilter::default();
    warning.keep_users_overrides();
    let execution = Execution { session, invocation: &invocation, writer, warning: Some(warning), log };
    execution.run(command, Scratch::new().ok())
}

/// Without the log, calls get their addresses from the CLI's output alone.
fn watch_log(command: &mut Command, folder: &Path, writer: &Writer) -> Option<LogWatcher> {
    let attached = LogWatcher::attach(command, folder, writer.journal());
    attached.inspect_err(|error| tracing::debug!(%error, "the CLI's log is not read")).ok()
}

fn invocation_of(command: &Command) -> Invocation {
    let arguments: Vec<_> = command.get_args().map(OsString::from).collect();
    Invocation::parse(&arguments)
}

pub fn describe_command(cli: Cli, invocation: &Invocation, directory: &Path) -> CommandStart {
    CommandStart {
        program: cli.program().to_owned(),
        subcommand: invocation.subcommand.clone(),
        line: invocation.redacted(cli.program()),
        directory: directory.display().to_string(),
        parallelism: invocation.parallelism(),
        remote_backend: invocation.walks_resources() && workdir::has_remote_backend(directory),
        starts_providers: invocation.starts_providers(),
        ..CommandStart::default()
    }
}

/// Someone who set the variable for our sake may not know that Terraform reads it too.
fn warn_of_exported_values(session: &Session, cli: Cli, invocation: &Invocation) {
    let exports_itself = cli == Cli::Terraform && text_variable("OTEL_TRACES_EXPORTER").as_deref() == Some("otlp");
    let has_values = invocation.typed.has("var") || invocation.typed.has("backend-config");
    if exports_itself && has_values && !session.settings.quiet {
        say("with OTEL_TRACES_EXPORTER=otlp, Terraform itself sends its command line to the collector, values \
             included; tfshim needs only the endpoint, so unset that variable");
    }
}

fn keep_starting_point(
    session: &Session,
    writer: &Writer,
    command: &Command,
    invocation: &Invocation,
    directory: &Path,
) {
    let Some(number) = writer.command() else { return };
    let archive = snapshot::path(&session.run_folder, number);
    let left_out = match snapshot::take(&archive, command.get_program(), invocation, directory) {
        Ok(left_out) => left_out,
        Err(error) => vec![format!("its configuration could not be kept ({})", error.kind())],
    };
    for reason in left_out {
        writer.journal().record(Event::NotKept { reason });
    }
}

/// A command that is ready to start.
struct Execution<'a> {
    session: &'a Session,
    invocation: &'a Invocation,
    writer: Writer,
    /// Absent for a command that is not traced.
    warning: Option<WarningFilter>,
    log: Option<LogWatcher>,
}

impl Execution<'_> {
    fn run(mut self, command: Command, folder: Option<Scratch>) -> Result<Exit, SpawnError> {
        let outcome = match folder {
            Some(folder) => self.run_in(command, folder),
            None => supervise::run(command).map(|exit| (exit, false)),
        };
        if let Some(log) = self.log {
            log.finish();
        }
        self.writer.close(outcome.as_ref().ok().map(|(exit, _)| *exit));
        let (exit, reader_has_left) = outcome?;
        // Without us, it would have died when its reader left.
        Ok(if reader_has_left { Exit::signal(Signal::SIGPIPE) } else { exit })
    }

    /// Also says whether the reader of our output left before the end.
    fn run_in(&mut self, mut command: Command, folder: Scratch) -> Result<(Exit, bool), SpawnError> {
        let cli = RunningCli::in_folder(folder.path());
        let watcher = self.watch_output(&mut command, folder.path());
        let standby = self.start_standby(folder.path(), watcher.as_ref());

        let started = if standby.is_some() { Supervised::start_untied(command) } else { Supervised::start(command) };
        let exit = started.and_then(|child| {
            cli.note_child(child.id());
            self.writer.journal().record(Event::Spawned { pid: child.id() });
            let note_interrupt = || {
                self.writer.journal().record(Event::Interrupted);
                cli.note_users_interrupt()
            };
            let has_just_had_one: &dyn Fn() -> bool = &|| cli.acknowledges_now();
            child.wait(note_interrupt, watcher.is_some().then_some(has_just_had_one))
        });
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
        Ok((exit?, reader_has_left))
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

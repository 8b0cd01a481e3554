//! Traces one Terraform or OpenTofu command.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use journal::event::{CommandStart, Event};
use journal::protection::Destination;
use journal::{Source, Writer};
use os::environment::text_variable;
use os::exit::Exit;
use os::scratch::Scratch;
use os::supervise::SpawnError;
use protocol::cli::Cli;
use reproduce::snapshot;
use terraform::invocation::Invocation;
use terraform::override_warning::WarningFilter;
use terraform::{cli_config, lock_file, workdir};
use text::describe;

use super::execution::Execution;
use super::known_locks::{self, KnownLocks};
use super::log_watcher::{self, LogWatcher, OtherReaders};
use super::note_keeper::NoteKeeper;
use super::preparation::{self, Preparation};
use super::protection::{self, ProtectedCommand};
use super::time_keeper::TimeLimits;
use super::unfinished_applies::UnfinishedApplies;
use super::{Session, unprotected};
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
    if let Some(exit) = refuse_if_needed(session, cli, &invocation, &directory, &writer) {
        writer.close(Some(exit));
        return Ok(exit);
    }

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
    let program = command.get_program().to_owned();
    let protected =
        ProtectedCommand { session, cli, program: &program, invocation: &invocation, directory: &directory };
    let traced_in = folder.as_ref().ok().filter(|_| is_traced).map(Scratch::path);
    let mut destination = begin_protection(&protected, traced_in, &writer);
    let unfinished = UnfinishedApplies::of(&session.home, &directory, &workdir::workspace(&directory));
    let earlier_creates = if invocation.walks_resources() { unfinished.earlier_creates() } else { Default::default() };
    let earlier_files = earlier_creates.files.clone();
    let log = traced_in.and_then(|folder| {
        let notes = destination.as_ref().and_then(|destination| NoteKeeper::open(destination, folder).ok());
        watch_log(&mut command, folder, &writer, OtherReaders { notes, earlier_creates })
    });
    if let Some((unusable, folder)) = destination.take_if(|_| log.is_none()).zip(traced_in) {
        protection::abandon(&unusable, folder);
        unprotected::warn(
            "the CLI's log cannot be read here, and only that has the addresses".to_owned(),
            writer.journal(),
        );
    }
    let number = writer.command();
    let own_file =
        number.filter(|_| invocation.applies_to_state()).and_then(|it| unfinished.add(&session.run_id(), it));

    let execution =
        Execution { session, invocation: &invocation, writer, warning, log, protection: destination.as_ref() };
    let ending = execution.run(command, folder.ok());
    let has_succeeded = ending.as_ref().is_ok_and(|ending| ending.exit.is_success());
    // Any other status is that of a panic, or of a program in front of the CLI.
    let ended_by_itself = ending.as_ref().is_ok_and(|ending| matches!(ending.exit.code, Some(0 | 1)));
    if let Some((destination, number)) = destination.zip(number) {
        protected.end(number, &destination, has_succeeded, ended_by_itself);
    }
    if let Some(own_file) =
        own_file.filter(|_| has_succeeded || (ended_by_itself && ending.as_ref().is_ok_and(|it| !it.was_interrupted)))
    {
        let has_done_all =
            has_succeeded && !["target", "exclude", "refresh-only"].iter().any(|it| invocation.effective.has(it));
        earlier_files
            .iter()
            .filter(|_| has_done_all)
            .chain([&own_file])
            .for_each(|path| drop(std::fs::remove_file(path)));
    }
    let outcome = ending.map(|ending| ending.exit_to_repeat());
    if let Some(before) = &locks_before {
        known_locks::mend_after_command(&directory, before);
    } else if invocation.subcommand == "init" && outcome.as_ref().is_ok_and(|exit| exit.is_success()) {
        known_locks.replace();
    }
    outcome
}

/// Gives the exit status of a command that must not start.
fn refuse_if_needed(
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
    writer.journal().record(Event::Untraced { reason });
    Some(Exit::code(2))
}

/// `traced_in` is the temporary folder of a command that is traced.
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

/// Runs a CLI that has been set up to find us as its providers. They know `folder` as the command's temporary one.
pub fn replay(session: &Session, cli: Cli, mut command: Command, folder: &Path) -> Result<Exit, SpawnError> {
    let invocation = invocation_of(&command);
    let writer = Writer::open(&session.run_folder, Source::command, session.scratch.as_deref());
    let directory = command.get_current_dir().unwrap_or(Path::new("."));
    let start = CommandStart { remote_backend: false, ..describe_command(cli, &invocation, directory) };
    writer.journal().record(Event::CommandStarted(Box::new(start)));
    let log = watch_log(&mut command, folder, &writer, OtherReaders::default());
    // The warning stays in a replay, where it is true that no real provider runs.
    let mut warning = WarningFilter::default();
    warning.keep_users_overrides();
    let execution =
        Execution { session, invocation: &invocation, writer, warning: Some(warning), log, protection: None };
    execution.run(command, Scratch::new().ok()).map(|ending| ending.exit_to_repeat())
}

/// Without the log, calls get their addresses from the CLI's output alone.
fn watch_log(command: &mut Command, folder: &Path, writer: &Writer, readers: OtherReaders) -> Option<LogWatcher> {
    let attached = LogWatcher::attach(command, folder, writer.journal(), readers);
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
        workspace: Some(workdir::workspace(directory)),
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

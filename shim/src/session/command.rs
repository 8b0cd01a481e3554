//! Traces one Terraform or OpenTofu command.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use journal::event::{CommandStart, Event};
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

use super::Session;
use super::execution::Execution;
use super::known_locks::{self, KnownLocks};
use super::log_watcher::{self, LogWatcher, OtherReaders};
use super::preparation::{self, Preparation};
use super::protection::ProtectedCommand;
use super::safeguards::{self, Safeguards};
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
    if let Some(exit) = safeguards::refuse_if_needed(session, cli, &invocation, &directory, &writer) {
        writer.close(Some(exit));
        return Ok(exit);
    }

    let known_locks = KnownLocks::of(&session.home, &directory);
    if invocation.starts_providers() || invocation.subcommand == "init" {
        known_locks.mend_for_command(cli, &invocation, &directory);
    }

    cli_config::restore(&mut command);
    log_watcher::restore(&mut command);
    command.env_remove(journal::protection::KEY_VARIABLE);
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
    let subject = ProtectedCommand { session, cli, program: &program, invocation: &invocation, directory: &directory };
    let traced_in = folder.as_ref().ok().filter(|_| is_traced).map(Scratch::path);
    let mut safeguards = Safeguards::begin(subject, traced_in, &writer);
    let log = traced_in.and_then(|folder| {
        let log = watch_log(&mut command, folder, &writer, safeguards.readers_of_log(folder));
        if log.is_none() {
            safeguards.do_without_log(folder, writer.journal());
        }
        log
    });
    let protection = safeguards.protection.as_ref();
    let ending =
        Execution { session, invocation: &invocation, writer, warning, log, protection }.run(command, folder.ok());
    safeguards.end(ending.as_ref().ok());
    let outcome = ending.map(|ending| ending.exit_to_repeat());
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

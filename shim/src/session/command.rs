//! Traces one Terraform or OpenTofu command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::process::Command;

use super::assignment::{Assignment, CHECKSUM_CACHE, Scope};
use super::output::OutputTap;
use super::supervise::{self, SpawnError};
use super::{Session, overrides};
use crate::base::scratch::Scratch;
use crate::base::{describe, files, text_variable};
use crate::journal::event::{CommandStart, Event, Exit};
use crate::journal::{Source, Writer};
use crate::recording::snapshot;
use crate::terraform::cli_config::{self, CliConfig};
use crate::terraform::invocation::Invocation;
use crate::terraform::workdir::{self, Binary, Workdir};
use crate::terraform::{Cli, FileError};

#[derive(Debug, thiserror::Error)]
enum OverrideError {
    #[error("{0}; tfshim left the command untraced")]
    File(#[from] FileError),
    #[error("cannot write the override to a temporary folder; check TMPDIR")]
    Write(#[from] io::Error),
    #[error("{0}")]
    NothingToTrace(String),
}

/// Runs `command`, which is the real CLI. Whatever goes wrong on our side, it runs, if need be untraced.
pub fn trace(session: &Session, cli: Cli, mut command: Command) -> Result<Exit, SpawnError> {
    let arguments: Vec<OsString> = command.get_args().map(OsString::from).collect();
    let invocation = Invocation::parse(&arguments);
    let directory = invocation.directory(std::env::current_dir().unwrap_or_default());
    let writer = Writer::open(&session.run_folder, Source::Command, session.scratch.as_deref());
    writer.journal().record(Event::CommandStarted(Box::new(describe_command(cli, &invocation, &directory))));

    cli_config::restore(&mut command);
    let preparation = Preparation { session, cli, invocation: &invocation, directory: &directory, writer: &writer };
    let override_folder = invocation
        .starts_providers()
        .then(|| preparation.add_override(&mut command).inspect_err(|error| preparation.untraced(describe(error))));

    let names_resources = invocation.walks_resources() && matches!(override_folder, Some(Ok(_)));
    if let Some(number) = writer.number().filter(|_| session.settings.record && matches!(override_folder, Some(Ok(_))))
    {
        let taken = snapshot::take(
            &snapshot::path(&session.run_folder, number),
            command.get_program(),
            &invocation,
            &directory,
        );
        let left_out =
            taken.unwrap_or_else(|error| vec![format!("its configuration could not be kept ({})", error.kind())]);
        left_out.into_iter().for_each(|reason| writer.journal().record(Event::NotKept { reason }));
    }
    finish(session, command, writer, names_resources)
}

/// Runs a CLI that has been set up to find us as its providers.
pub fn replay(session: &Session, cli: Cli, command: Command) -> Result<Exit, SpawnError> {
    let invocation = Invocation::parse(&command.get_args().map(OsString::from).collect::<Vec<_>>());
    let writer = Writer::open(&session.run_folder, Source::Command, session.scratch.as_deref());
    let directory = command.get_current_dir().unwrap_or(Path::new("."));
    writer.journal().record(Event::CommandStarted(Box::new(CommandStart {
        remote_backend: false,
        ..describe_command(cli, &invocation, directory)
    })));
    finish(session, command, writer, invocation.walks_resources())
}

fn finish(session: &Session, mut command: Command, writer: Writer, names_resources: bool) -> Result<Exit, SpawnError> {
    let key = session.id_key.clone().filter(|_| names_resources);
    let output = key.and_then(|key| OutputTap::attach(&mut command, writer.journal(), key).ok());

    let exit = supervise::run(command);
    output.into_iter().for_each(OutputTap::finish);
    writer.close(exit.as_ref().ok().copied());
    exit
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
    }
}

struct Preparation<'a> {
    session: &'a Session,
    cli: Cli,
    invocation: &'a Invocation,
    directory: &'a Path,
    writer: &'a Writer,
}

impl Preparation<'_> {
    /// The folder holds the user's tokens, so it is temporary and apart from the run's.
    fn add_override(&self, command: &mut Command) -> Result<Scratch, OverrideError> {
        let config = CliConfig::load(self.cli)?;
        let workdir = Workdir::open(self.directory, self.cli, self.invocation.checks_constraints())?;
        let chosen = overrides::choose(&self.session.settings, self.cli, &workdir, &config);
        if chosen.is_empty() {
            return Err(OverrideError::NothingToTrace(overrides::explain_none(
                &self.session.settings,
                self.cli,
                &workdir,
                &config,
            )));
        }
        if text_variable("TF_REATTACH_PROVIDERS").is_some() {
            self.untraced(
                "the providers in TF_REATTACH_PROVIDERS are already running, and cannot be traced".to_owned(),
            );
        }
        let scratch = Scratch::new()?;
        let mut folders = BTreeMap::new();
        for (provider, named) in chosen {
            let binary = match named.clone() {
                Some(path) => Ok(Binary { path, version: None }),
                None => workdir.verified(&provider, &self.session.home.cache(CHECKSUM_CACHE)),
            };
            // With no override Terraform makes the same check itself, and refuses in its own words.
            let Ok(binary) = binary.inspect_err(|refusal| self.untraced(describe(refusal))) else { continue };
            let link = Some(files::name(&binary.path)).filter(|name| workdir::is_program_name(name, &provider));
            let link = link.map_or_else(|| provider.program_name(), String::from);
            let scope = Scope::Command {
                session: Box::new(self.session.clone()),
                number: self.writer.number(),
                scratch: scratch.path().to_owned(),
                directory: self.directory.to_owned(),
                binary,
            };
            let folder = scratch.path().join(provider.folder());
            Assignment { provider: provider.clone(), cli: self.cli, named, scope }.write(&folder, &link)?;
            folders.insert(provider, folder);
        }
        if !folders.is_empty() {
            command.env(cli_config::VARIABLE, config.write(scratch.path(), &folders)?);
        }
        Ok(scratch)
    }

    fn untraced(&self, reason: String) {
        self.writer.journal().record(Event::Untraced { reason });
    }
}

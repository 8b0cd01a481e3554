//! `tfshim replay`.

mod against;
mod arguments;
mod target;

use std::ffi::OsString;

pub use arguments::{Arguments, STOP_BISECTING};
use journal::ids::CommandNumber;
use os::exit::Exit;
use os::supervise::SpawnError;
use reproduce::replay::scratch_copy::{Package, ScratchCopy};
use reproduce::replay::script::ReplaySettings;
use terraform::workdir::Binary;

use super::{CliError, Context, Opened};
use crate::messages::say;
use crate::session::assignment::{Assignment, Scope};
use crate::session::settings::Settings;
use crate::session::{Session, command, real_cli};

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let Some((program, words)) = arguments.command.split_first() else { return against::run(context, arguments) };
    let opened = context.open_original(arguments.run.as_deref())?;
    under_cli(context, &opened, arguments, program, words)
}

fn under_cli(
    context: &Context,
    opened: &Opened,
    arguments: &Arguments,
    program: &OsString,
    words: &[OsString],
) -> Result<Exit, CliError> {
    let copy = ScratchCopy::build(&opened.run, &opened.folder, program, words)?;
    let real =
        real_cli::find_real(program).ok_or_else(|| SpawnError::new(program, std::io::ErrorKind::NotFound.into()))?;
    let replay = ReplaySettings {
        run: opened.run.id.clone(),
        folder: opened.folder.clone(),
        command: copy.command,
        timing: arguments.timing,
    };
    let settings = Settings {
        quiet: arguments.quiet,
        long_call: Some(opened.run.start.thresholds.long_call),
        slow_start: Some(opened.run.start.thresholds.slow_start),
        replay: Some(replay),
        ..Settings::default()
    };
    let run = crate::session::run::OpenRun::begin(context.home(), settings, program, words)
        .map_err(reproduce::replay::scratch_copy::CopyError::Io)?;
    let prepared = copy.prepare(&real, |package| install_as(package, &copy, &run.session))?;
    if !arguments.quiet {
        say(format!("replaying the configuration and state of {} as they were recorded", copy.origin().display()));
    }
    if copy.is_serial && !arguments.quiet {
        say("replaying one resource at a time, because some were sent the same request and got different answers");
    }
    Ok(super::run::follow(context, run, |run| command::replay(&run.session, copy.cli, prepared, copy.folder())))
}

fn install_as(package: &Package, copy: &ScratchCopy, session: &Session) -> std::io::Result<()> {
    let Package { provider, version, folder } = package;
    let scope = Scope::Command {
        session: Box::new(session.clone()),
        number: Some(CommandNumber::FIRST),
        subcommand: copy.subcommand.clone(),
        scratch: copy.folder().to_owned(),
        directory: copy.directory.canonicalize()?,
        binary: Binary { path: "(recording)".into(), version: Some(version.to_string()) },
    };
    let assignment = Assignment { provider: (*provider).clone(), cli: copy.cli, named: None, scope };
    assignment.write(folder, &format!("{}_v{version}", provider.program_name()))
}

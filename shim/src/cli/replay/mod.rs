//! `tfshim replay`.

mod against;
mod target;

use std::ffi::OsString;
use std::path::PathBuf;

use journal::ids::CommandNumber;
use os::exit::Exit;
use os::supervise::SpawnError;
use reproduce::replay::scratch_copy::{Package, ScratchCopy};
use reproduce::replay::script::ReplaySettings;
use terraform::workdir::Binary;

use super::{CliError, Context, Opened, RUN_HELP, output};
use crate::messages::say;
use crate::session::assignment::{Assignment, Scope};
use crate::session::settings::Settings;
use crate::session::{Session, command, wrapper};

/// A status from here on makes `git bisect run` stop.
pub const STOP_BISECTING: i32 = 128;

const EXAMPLES: &str = "\
Examples:
  tfshim replay -- terraform apply -auto-approve
  tfshim replay crash.tfshim --against ./terraform-provider-tls
  tfshim replay reset.tfshim --against ./terraform-provider-http --offline";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("mode").required(true).args(["command", "against", "attach"])))]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// Take as long over each answer as the provider did, or with --offline as its API did
    #[arg(long, conflicts_with = "attach")]
    timing: bool,
    /// Print no summary
    #[arg(long, short, conflicts_with_all = ["against", "attach"])]
    quiet: bool,
    /// Send the recorded requests to this build of a provider, and compare its answers
    #[arg(long, value_name = "BINARY")]
    against: Option<PathBuf>,
    /// Like --against, for the provider that TF_REATTACH_PROVIDERS says is waiting in a debugger
    #[arg(long)]
    attach: bool,
    /// Answer the provider's API requests from the recording, and let it connect to nothing. A bundle implies it
    #[arg(long, conflicts_with_all = ["command", "attach"])]
    offline: bool,
    /// Send only this call, such as L2.5, after the provider's configuration
    #[arg(long, value_name = "ID", conflicts_with_all = ["command", "provider"])]
    call: Option<String>,
    /// Exit as `git bisect run` expects: 1 if it fails as recorded, 0 if it passes, 125 if that cannot be told
    #[arg(long, conflicts_with_all = ["command", "attach"])]
    bisect: bool,
    /// Which of the recorded providers that is [default: the one that its name suggests]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "command")]
    provider: Option<String>,
    /// Also send the calls that may change things. Where a bundle's provider cannot be shut in, the bundle can then run
    /// any program, change any file and reach any server that you can
    #[arg(long, conflicts_with = "command")]
    allow_changes: bool,
    /// How long to wait for each answer
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = text::units::parse_duration)]
    #[arg(conflicts_with = "command")]
    timeout: u64,
    #[arg(long, value_enum, default_value_t, conflicts_with = "command")]
    format: output::Format,
    /// Terraform or OpenTofu, with its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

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
        wrapper::find_real(program).ok_or_else(|| SpawnError::new(program, std::io::ErrorKind::NotFound.into()))?;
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

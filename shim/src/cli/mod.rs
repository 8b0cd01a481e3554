//! The command line: a file for each command, which turns its arguments into plain settings.

mod bundle;
mod calls;
mod diff;
mod doctor;
mod export;
mod gate;
mod hints;
mod install;
mod memory_limit;
mod options;
mod output;
mod replay;
mod report;
pub mod run;
mod runs;
mod show;
mod shrink;
mod stacks;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use analysis::model::{Run, RunReader};
use clap::{CommandFactory as _, Parser, Subcommand};
use journal::{Home, InUse, ReadError, StoreError};
use memory_limit::MemoryLimit;
pub use options::{DEBUG_LOG, settings_from_variables};
use os::exit::Exit;
use protocol::cli::Cli;
use reproduce::bundle::Unpacked;
use text::describe;

use crate::messages::say;
use crate::session::install::InstallError;

const RUN_HELP: &str = "A run's id, the start of one, or a bundle [default: the newest run]";

const EXAMPLES: &str = "\
Examples:
  tfshim terraform apply                  Trace an apply, and print a summary
  tfshim run -- ./deploy.sh               Trace every command of a script
  tfshim report --format html --open      See the newest run's timeline
  tfshim run --record -- tofu apply       Keep payloads, to replay or share
  export TF_CLI_CONFIG_FILE=$(tfshim install)
                                          Trace plain `terraform` in this shell";

/// Shows what happened between Terraform or OpenTofu and their providers.
#[derive(Parser)]
#[command(name = "tfshim", version, before_help = EXAMPLES, arg_required_else_help = true)]
struct Arguments {
    /// Where runs and caches live [default: the platform's state directory]
    #[arg(long, global = true, env = "TFSHIM_HOME", value_name = "DIR")]
    home: Option<OsString>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Trace every provider under a command
    Run(run::Arguments),
    /// Short for `run -- terraform …`
    Terraform(Passed),
    /// Short for `run -- tofu …`
    Tofu(Passed),
    /// Set up lasting overrides, and print the path of a CLI config
    Install(install::Install),
    /// Remove what `install` made
    Uninstall(install::Uninstall),
    /// Check the CLI, its config, the lock file, each provider's start and the collector
    Doctor(doctor::Arguments),
    /// List the stored runs
    Runs(runs::Arguments),
    /// Describe a finished, killed or running run
    Report(report::Arguments),
    /// List the calls of a run, or follow them as they happen
    Calls(calls::Arguments),
    /// Show where two runs differ
    Diff(diff::Arguments),
    /// Send a run to the collector, or write its trace to a file
    Export(export::Arguments),
    /// Show one resource, or one call with its values if they were recorded
    Show(show::Arguments),
    /// Show what the running providers' goroutines, connections and children are doing
    Stacks(stacks::Arguments),
    /// Answer Terraform from a recording, or send a recording's requests to a provider
    Replay(replay::Arguments),
    /// Find the smallest request with which a recorded call fails the same way
    Shrink(shrink::Arguments),
    /// Write one redacted file to attach to a bug report
    Bundle(bundle::Arguments),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Passed {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

#[derive(Debug, thiserror::Error)]
enum CliError {
    #[error("{0}")]
    Usage(String),
    /// A provider's binary is missing, or does not start.
    #[error("{0}")]
    CannotStart(String),
    #[error("no run was started in {0}, so there is none to judge; name one from `tfshim runs`")]
    NoRunHere(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    Export(#[from] export::Error),
    #[error(transparent)]
    Diff(#[from] diff::Error),
    #[error(transparent)]
    Output(#[from] output::OutputError),
    #[error(transparent)]
    Recording(#[from] journal::recording_file::RecordingError),
    #[error(transparent)]
    ScratchCopy(#[from] reproduce::replay::scratch_copy::CopyError),
    #[error(transparent)]
    Shrink(#[from] reproduce::shrink::ShrinkError),
    #[error(transparent)]
    Spawn(#[from] os::supervise::SpawnError),
    #[error(transparent)]
    OpenBundle(#[from] reproduce::bundle::OpenError),
    #[error(transparent)]
    WriteBundle(#[from] reproduce::bundle::WriteError),
    #[error("cannot write to the run's folder; run this as the user who started the run")]
    AskLaunches(#[source] std::io::Error),
    #[error("cannot tell the working directory")]
    Directory(#[source] std::io::Error),
}

/// The exit status for anything that tfshim itself refuses or cannot do.
const TROUBLE: i32 = 2;

pub fn main() -> Exit {
    let words: Vec<_> = std::env::args_os().collect();
    let cli_position = position_of_cli(&words);
    let ours = cli_position.map_or(&words[..], |position| &words[..=position]);
    let theirs = cli_position.map(|position| words[position..].to_vec()).unwrap_or_default();
    let Arguments { home, command } = match Arguments::try_parse_from(ours) {
        Ok(arguments) => arguments,
        // Git would take the usual status for a bad commit.
        Err(error) if error.use_stderr() && ours.iter().any(|word| word == "--bisect") => {
            let _ = error.print();
            return Exit::code(replay::STOP_BISECTING);
        }
        Err(error) => {
            say(hints::instead_of(&error).unwrap_or_else(|| error.exit()));
            return Exit::code(TROUBLE);
        }
    };
    let context = Context { home: home.filter(|home| !home.is_empty()).map(PathBuf::from) };
    let exit = dispatch(&context, command, theirs).unwrap_or_else(|error| {
        say(describe(&error));
        Exit::code(TROUBLE)
    });
    if let Ok(home) = context.home() {
        crate::session::install::refresh_tokens(&home);
    }
    exit
}

/// Where `terraform` or `tofu` stands as our command. All that follows it is the CLI's, and clap must not see it.
fn position_of_cli(words: &[OsString]) -> Option<usize> {
    let mut position = 1;
    loop {
        match words.get(position)?.as_encoded_bytes() {
            b"--home" => position += 2,
            word if word.starts_with(b"--home=") => position += 1,
            b"terraform" | b"tofu" => return Some(position),
            _ => return None,
        }
    }
}

fn dispatch(context: &Context, command: Command, cli_command: Vec<OsString>) -> Result<Exit, CliError> {
    options::check_variable_names().map_err(CliError::Usage)?.into_iter().for_each(say);
    let done = match command {
        Command::Run(arguments) => return run::run(context, arguments),
        Command::Terraform(_) => return run::short(context, Cli::Terraform, cli_command),
        Command::Tofu(_) => return run::short(context, Cli::Tofu, cli_command),
        Command::Report(arguments) => return report::run(context, &arguments),
        Command::Doctor(arguments) => return doctor::run(context, arguments),
        Command::Install(arguments) => install::install(context, arguments),
        Command::Uninstall(arguments) => install::uninstall(context, &arguments),
        Command::Calls(arguments) => calls::run(context, &arguments),
        Command::Diff(arguments) => return diff::run(context, &arguments),
        Command::Replay(arguments) => return replay::run(context, &arguments),
        Command::Shrink(arguments) => return shrink::run(context, &arguments),
        Command::Show(arguments) => show::run(context, &arguments),
        Command::Stacks(arguments) => stacks::run(context, &arguments),
        Command::Bundle(arguments) => bundle::run(context, &arguments),
        Command::Runs(arguments) => runs::run(context, &arguments),
        Command::Export(arguments) => export::run(context, &arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "tfshim", &mut script);
            Ok(output::write(None, |out| out.write_all(&script))?)
        }
    };
    done.map(|()| Exit::code(0))
}

struct Context {
    home: Option<PathBuf>,
}

impl Context {
    fn home(&self) -> Result<Home, StoreError> {
        Home::locate(self.home.as_deref())
    }

    fn open(&self, run: Option<&str>) -> Result<Opened, CliError> {
        let mut bundle = None;
        let folder = match run.map(Path::new) {
            Some(path) if path.is_file() => {
                let unpacked = reproduce::bundle::open(path)?;
                let limit = MemoryLimit::start(path.to_owned(), unpacked.scratch.path().to_owned());
                let folder = unpacked.folder.clone();
                bundle = Some((unpacked, limit.map_err(reproduce::bundle::OpenError::Scratch)?));
                folder
            }
            Some(path) if path.extension().is_some() || path.components().count() > 1 => {
                return Err(CliError::Usage(format!("there is no bundle at {}", path.display())));
            }
            _ => self.home()?.find(run)?,
        };
        let in_use = InUse::mark(&folder);
        let run = analysis::recording::finish(RunReader::new(&folder))?;
        Ok(Opened { run, folder, bundle, _in_use: in_use })
    }

    /// A replay is a run too, but never the one that is meant to be replayed or shared.
    fn open_original(&self, run: Option<&str>) -> Result<Opened, CliError> {
        if run.is_some() {
            return self.open(run);
        }
        let newest = self.home()?.runs().into_iter().find(|stored| stored.start.replay_of.is_none());
        self.open(newest.as_ref().map(|stored| stored.id.0.as_str()))
    }
}

struct Opened {
    run: Run,
    folder: PathBuf,
    bundle: Option<(Unpacked, MemoryLimit)>,
    /// A replay starts a run of its own, which prunes the store.
    _in_use: InUse,
}

impl Opened {
    fn is_bundle(&self) -> bool {
        self.bundle.is_some()
    }
}

fn working_directory() -> Result<PathBuf, CliError> {
    std::env::current_dir().map_err(CliError::Directory)
}

//! The command line: a file for each command, which turns its arguments into plain settings.

mod diff;
mod doctor;
mod export;
mod install;
mod options;
mod output;
mod report;
pub mod run;
mod runs;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory as _, Parser, Subcommand};
pub use options::{DEBUG_LOG, settings_from_variables};

use crate::base::{describe, say};
use crate::journal::event::Exit;
use crate::journal::{Home, ReadError, StoreError};
use crate::model::{self, Run};
use crate::session::install::InstallError;

const EXAMPLES: &str = "\
Examples:
  tfshim terraform apply                  Trace an apply, and print a summary
  tfshim run -- ./deploy.sh               Trace every command of a script
  tfshim report --format html --open      See the newest run's timeline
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
    /// Set up lasting overrides for this directory, and print the path of a CLI config
    Install(install::Install),
    /// Remove what `install` made
    Uninstall(install::Uninstall),
    /// Check the CLI, its config, the lock file, each provider's start and the collector
    Doctor(doctor::Arguments),
    /// List the stored runs
    Runs(runs::Arguments),
    /// Describe a finished, killed or running run
    Report(report::Arguments),
    /// Show where two runs differ
    Diff(diff::Arguments),
    /// Send a run to the collector, or write its trace to a file
    Export(export::Arguments),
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
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    Export(#[from] export::Error),
    #[error(transparent)]
    Output(#[from] output::OutputError),
    #[error("cannot tell the working directory")]
    Directory(#[source] std::io::Error),
}

/// The exit status for anything that tfshim itself refuses or cannot do.
const TROUBLE: i32 = 2;

pub fn main() -> Exit {
    let Arguments { home, command } = Arguments::parse();
    dispatch(&Context { home: home.filter(|home| !home.is_empty()).map(PathBuf::from) }, command).unwrap_or_else(
        |error| {
            say(describe(&error));
            Exit::code(TROUBLE)
        },
    )
}

fn dispatch(context: &Context, command: Command) -> Result<Exit, CliError> {
    options::check_variable_names().map_err(CliError::Usage)?.into_iter().for_each(say);
    let done = match command {
        Command::Run(arguments) => return run::run(context, arguments),
        Command::Terraform(_) => return run::short(context, "terraform"),
        Command::Tofu(_) => return run::short(context, "tofu"),
        Command::Report(arguments) => return report::run(context, &arguments),
        Command::Doctor(arguments) => return doctor::run(context, arguments),
        Command::Install(arguments) => install::install(context, arguments),
        Command::Uninstall(arguments) => install::uninstall(context, &arguments),
        Command::Diff(arguments) => diff::run(context, &arguments),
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

    fn load(&self, run: Option<&str>) -> Result<Run, CliError> {
        Ok(model::load(&self.home()?.find(run)?)?)
    }
}

fn working_directory() -> Result<PathBuf, CliError> {
    std::env::current_dir().map_err(CliError::Directory)
}

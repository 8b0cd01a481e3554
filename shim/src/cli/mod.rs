//! The command line: a file for each command, which turns its arguments into plain settings.

mod bundle;
mod calls;
mod context;
mod diff;
mod doctor;
mod error;
mod export;
mod gate;
mod hints;
mod install;
mod memory_limit;
mod options;
mod output;
mod recover;
mod replay;
mod report;
pub mod run;
mod runs;
mod show;
mod shrink;
mod stacks;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{CommandFactory as _, Parser, Subcommand};
use context::{Context, Opened, RUN_HELP, working_directory};
use error::{CliError, TROUBLE};
pub use options::{DEBUG_LOG, settings_from_variables};
use os::exit::Exit;
use protocol::cli::Cli;
use text::describe;

use crate::messages::say;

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
    /// List what a run changed that the state lacks, and with --write put it in
    Recover(recover::Arguments),
    /// Answer Terraform from a recording, or send a recording's requests to a provider
    Replay(replay::Arguments),
    /// Find the smallest request with which a recorded call fails the same way
    Shrink(shrink::Arguments),
    /// Write one redacted file to attach to a bug report
    Bundle(bundle::Arguments),
    /// Print a completion script for a shell
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
}

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
struct Passed {
    /// Passed on as they are. Options of the run come from their variables
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    arguments: Vec<OsString>,
}

/// Every command and option, from which the reference is written.
pub fn command_line() -> clap::Command {
    Arguments::command()
}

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
        Command::Recover(arguments) => return recover::run(context, &arguments),
        Command::Replay(arguments) => return replay::run(context, &arguments),
        Command::Shrink(arguments) => return shrink::run(context, &arguments),
        Command::Show(arguments) => show::run(context, &arguments),
        Command::Stacks(arguments) => stacks::run(context, &arguments),
        Command::Bundle(arguments) => bundle::run(context, &arguments),
        Command::Runs(arguments) => runs::run(context, &arguments),
        Command::Export(arguments) => export::run(context, &arguments),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command_line(), "tfshim", &mut script);
            Ok(output::write(None, |out| out.write_all(&script))?)
        }
    };
    done.map(|()| Exit::code(0))
}

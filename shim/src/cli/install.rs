//! `tfshim install` and `tfshim uninstall`.

use std::io::IsTerminal as _;

use super::options::{self, Options};
use super::{CliError, Context, output, working_directory};
use crate::messages::say;
use crate::session::{install, real_cli};

#[derive(clap::Args)]
#[command(before_help = "Example:\n  export TF_CLI_CONFIG_FILE=$(tfshim install --provider hashicorp/aws)")]
pub struct Install {
    /// Trace this provider in every directory; with a path, run that binary. Repeatable [default: those locked here]
    #[arg(long, value_name = "ADDRESS[=BINARY]", value_parser = options::checked_provider)]
    provider: Vec<std::ffi::OsString>,
}

#[derive(clap::Args)]
pub struct Uninstall {
    /// Remove the installs of every directory
    #[arg(long)]
    all: bool,
}

pub fn install(context: &Context, arguments: Install) -> Result<(), CliError> {
    let settings = Options::for_providers(arguments.provider).into_settings(true).map_err(CliError::Usage)?;
    let replaces_one = install::folder_for(&context.home()?, &working_directory()?).exists();
    let config = install::install(&context.home()?, &settings, &working_directory()?)?;
    output::write(None, |out| writeln!(out, "{}", config.display()))?;
    if replaces_one {
        say("this replaces the install that was made here before; repeat --provider to trace several");
    }
    if real_cli::likely_cli(&working_directory()?) == protocol::cli::Cli::Terraform {
        say("while this is in use, put `tfshim` in front of `terraform init`, `login` and `logout`. Terraform 1.15's \
             `init` does not install an overridden provider, and the install holds a copy of your tokens");
    }
    if std::io::stdout().is_terminal() {
        say("to use it: export TF_CLI_CONFIG_FILE=$(tfshim install)");
    }
    Ok(())
}

pub fn uninstall(context: &Context, arguments: &Uninstall) -> Result<(), CliError> {
    let directory = if arguments.all { None } else { Some(working_directory()?) };
    say(match install::uninstall(&context.home()?, directory.as_deref())? {
        true => "removed; now unset TF_CLI_CONFIG_FILE, or set it to your own file again",
        false if arguments.all => "nothing is installed",
        false => "no install was made in this directory, and none is in use; --all removes the others",
    });
    Ok(())
}

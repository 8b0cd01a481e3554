//! Better words than clap's for the mistakes that come of confusing our command line with the CLI's.

use clap::error::{ContextKind, ErrorKind};
use clap::{Args as _, Command};

use super::options::Options;
use crate::session::wrapper;
use crate::terraform::invocation::Invocation;

pub fn instead_of(error: &clap::Error) -> Option<String> {
    let word = |kind| Some(error.get(kind)?.to_string());
    match error.kind() {
        ErrorKind::InvalidSubcommand => misplaced_command(&word(ContextKind::InvalidSubcommand)?),
        ErrorKind::UnknownArgument if std::env::args_os().nth(1)?.to_str()?.starts_with('-') => {
            misplaced_option(&word(ContextKind::InvalidArg)?, "terraform")
        }
        _ => None,
    }
}

fn misplaced_command(word: &str) -> Option<String> {
    let remedy = match Invocation::parse(&[word.into()]).starts_providers() || word == "init" {
        true => format!("tfshim terraform {word}"),
        false => wrapper::find_real(word.as_ref()).map(|_| format!("tfshim run -- {word}"))?,
    };
    Some(format!("`{word}` is not a command of tfshim; to trace it, write `{remedy}`"))
}

/// Neither CLI has an option with one of these names.
pub fn misplaced_option(word: &str, program: &str) -> Option<String> {
    let name = word.strip_prefix("--")?.split('=').next()?;
    let is_ours = Options::augment_args(Command::new("")).get_arguments().any(|option| option.get_long() == Some(name));
    is_ours.then(|| format!("--{name} is an option of `tfshim run`; write `tfshim run --{name} … -- {program} …`"))
}

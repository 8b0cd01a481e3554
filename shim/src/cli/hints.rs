//! Better words than clap's for the mistakes that come of confusing our command line with the CLI's.

use clap::error::{ContextKind, ErrorKind};
use facts::fault_rule::RuleError;

use crate::session::wrapper;
use crate::terraform::invocation::Invocation;

pub fn instead_of(error: &clap::Error) -> Option<String> {
    let word = |kind| Some(error.get(kind)?.to_string());
    match error.kind() {
        ErrorKind::InvalidSubcommand => misplaced_command(&word(ContextKind::InvalidSubcommand)?),
        ErrorKind::UnknownArgument if std::env::args_os().nth(1)?.to_str()?.starts_with('-') => {
            misplaced_option(&word(ContextKind::InvalidArg)?, "terraform")
        }
        // Its own text points at the part that is wrong.
        ErrorKind::ValueValidation => Some(std::error::Error::source(error)?.downcast_ref::<RuleError>()?.to_string()),
        _ => None,
    }
}

fn misplaced_command(word: &str) -> Option<String> {
    let remedy = if word == "init" || Invocation::parse(&[word.into()]).starts_providers() {
        format!("tfshim terraform {word}")
    } else if wrapper::find_real(word.as_ref()).is_some() {
        format!("tfshim run -- {word}")
    } else {
        return None;
    };
    Some(format!("`{word}` is not a command of tfshim; to trace it, write `{remedy}`"))
}

/// Neither CLI has an option with one of these names.
pub fn misplaced_option(word: &str, program: &str) -> Option<String> {
    let name = word.strip_prefix("--")?.split('=').next()?;
    if !super::options::is_declared(name) {
        return None;
    }
    Some(format!("--{name} is an option of `tfshim run`; write `tfshim run --{name} … -- {program} …`"))
}

//! Words for the mistakes in a command line that clap words badly or cannot see.

use std::collections::BTreeSet;

use analysis::model::Run;
use clap::error::{ContextKind, ErrorKind};
use journal::fault_rule::RuleError;
use protocol::address::Address;
use protocol::cli::Cli;
use terraform::invocation::Invocation;
use terraform::lock_file;
use text::nearest;

use crate::session::real_cli;
use crate::session::settings::Settings;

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
    } else if real_cli::find_real(word.as_ref()).is_some() {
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

/// A line for each `--provider` that none of the run's directories has. It is no mistake if only some have it.
pub fn unmatched_providers(settings: &Settings, run: &Run) -> Vec<String> {
    if settings.providers.is_empty() {
        return Vec::new();
    }
    let launched = run.launches.iter().filter_map(|launch| Address::parse(&launch.start.provider, Cli::Terraform));
    let mut known: BTreeSet<_> = launched.collect();
    for command in run.commands.iter().filter(|command| command.start.starts_providers) {
        if let Ok(Some(locks)) = lock_file::read(command.start.directory.as_ref()) {
            known.extend(locks.into_keys());
        }
    }
    let mut lines = Vec::new();
    for name in settings.providers.iter().map(|choice| &choice.name) {
        if known.is_empty() || known.iter().any(|address| address.is_meant_by(name)) {
            continue;
        }
        let type_name = name.rsplit('/').next().unwrap_or(name);
        let remedy = match nearest(type_name, known.iter().map(|address| address.type_name.as_str())) {
            Some(meant) => format!("did you mean {meant}?"),
            None => format!("they are {}", known.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")),
        };
        lines.push(format!("--provider {name} matches none of this run's providers, and traced nothing; {remedy}"));
    }
    lines
}

//! One binary plays several roles, and takes its role from the name that it was started under.

use std::ffi::OsString;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use crate::base::{clock, describe, files, say, scratch, variable};
use crate::follower::Follower;
use crate::journal::event::Exit;
use crate::session::assignment::{Assignment, Scope};
use crate::session::{install, supervise, witness, wrapper};
use crate::terraform::Cli;
use crate::{cli, plugin};

pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let program = PathBuf::from(arguments.next().unwrap_or_default());
    let arguments: Vec<OsString> = arguments.collect();
    survive_file_size_limit();
    start_debug_log();
    supervise::repeat(match (files::name(&program), Cli::named(&program)) {
        (name, _) if name.starts_with("terraform-provider-") => be_plugin(&program),
        (witness::ROLE, _) => Exit::code(i32::from(witness::serve().is_err())),
        (install::FOLLOWER_ROLE, _) => be_follower(),
        (_, Some(cli)) => wrapper::run(cli, &program, &arguments).unwrap_or_else(|error| {
            say(describe(&error));
            error.exit()
        }),
        _ => cli::main(),
    })
}

/// A write past `ulimit -f` must fail like any other. Unlike ignoring the signal, a handler is not inherited.
fn survive_file_size_limit() {
    let signal = nix::sys::signal::Signal::SIGXFSZ;
    if !crate::platform::unix::is_ignored(signal) {
        let _ = signal_hook::flag::register(signal as i32, std::sync::Arc::default());
    }
}

/// To a file, since in most roles stderr belongs to someone else.
fn start_debug_log() {
    let file = variable(cli::DEBUG_LOG).and_then(|path| files::private().create(true).append(true).open(path).ok());
    if let Some(file) = file {
        use tracing_subscriber::prelude::*;
        // Our own events only: those of the HTTP crates can hold header values.
        let ours = tracing_subscriber::filter::Targets::new().with_target("tfshim", tracing::Level::DEBUG);
        let _ = tracing_subscriber::registry()
            .with(tracing_subscriber::fmt::layer().with_writer(file))
            .with(ours)
            .try_init();
    }
}

fn be_plugin(link: &Path) -> Exit {
    let (started, terraform) = (clock::now(), nix::unistd::getppid());
    let prepared = Assignment::beside(link).map_err(|error| describe(&error)).and_then(|assignment| {
        let session = match &assignment.scope {
            Scope::Command { session, .. } => (**session).clone(),
            Scope::Install { home, .. } => {
                let (chosen_home, settings) = cli::settings_from_variables()?;
                install::join(chosen_home.unwrap_or_else(|| home.clone()), settings, assignment.cli, terraform, started)
            }
        };
        Ok((assignment, session))
    });
    match prepared {
        Ok((assignment, session)) => plugin::run(&assignment, &session, terraform, started),
        Err(reason) => {
            plugin::refuse(&reason);
            Exit::code(1)
        }
    }
}

fn be_follower() -> Exit {
    let Some(orders) = install::Orders::received() else { return Exit::code(2) };
    orders.session.announcements().into_iter().for_each(say_on_terminal);
    let follower = Follower::start(&orders.session, say_on_terminal);
    orders.keep_journals();
    let followed = follower.finish();
    scratch::sweep();
    followed.iter().flat_map(|followed| cli::run::losses(followed, None)).for_each(say_on_terminal);
    Exit::code(0)
}

/// The follower of an install holds none of Terraform's streams, so the terminal is its only way to the user.
fn say_on_terminal(line: String) {
    if let Ok(mut terminal) = std::fs::OpenOptions::new().write(true).open("/dev/tty") {
        let _ = writeln!(terminal, "tfshim: {}", crate::base::text::printable(&line));
    }
}

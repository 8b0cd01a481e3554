//! One binary plays several roles, and takes its role from the name that it was started under.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use journal::Home;
use os::clock::{self, Timestamp};
use os::environment::variable;
use os::exit::Exit;
use os::signal::{self, Signal};
use os::{confinement, files, group_signals, scratch};
use protocol::cli::Cli;
use text::describe;

use crate::follower::Follower;
use crate::messages::{say, say_on_terminal};
use crate::session::assignment::{Assignment, Scope};
use crate::session::parent::Parent;
use crate::session::running_cli::RunningCli;
use crate::session::{Session, hand_made_link, install, joined_run, standby, wrapper};
use crate::{cli, plugin};

pub fn main() -> ExitCode {
    let mut arguments = std::env::args_os();
    let program = PathBuf::from(arguments.next().unwrap_or_default());
    let arguments: Vec<OsString> = arguments.collect();
    // A write past `ulimit -f` must fail like any other.
    signal::survive(Signal::SIGXFSZ);
    start_debug_log();
    let _span = tracing::debug_span!("process", pid = std::process::id(), name = files::name(&program)).entered();
    let exit = match (files::name(&program), Cli::named(&program)) {
        (name, _) if name.starts_with("terraform-provider-") => be_plugin(&program),
        (group_signals::ROLE, _) => Exit::code(i32::from(group_signals::serve().is_err())),
        (confinement::ROLE, _) => be_confined(),
        (standby::ROLE, _) => Exit::code(i32::from(standby::serve().is_err())),
        (joined_run::FOLLOWER_ROLE, _) => be_follower(),
        (_, Some(cli)) => wrapper::run(cli, &program, &arguments).unwrap_or_else(|error| {
            say(describe(&error));
            error.exit()
        }),
        _ => cli::main(),
    };
    exit.repeat()
}

/// To a file, since in most roles stderr belongs to someone else.
fn start_debug_log() {
    use tracing_subscriber::prelude::*;
    let Some(path) = variable(cli::DEBUG_LOG) else { return };
    let Ok(file) = files::private().create(true).append(true).open(path) else { return };
    // Our own events only: those of the HTTP crates can hold header values.
    let ours = tracing_subscriber::filter::Targets::new().with_target("tfshim", tracing::Level::DEBUG);
    let to_file = tracing_subscriber::fmt::layer().with_writer(file);
    let _ = tracing_subscriber::registry().with(to_file).with(ours).try_init();
}

fn be_plugin(link: &Path) -> Exit {
    let started = clock::now();
    let terraform = os::process::parent_id();
    proxy::provider::survive_what_go_ignores();
    match prepare_launch(link, terraform, started) {
        Ok((assignment, session)) => plugin::run(&assignment, &session, terraform, started),
        Err(reason) => plugin::refuse(&reason, terraform),
    }
}

fn prepare_launch(link: &Path, terraform: u32, started: Timestamp) -> Result<(Assignment, Session), String> {
    let assignment = match Assignment::beside(link).map_err(|error| describe(&error))? {
        Some(assignment) => assignment,
        None => assignment_of_hand_made(link, terraform)?,
    };
    let own_home = match &assignment.scope {
        Scope::Command { session, scratch, subcommand, .. } => {
            // A script in the CLI's place may first run it with another subcommand, such as `validate`.
            let running = Parent::invocation(terraform);
            if running.subcommand == *subcommand || !running.starts_providers() {
                RunningCli::in_folder(scratch).note_cli(terraform);
            }
            let session = (**session).clone();
            return Ok((assignment, session));
        }
        Scope::Install { home } => home.clone(),
        Scope::HandMade => Home::locate(None).unwrap_or_else(|_| Home::unusable()),
    };
    let (chosen_home, settings) = cli::settings_from_variables()?;
    let session = joined_run::join(chosen_home.unwrap_or(own_home), settings, terraform, started);
    Ok((assignment, session))
}

fn assignment_of_hand_made(link: &Path, terraform: u32) -> Result<Assignment, String> {
    if !plugin::was_started_by_a_cli() {
        return Err("under this name it stands in for a provider, and only Terraform or OpenTofu can start it; \
                    name its folder in dev_overrides"
            .to_owned());
    }
    let directory = std::env::current_dir().map_err(|error| format!("cannot tell the working directory: {error}"))?;
    let cli = Parent::inspect(terraform, &directory).cli;
    let provider = hand_made_link::provider_of(link, cli, &directory).map_err(|error| describe(&error))?;
    Ok(Assignment { provider, cli, named: None, scope: Scope::HandMade })
}

fn be_confined() -> Exit {
    let Err(reason) = confinement::serve() else { return Exit::code(0) };
    // The tfshim that started us makes a message of it.
    let _ = os::pipe::Stream::Err.write(reason.as_bytes());
    Exit::code(1)
}

fn be_follower() -> Exit {
    let Some(setup) = joined_run::FollowerSetup::received() else { return Exit::code(2) };
    setup.session.announcements().into_iter().for_each(say_on_terminal);
    let _in_use = setup.mark_in_use();
    install::refresh_tokens(&setup.session.home);
    let follower = Follower::start(&setup.session, setup.trace_id(), say_on_terminal);
    setup.keep_journals();
    let followed = follower.finish();
    scratch::sweep();
    if let Ok(followed) = followed {
        cli::run::losses(&followed, None).into_iter().for_each(say_on_terminal);
    }
    Exit::code(0)
}

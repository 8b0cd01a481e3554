//! The role of a plugin: one launch, from Terraform's exec to the provider's exit.

mod api_log;
mod crash_gate;
pub mod handshake;
mod launch;
mod listener;
mod on_demand;
mod process;
mod program_file;
pub mod provider;
mod refusal;
mod sampler;
mod schema_cache;
mod schema_store;
mod signals;
pub mod start_error;
pub mod stderr;
pub mod tls;
pub mod trial;

use facts::event::{Event, LaunchStart};
use facts::journal::{Source, Writer};
use launch::Launch;
use os::clock::Micros;
use os::exit::Exit;
use os::threads;
use start_error::StartError;

use crate::session::Session;
use crate::session::assignment::Assignment;
use crate::terraform::workdir::Verified;

pub use refusal::refuse;
pub use signals::survive_what_go_ignores;

/// go-plugin sets this variable for each plugin that it starts.
pub fn was_started_by_a_cli() -> bool {
    os::environment::variable("TF_PLUGIN_MAGIC_COOKIE").is_some()
}

/// Runs one launch, and returns the provider's exit status for us to repeat.
pub fn run(assignment: &Assignment, session: &Session, terraform: u32, started: Micros) -> Exit {
    // A panic's message would land among the provider's own output. The journal counts what it cost.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    let writer = Writer::open(&session.run_folder, Source::Launch, session.scratch.as_deref());
    let verified = assignment.resolve(session, terraform);
    let known = verified.as_ref().ok().map(|verified| &verified.binary);
    writer.journal().record_at(
        started,
        Event::LaunchStarted(Box::new(LaunchStart {
            command: assignment.command(),
            provider: assignment.provider.to_string(),
            version: known.and_then(|binary| binary.version.clone()),
            binary: known.map(|binary| binary.path.display().to_string()),
            binary_bytes: known.and_then(|binary| binary.path.metadata().ok()).map(|file| file.len()),
            shim_pid: std::process::id(),
        })),
    );
    if let Ok(Verified { doubt: Some(doubt), .. }) = &verified {
        writer.journal().record(Event::Unchecked { reason: doubt.to_string() });
    }
    let launch = Launch {
        session,
        journal: writer.journal(),
        provider: &assignment.provider,
        number: writer.number(),
        terraform,
    };
    os::platform::keep_freed_buffers();
    let outcome = verified.map_err(StartError::from).and_then(|Verified { binary, .. }| {
        let runtime = threads::runtime();
        let runtime = runtime.map_err(StartError::system("start the runtime"))?;
        let sockets = assignment.socket_folder().map_err(StartError::system("make a folder for the socket"))?;
        let outcome = runtime.block_on(launch.relay(&binary, &sockets));
        runtime.shutdown_background();
        outcome
    });
    if let Err(error) = &outcome {
        writer.journal().record(Event::StartFailed(error.to_failure()));
    }
    // Closed first, because Terraform kills us as soon as it has read a line that is no handshake.
    writer.close(None);
    outcome.unwrap_or_else(|error| report(&error, assignment, terraform))
}

fn report(error: &StartError, assignment: &Assignment, terraform: u32) -> Exit {
    let reason = format!("{}: {}", assignment.provider, error.to_failure().message);
    match error {
        StartError::Protocol(protocol) => listener::announce_unsupported(*protocol),
        // The provider's own handshake failed, and Terraform gives the error that it would have given for that.
        StartError::Output(_) | StartError::Exited { .. } => {
            listener::fail_handshake(&format!("{reason}. Any notes below describe tfshim's file, not the provider's."));
        }
        _ => return refuse(&reason, terraform),
    }
    Exit::code(1)
}

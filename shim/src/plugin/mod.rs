//! The role of a plugin: one launch, from Terraform's exec to the provider's exit.

mod api_log;
mod crash_gate;
pub mod handshake;
mod launch;
mod listener;
mod on_demand;
mod process;
pub mod provider;
mod sampler;
mod schema_cache;
mod schema_store;
mod signals;
pub mod start_error;
pub mod stderr;
pub mod tls;
pub mod trial;

use launch::Launch;
pub use listener::refuse;
use nix::unistd::Pid;
use start_error::StartError;

use crate::base::clock::Micros;
use crate::journal::event::{Event, Exit, LaunchStart};
use crate::journal::{Source, Writer};
use crate::session::Session;
use crate::session::assignment::Assignment;

/// Runs one launch, and returns the provider's exit status for us to repeat.
pub fn run(assignment: &Assignment, session: &Session, terraform: Pid, started: Micros) -> Exit {
    // A panic's message would land among the provider's own output. The journal counts what it cost.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    let writer = Writer::open(&session.run_folder, Source::Launch, session.scratch.as_deref());
    let binary = assignment.resolve(session, terraform);
    let known = binary.as_ref().ok();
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
    let launch = Launch {
        session,
        journal: writer.journal(),
        provider: &assignment.provider,
        number: writer.number(),
        terraform,
    };
    crate::platform::keep_freed_buffers();
    let outcome = binary.map_err(StartError::from).and_then(|binary| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(StartError::system("start the runtime"))?;
        let sockets = assignment.socket_folder().map_err(StartError::system("make a folder for the socket"))?;
        let outcome = runtime.block_on(launch.relay(&binary, &sockets));
        runtime.shutdown_background();
        outcome
    });
    let failure = outcome.as_ref().err().map(StartError::to_failure);
    failure.iter().for_each(|failure| writer.journal().record(Event::StartFailed(failure.clone())));
    writer.close(None);
    // Said last, because Terraform kills us as soon as it has read the line.
    match (&outcome, failure) {
        (Err(StartError::Protocol(protocol)), _) => listener::announce_unsupported(*protocol),
        (_, Some(failure)) => refuse(&format!("{}: {}", assignment.provider, failure.message)),
        _ => {}
    }
    outcome.unwrap_or(Exit::code(1))
}

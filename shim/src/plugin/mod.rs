//! The role of a plugin: one launch, from Terraform's exec to the provider's exit.

pub mod handshake;
mod listener;
mod process;
mod provider;
mod signals;
mod start_error;
pub mod stderr;
pub mod tls;
pub mod trial;

use std::path::Path;

use listener::Listener;
pub use listener::refuse;
use nix::unistd::Pid;
use process::{Logs, Process};
use provider::Provider;
use start_error::StartError;
use tls::Identity;

use crate::base::clock::Micros;
use crate::base::scratch::Scratch;
use crate::base::{describe, variable};
use crate::journal::event::{Abort, Event, Exit, LaunchStart, Party};
use crate::journal::{Journal, Source, Writer};
use crate::relay::{self, Layers, Notices, Relay, Upstream};
use crate::session::Session;
use crate::session::assignment::Assignment;
use crate::terraform::workdir::Binary;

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
    let launch = Launch { session, journal: writer.journal(), terraform };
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

struct Launch<'a> {
    session: &'a Session,
    journal: &'a Journal,
    terraform: Pid,
}

impl Launch<'_> {
    async fn relay(&self, binary: &Binary, sockets: &Scratch) -> Result<Exit, StartError> {
        let mut orders = signals::watch(self.terraform).map_err(StartError::system("watch for signals"))?;
        let identity = variable(provider::CLIENT_CERTIFICATE).map(|_| Identity::generate()).transpose()?;
        let (process, greeting) =
            Process::spawn(self.command(&binary.path, identity.as_ref(), sockets), self.journal, Logs::PassedOn)?;
        let signalled = process.clone();
        tokio::spawn(async move {
            while let Some((signal, reason)) = orders.recv().await {
                signalled.signal(signal, reason);
            }
        });

        let started = async {
            let listener = Listener::bind(sockets.path(), identity.as_ref())?;
            Ok((listener, Provider::new(process.handshake(greeting).await?, identity.as_ref())?))
        };
        let (listener, provider) = match started.await {
            Ok(started) => started,
            Err(error) => {
                provider::abandon(&process).await;
                return Err(error);
            }
        };
        self.journal.record(Event::Handshake { protocol: provider.protocol, tls: identity.is_some() });
        listener.announce(provider.protocol);

        let layers = Layers::new(self.journal);
        let service = |notices| layers.around(connect(provider.clone(), notices, self.journal.clone()));
        Ok(listener.serve(self.journal, service, process.ended()).await.exit)
    }

    fn command(&self, binary: &Path, identity: Option<&Identity>, sockets: &Scratch) -> std::process::Command {
        let mut command = provider::command(binary, identity, sockets.path());
        self.session.leave(&mut command);
        command
    }
}

/// Each connection from Terraform gets its own to the provider, so that the two can end in the same way.
fn connect(provider: Provider, notices: Notices, journal: Journal) -> Relay {
    relay::deferred(async move {
        let socket = provider.dial().await.map_err(|error| {
            journal.record(Event::ConnectionFailed { with: Party::Provider, reason: describe(&error) });
            Abort::Lost { by: Party::Provider }
        })?;
        Upstream::connect(socket, Party::Provider, notices).await
    })
}

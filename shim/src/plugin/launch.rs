//! Puts the parts of one launch together: the listener, the layers, and what stands behind them.

use std::sync::{Arc, OnceLock};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

use super::listener::Listener;
use super::process::{Logs, Process};
use super::provider::{self, Provider};
use super::signals;
use super::start_error::StartError;
use super::tls::Identity;
use crate::api;
use crate::base::scratch::Scratch;
use crate::base::{describe, variable};
use crate::fault::{Connection, Faults, Killer};
use crate::journal::Journal;
use crate::journal::event::{Abort, Event, Exit, Party};
use crate::relay::{self, Layers, Notices, Relay, Upstream};
use crate::session::Session;
use crate::terraform::address::Address;
use crate::terraform::workdir::Binary;

pub struct Launch<'a> {
    pub session: &'a Session,
    pub journal: &'a Journal,
    pub provider: &'a Address,
    pub terraform: Pid,
}

impl Launch<'_> {
    pub async fn relay(&self, binary: &Binary, sockets: &Scratch) -> Result<Exit, StartError> {
        let mut orders = signals::watch(self.terraform).map_err(StartError::system("watch for signals"))?;
        let identity = variable(provider::CLIENT_CERTIFICATE).map(|_| Identity::generate()).transpose()?;
        let running = Arc::new(OnceLock::new());
        let faults = Faults::new(self.session, self.provider, self.journal, killer(running.clone()));
        tokio::select! {
            biased;
            () = faults.delay_start() => {}
            // With no provider yet, a signal ends us as it would have ended one that was starting.
            Some((signal, _)) = orders.recv() => return Ok(Exit { code: None, signal: Some(signal as i32) }),
        }

        let mut command = provider::command(&binary.path, identity.as_ref(), sockets.path());
        self.session.leave(&mut command);
        if let Some(settings) = &self.session.settings.api {
            let (folder, faults) = (sockets.path(), faults.layer(Connection::Api));
            api::start(
                api::Setup { settings, provider: self.provider, folder, journal: self.journal, faults },
                &mut command,
            )
            .await?;
        }
        let (process, greeting) = Process::spawn(command, self.journal, Logs::PassedOn)?;
        let signalled = running.get_or_init(|| process.clone()).clone();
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

        let layers = Layers::new(self.journal, self.session.id_key.clone(), faults.layer(Connection::Rpc));
        let service = |notices| layers.around(connect(provider.clone(), notices, self.journal.clone()));
        Ok(listener.serve(self.journal, service, process.ended()).await.exit)
    }
}

fn killer(running: Arc<OnceLock<Process>>) -> Killer {
    Box::new(move |signal: Signal| {
        let process = running.get().cloned();
        Box::pin(async move {
            if let Some(process) = process {
                process.signal(signal, None);
                process.ended().await;
            }
        })
    })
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

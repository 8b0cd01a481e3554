//! Starting a provider with no Terraform, in the way that Terraform would.

use std::path::Path;

use facts::journal::Journal;
use os::clock::{self, Micros};
use os::scratch::Scratch;
use os::threads;

use super::process::{Logs, Process};
use super::provider::{self, Provider, TERRAFORMS_PATIENCE};
use super::start_error::StartError;
use super::tls::Identity;

/// Not a secret: a provider only checks it to tell that a person has not started it by hand.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

pub struct StandaloneProvider {
    pub provider: Provider,
    pub process: Process,
    _sockets: Scratch,
}

impl StandaloneProvider {
    pub async fn start(binary: &Path) -> Result<Self, StartError> {
        let (identity, sockets) =
            (Identity::generate()?, Scratch::new().map_err(StartError::system("make a folder for the socket"))?);
        let mut command = provider::command(binary, Some(&identity), sockets.path());
        command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
        let (process, greeting) = Process::spawn(command, &Journal::default(), Logs::Discarded)?;
        let handshake = tokio::time::timeout(TERRAFORMS_PATIENCE, process.handshake(greeting)).await;
        match handshake
            .unwrap_or(Err(StartError::Timeout))
            .and_then(|handshake| Provider::new(handshake, Some(&identity)))
        {
            Ok(provider) => Ok(Self { provider, process, _sockets: sockets }),
            Err(error) => {
                provider::abandon(&process).await;
                Err(error)
            }
        }
    }

    pub async fn stop(self) {
        provider::abandon(&self.process).await;
    }
}

/// Gives the provider's protocol and its time to the handshake.
pub fn start_once(binary: &Path) -> Result<(u32, Micros), StartError> {
    let runtime = threads::runtime();
    runtime.map_err(StartError::system("start the runtime"))?.block_on(async {
        let started = clock::now();
        let trial = StandaloneProvider::start(binary).await?;
        let found = (trial.provider.protocol, clock::now() - started);
        let connected = trial.provider.dial().await.map_err(StartError::system("connect to the provider"));
        trial.stop().await;
        connected.map(|_| found)
    })
}

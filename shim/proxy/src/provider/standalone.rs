//! Starting a provider with no Terraform, in the way that Terraform would.

use std::path::Path;

use facts::journal::Journal;
use os::clock::{self, Micros};
use os::scratch::Scratch;
use os::threads;

use super::process::{Logs, Process};
use super::start_error::StartError;
use super::{Provider, START_TIMEOUT};
use crate::tls::Identity;

/// Not a secret: a provider only checks it to tell that a person has not started it by hand.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

pub struct StandaloneProvider {
    pub provider: Provider,
    pub process: Process,
    _sockets: Scratch,
}

impl StandaloneProvider {
    pub async fn start(binary: &Path) -> Result<Self, StartError> {
        let identity = Identity::generate()?;
        let sockets = Scratch::new().map_err(StartError::system("make a folder for the socket"))?;
        let mut command = std::process::Command::new(binary);
        super::set_up(&mut command, Some(&identity), sockets.path());
        command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
        let (process, first_line) = Process::spawn(command, &Journal::default(), Logs::Discarded, Default::default())?;
        let handshake = tokio::time::timeout(START_TIMEOUT, process.handshake(first_line)).await;
        let handshake = handshake.unwrap_or(Err(StartError::Timeout));
        match handshake.and_then(|handshake| Provider::new(handshake, Some(&identity))) {
            Ok(provider) => Ok(Self { provider, process, _sockets: sockets }),
            Err(error) => {
                super::abandon(&process).await;
                Err(error)
            }
        }
    }

    pub async fn stop(self) {
        super::abandon(&self.process).await;
    }
}

/// Gives the provider's protocol and its time to the handshake.
pub fn start_once(binary: &Path) -> Result<(u32, Micros), StartError> {
    let runtime = threads::runtime().map_err(StartError::system("start the runtime"))?;
    runtime.block_on(async {
        let started = clock::now();
        let standalone = StandaloneProvider::start(binary).await?;
        let time = clock::now() - started;
        let protocol = standalone.provider.protocol;
        let connected = standalone.provider.dial().await;
        standalone.stop().await;
        connected.map_err(StartError::system("connect to the provider"))?;
        Ok((protocol, time))
    })
}

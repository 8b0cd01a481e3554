//! Starting a provider with no Terraform, in the way that Terraform would.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use journal::Journal;
use journal::fault_rule::{Channel, Rule};
use os::clock::{self, Micros};
use os::confinement::{Confined, Confinement};
use os::scratch::Scratch;
use os::threads;
use protocol::address::Address;
use protocol::cli::Cli;
use tokio::task::AbortHandle;

use super::process::{Logs, Process};
use super::start_error::StartError;
use super::{Client, Provider, START_TIMEOUT};
use crate::api::offline::{self, RecordedApi};
use crate::api::{self, ApiSettings, Gate, ProxyArgument, Restraints};
use crate::fault::{FaultLayer, FaultSettings, Faults};
use crate::tls::Identity;

/// Not a secret: a provider only checks it to tell that a person has not started it by hand.
const COOKIE: &str = "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2";

/// Where a provider's own requests go.
#[derive(Clone, Default)]
pub enum Network {
    #[default]
    Direct,
    /// Through the proxy of `--api`.
    Proxied(ApiSettings),
    Recorded(Arc<RecordedApi>),
}

#[derive(Clone, Default)]
pub struct StandaloneSettings {
    pub address: Address,
    pub network: Network,
    pub faults: Vec<Rule>,
    /// Absent for our own.
    pub directory: Option<PathBuf>,
    /// Keeps the terminal's signals from it, for a caller that handles those.
    pub has_own_group: bool,
    /// For a sealed provider, which inherits none.
    pub variables: BTreeMap<OsString, OsString>,
    /// It needs a network with a proxy, which is then the only way out.
    pub confinement: Option<Confinement>,
    /// Where a confined provider may write.
    pub workplace: Option<PathBuf>,
    /// It sees the requests that come to a proxy.
    pub gate: Option<Arc<dyn Gate>>,
}

impl StandaloneSettings {
    /// `address` is as a journal has it.
    pub fn new(address: &str, network: Network) -> Self {
        let address = Address::parse(address, Cli::Terraform).unwrap_or_default();
        Self { address, network, ..Self::default() }
    }

    fn command(&self, program: &Path, folder: &Path) -> Result<(Command, Restraints), StartError> {
        let mut restraints = Restraints { inner_port: None, gate: self.gate.clone() };
        let mut command = Command::new(program);
        if let Some(confinement) = self.confinement {
            let confined = Confined { confinement, program, folder, workplace: self.workplace.as_deref() };
            let inner_port;
            (command, inner_port) = confined.command().map_err(StartError::system("shut the provider in"))?;
            restraints.inner_port = Some(inner_port);
            command.envs(self.variables.iter().filter(|(name, _)| *name != "TMPDIR"));
            command.env(super::SOCKET_FOLDER, folder);
        }
        if let Some(directory) = &self.directory {
            command.current_dir(directory);
        }
        if self.has_own_group {
            os::spawn::in_own_group(&mut command);
        }
        Ok((command, restraints))
    }
}

pub struct StandaloneProvider {
    pub provider: Provider,
    pub process: Process,
    rpc_faults: Option<FaultLayer>,
    api_port: Option<AbortHandle>,
    _sockets: Scratch,
}

impl StandaloneProvider {
    pub async fn start(binary: &Path, settings: &StandaloneSettings) -> Result<Self, StartError> {
        let sockets = socket_folder()?;
        let (mut command, restraints) = settings.command(binary, sockets.path())?;
        let unwritten = Journal::default();
        let process = Arc::new(OnceLock::new());
        let rules =
            FaultSettings { rules: &settings.faults, seed: 0, allows_lost_state: true, run_folder: sockets.path() };
        let faults = Faults::new(&rules, &settings.address, &unwritten, super::killer(process.clone()));
        let api_port = match &settings.network {
            Network::Direct => None,
            Network::Proxied(api) => {
                let setup = api::Setup {
                    settings: api,
                    provider: &settings.address,
                    folder: sockets.path(),
                    journal: &unwritten,
                    proxy_argument: ProxyArgument::default(),
                    record: None,
                    faults: FaultLayer::of(&faults, Channel::Api),
                    restraints,
                };
                Some(api::start(setup, &mut command).await?)
            }
            Network::Recorded(api) => {
                Some(offline::start(api.clone(), sockets.path(), restraints, &mut command).await?)
            }
        };
        let mut standalone = Self::spawn(command, sockets).await.map_err(|error| match error {
            StartError::Exited { exit, .. } if settings.confinement.is_some_and(|it| it.has_stopped(exit)) => {
                StartError::StartedAProgram
            }
            other => other,
        })?;
        process.get_or_init(|| standalone.process.clone());
        standalone.rpc_faults = FaultLayer::of(&faults, Channel::Rpc);
        standalone.api_port = api_port;
        Ok(standalone)
    }

    async fn spawn(mut command: Command, sockets: Scratch) -> Result<Self, StartError> {
        let identity = Identity::generate()?;
        super::set_up(&mut command, Some(&identity), sockets.path());
        command.env("TF_PLUGIN_MAGIC_COOKIE", COOKIE).env("PLUGIN_PROTOCOL_VERSIONS", "5,6");
        let (process, first_line) =
            Process::spawn(command, &Journal::default(), Logs::Discarded, Default::default(), Default::default())?;
        let handshake = tokio::time::timeout(START_TIMEOUT, process.handshake(first_line)).await;
        let handshake = handshake.unwrap_or(Err(StartError::Timeout));
        match handshake.and_then(|handshake| Provider::new(handshake, Some(&identity))) {
            Ok(provider) => Ok(Self { provider, process, rpc_faults: None, api_port: None, _sockets: sockets }),
            Err(error) => {
                super::abandon(&process).await;
                Err(error)
            }
        }
    }

    pub async fn connect(&self) -> Result<Client, StartError> {
        let client = Client::connect(&self.provider).await?;
        Ok(match &self.rpc_faults {
            Some(faults) => client.behind(faults),
            None => client,
        })
    }

    pub async fn stop(self) {
        super::abandon(&self.process).await;
        if let Some(port) = self.api_port {
            port.abort();
        }
    }
}

fn socket_folder() -> Result<Scratch, StartError> {
    Scratch::new().map_err(StartError::system("make a folder for the socket"))
}

/// Gives the provider's protocol and its time to the handshake.
pub fn start_once(binary: &Path) -> Result<(u32, Micros), StartError> {
    let runtime = threads::runtime().map_err(StartError::system("start the runtime"))?;
    runtime.block_on(async {
        let started = clock::now();
        let standalone = StandaloneProvider::spawn(Command::new(binary), socket_folder()?).await?;
        let time = clock::now() - started;
        let protocol = standalone.provider.protocol;
        let connected = standalone.provider.dial().await;
        standalone.stop().await;
        connected.map_err(StartError::system("connect to the provider"))?;
        Ok((protocol, time))
    })
}

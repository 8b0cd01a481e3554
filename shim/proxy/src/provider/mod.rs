//! The real provider as something to start and to connect to.

mod api_log;
mod client;
mod crash_text;
pub mod handshake;
pub mod inspector;
mod log_filter;
pub(crate) mod log_levels;
pub(crate) mod process;
pub(crate) mod program_file;
mod receipts;
mod sampler;
pub(crate) mod signals;
mod standalone;
mod start_error;
pub mod stderr;
mod wait_budget;
mod warnings;

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};

pub use client::{Client, Reply};
use handshake::{Endpoint, Handshake};
use os::environment::{text_variable, variable};
use os::signal::Signal;
use os::socket;
use process::Process;
pub use receipts::Receipts;
use rustls::pki_types::ServerName;
pub use signals::survive_what_go_ignores;
pub use standalone::{Network, StandaloneProvider, StandaloneSettings, start_once};
pub use start_error::StartError;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
pub use wait_budget::WaitBudget;
pub use warnings::Warnings;

use crate::fault::Killer;
use crate::relay::Socket;
use crate::tls::{Identity, SERVER_NAME};

pub(crate) const CLIENT_CERTIFICATE: &str = "PLUGIN_CLIENT_CERT";
/// How long Terraform waits for a handshake.
pub(crate) const START_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);
const SOCKET_FOLDER: &str = "PLUGIN_UNIX_SOCKET_DIR";

/// A provider that has completed its handshake.
#[derive(Clone)]
pub struct Provider {
    pub protocol: u32,
    address: Arc<Address>,
}

struct Address {
    endpoint: Endpoint,
    tls: Option<TlsConnector>,
    is_ours: bool,
}

/// A provider removes its socket only when it stops in good order.
impl Drop for Address {
    fn drop(&mut self) {
        if let Endpoint::Unix(path) = &self.endpoint
            && self.is_ours
        {
            socket::remove_socket_file(path.as_ref());
        }
    }
}

/// The versions of the plugin protocol that the CLI speaks.
pub fn offered_protocols() -> Vec<u32> {
    let offered = text_variable("PLUGIN_PROTOCOL_VERSIONS").unwrap_or_else(|| "5,6".to_owned());
    offered.split(',').filter_map(|version| version.trim().parse().ok()).collect()
}

/// Makes the shim the client of the provider that `command` starts.
pub(crate) fn set_up(command: &mut Command, identity: Option<&Identity>, sockets: &Path) {
    if let Some(identity) = identity {
        command.env(CLIENT_CERTIFICATE, identity.pem());
    }
    // In our folder its socket is private, is short enough, and is removed even if both of us are killed.
    if variable(SOCKET_FOLDER).is_none() {
        command.env(SOCKET_FOLDER, sockets);
    }
}

impl Provider {
    pub(crate) fn new(handshake: Handshake, identity: Option<&Identity>) -> Result<Self, StartError> {
        let mut address = Address { endpoint: handshake.endpoint, tls: None, is_ours: true };
        if !handshake.grpc || !offered_protocols().contains(&handshake.protocol) {
            return Err(StartError::Protocol(handshake.protocol));
        }
        if let Some(identity) = identity {
            address.tls = Some(identity.connector(handshake.certificate.ok_or(StartError::NoCertificate)?)?);
        }
        Ok(Self { protocol: handshake.protocol, address: Arc::new(address) })
    }

    pub async fn dial(&self) -> io::Result<Socket> {
        let socket: Socket = match &self.address.endpoint {
            Endpoint::Unix(path) => socket::connect_local(path.as_ref()).await?,
            Endpoint::Tcp(address) => {
                let socket = TcpStream::connect(address).await?;
                socket.set_nodelay(true)?;
                Box::new(socket)
            }
        };
        let Some(tls) = &self.address.tls else { return Ok(socket) };
        let name = ServerName::try_from(SERVER_NAME).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, socket).await?))
    }

    /// One that is waiting in a debugger, which has no TLS.
    pub fn attached(protocol: u32, endpoint: Endpoint) -> Self {
        Self { protocol, address: Arc::new(Address { endpoint, tls: None, is_ours: false }) }
    }
}

/// Ends a provider whose handshake was of no use. Terraform would have killed it too.
pub(crate) async fn abandon(process: &Process) {
    process.signal(Signal::SIGKILL, Some(journal::event::KillReason::StartFailed));
    process.ended().await;
}

/// For a fault that kills the process, once there is one.
pub(crate) fn killer(process: Arc<OnceLock<Process>>) -> Killer {
    Box::new(move |signal| {
        let process = process.get().cloned();
        Box::pin(async move {
            if let Some(process) = process {
                process.signal(signal, None);
                process.ended().await;
            }
        })
    })
}

//! Our side of the handshake: the socket that Terraform connects to, and the line that names it.

use std::io::Write as _;
use std::os::unix::ffi::OsStrExt as _;
use std::path::Path;
use std::time::Duration;

use facts::event::{Event, Party};
use facts::journal::Journal;
use facts::text::{self, describe};
use os::environment::variable;
use os::socket::LocalListener;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::crash_gate::CrashGate;
use super::handshake::{Endpoint, Handshake};
use super::provider::CLIENT_CERTIFICATE;
use super::start_error::StartError;
use super::tls::Identity;
use crate::relay::{self, Notices, Relay, Socket};

/// How long the provider's last answers may take to reach Terraform. It kills us 2 s after it asked us to stop.
const LAST_ANSWERS: Duration = Duration::from_millis(1200);

pub struct Listener {
    connections: LocalListener,
    path: String,
    tls: Option<(TlsAcceptor, Vec<u8>)>,
}

impl Listener {
    pub fn bind(folder: &Path, identity: Option<&Identity>) -> Result<Self, StartError> {
        let path = folder.join("shim");
        let listener = LocalListener::bind(&path).map_err(StartError::system("listen on a socket"))?;
        let tls = match identity.zip(variable(CLIENT_CERTIFICATE)) {
            Some((identity, client)) => Some((identity.acceptor(client.as_bytes())?, identity.der())),
            None => None,
        };
        Ok(Self { connections: listener, path: path.display().to_string(), tls })
    }

    pub fn announce(&self, protocol: u32) {
        let certificate = self.tls.as_ref().map(|(_, certificate)| certificate.clone());
        print_line(
            &Handshake { protocol, endpoint: Endpoint::Unix(self.path.clone()), grpc: true, certificate }.to_string(),
        );
    }

    /// Serves each connection with a service of its own, until `done`.
    pub async fn serve<T>(
        self,
        journal: &Journal,
        service: impl Fn(Notices) -> Relay,
        done: impl Future<Output = T>,
    ) -> T {
        let mut done = std::pin::pin!(done);
        let (mut open, gate) = (JoinSet::new(), CrashGate::default());
        let outcome = loop {
            tokio::select! {
                outcome = &mut done => break outcome,
                Some(_) = open.join_next() => {}
                accepted = self.connections.accept() => match accepted {
                    Ok(socket) => {
                        // Made first, so that the handshakes on the two legs overlap.
                        let (notify, notices) = tokio::sync::mpsc::unbounded_channel();
                        let (service, gate) = (gate.watch(service(notify)), gate.clone());
                        let secured = secure(socket, self.tls.as_ref().map(|(tls, _)| tls.clone()), journal.clone());
                        open.spawn(async move {
                            if let Some(socket) = secured.await {
                                relay::serve(socket, Party::Terraform, service, notices, |ending| gate.pass(ending)).await;
                            }
                        });
                    }
                    // Out of descriptors, most likely. Trying again at once would spin.
                    Err(_) => sleep(Duration::from_millis(50)).await,
                },
            }
        };
        drop(self);
        gate.open_after_reading().await;
        let _ = timeout(LAST_ANSWERS, async { while open.join_next().await.is_some() {} }).await;
        outcome
    }
}

async fn secure(socket: Socket, tls: Option<TlsAcceptor>, journal: Journal) -> Option<Socket> {
    let Some(tls) = tls else { return Some(socket) };
    match tls.accept(socket).await {
        Ok(socket) => Some(Box::new(socket)),
        Err(error) => {
            journal.record(Event::ConnectionFailed { with: Party::Terraform, reason: describe(&error) });
            None
        }
    }
}

/// Terraform quotes a first line that is no handshake in its own error.
pub fn fail_handshake(reason: &str) {
    print_line(&format!("tfshim: {}", text::printable(reason).replace('|', "¦")));
}

/// Lets Terraform give its own error for a protocol that it does not speak. It never connects to this address.
pub fn announce_unsupported(protocol: u32) {
    print_line(
        &Handshake {
            protocol,
            endpoint: Endpoint::Unix(os::platform::NULL_DEVICE.into()),
            grpc: false,
            certificate: None,
        }
        .to_string(),
    );
}

fn print_line(line: &str) {
    let _ = std::io::stdout().write_all(format!("{line}\n").as_bytes());
}

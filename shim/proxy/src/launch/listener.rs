//! Our side of the handshake: the socket that Terraform connects to, and the line that names it.

use std::io::Write as _;
use std::path::Path;
use std::time::Duration;

use journal::Journal;
use journal::event::{Event, Party};
use os::environment::variable;
use os::exit::Exit;
use os::socket::LocalListener;
use text::describe;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::backend::Backend;
use crate::provider::handshake::{Endpoint, Handshake};
use crate::provider::{CLIENT_CERTIFICATE, StartError};
use crate::relay::{self, Socket};
use crate::stack::{CrashDelay, Stack};
use crate::tls::Identity;

/// How long the provider's last answers may take to reach Terraform. It kills us 2 s after it asked us to stop.
const LAST_ANSWERS: Duration = Duration::from_millis(1200);

pub struct Listener {
    connections: LocalListener,
    path: String,
    /// These two are absent when TLS is off.
    tls: Option<TlsAcceptor>,
    certificate: Option<Vec<u8>>,
    journal: Journal,
}

impl Listener {
    pub fn bind(folder: &Path, identity: Option<&Identity>, journal: &Journal) -> Result<Self, StartError> {
        let path = folder.join("shim");
        let connections = LocalListener::bind(&path).map_err(StartError::system("listen on a socket"))?;
        let client = variable(CLIENT_CERTIFICATE).unwrap_or_default();
        Ok(Self {
            connections,
            path: path.display().to_string(),
            tls: identity.map(|identity| identity.acceptor(client.as_encoded_bytes())).transpose()?,
            certificate: identity.map(Identity::der),
            journal: journal.clone(),
        })
    }

    pub fn announce(&self, protocol: u32) {
        tracing::debug!(protocol, socket = self.path, tls = self.tls.is_some(), "giving the handshake");
        let endpoint = Endpoint::Unix(self.path.clone());
        print_line(&Handshake { protocol, endpoint, grpc: true, certificate: self.certificate.clone() }.to_string());
    }

    /// Serves each connection with a service of its own, until the backend has ended.
    pub async fn serve(self, stack: &Stack, backend: &impl Backend) -> Exit {
        let mut ended = std::pin::pin!(backend.wait_for_end());
        let mut open = JoinSet::new();
        let crash_delay = CrashDelay::default();
        let exit = loop {
            tokio::select! {
                exit = &mut ended => break exit,
                Some(_) = open.join_next() => {}
                accepted = self.connections.accept() => match accepted {
                    Ok(socket) => drop(open.spawn(self.connection(socket, stack, backend, crash_delay.clone()))),
                    // Out of descriptors, most likely. Trying again at once would spin.
                    Err(_) => sleep(Duration::from_millis(50)).await,
                },
            }
        };
        drop(self);
        crash_delay.end_after_reading_time().await;
        let _ = timeout(LAST_ANSWERS, async { while open.join_next().await.is_some() {} }).await;
        exit
    }

    fn connection(
        &self,
        socket: Socket,
        stack: &Stack,
        backend: &impl Backend,
        crash_delay: CrashDelay,
    ) -> std::pin::Pin<Box<dyn Future<Output = ()> + Send>> {
        let (notify, notices) = tokio::sync::mpsc::unbounded_channel();
        // Made first, so that the TLS handshakes with Terraform and with the provider overlap.
        let service = stack.around(backend.connect(notify), &crash_delay);
        let securing = secure(socket, self.tls.clone(), self.journal.clone());
        Box::pin(async move {
            let Some(socket) = securing.await else { return };
            relay::serve(socket, Party::Terraform, service, notices, |ending| crash_delay.before_closing(ending)).await;
        })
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
    let endpoint = Endpoint::Unix(os::platform::NULL_DEVICE.into());
    print_line(&Handshake { protocol, endpoint, grpc: false, certificate: None }.to_string());
}

fn print_line(line: &str) {
    let _ = std::io::stdout().write_all(format!("{line}\n").as_bytes());
}

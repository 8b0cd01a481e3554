//! The opt-in proxy for a provider's own requests.

mod authority;
mod connection;
mod dial;
mod environment;
mod front;
mod http1;
mod no_proxy;
mod observer;
mod proxy_argument;
mod trust;
mod user_proxy;

use std::collections::HashSet;
use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use authority::Authority;
use dial::Dialer;
use facts::address::Address;
use facts::journal::Journal;
use observer::Recorder;
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use trust::Trust;

use crate::fault::FaultLayer;
use crate::plugin::tls::TlsError;
use crate::relay::Relay;
use crate::session::settings::ApiSettings;

pub use proxy_argument::ProxyArgument;

/// The server that a provider asked for.
#[derive(Clone, Debug)]
pub struct Target {
    /// An IPv6 address has no brackets here.
    pub host: String,
    pub port: u16,
}

impl Target {
    fn of(uri: &http::Uri, default_port: u16) -> Option<Self> {
        Some(Self {
            host: uri.host()?.trim_matches(['[', ']']).to_lowercase(),
            port: uri.port_u16().unwrap_or(default_port),
        })
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if self.host.contains(':') {
            write!(f, "[{}]:{}", self.host, self.port)
        } else {
            write!(f, "{}:{}", self.host, self.port)
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("cannot set up the proxy for --api")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

struct Proxy {
    /// What the provider must send as `Proxy-Authorization`.
    credentials: String,
    authority: Authority,
    trust: Arc<Trust>,
    dialer: Dialer,
    tunnelled: Vec<String>,
    /// Hosts that turned out not to be interceptable.
    rejected: Mutex<HashSet<String>>,
    recorder: Recorder,
    faults: Option<FaultLayer>,
}

pub struct Setup<'a> {
    pub settings: &'a ApiSettings,
    pub provider: &'a Address,
    /// Private to this launch. It gets the certificates, and never a key.
    pub folder: &'a Path,
    pub journal: &'a Journal,
    pub proxy_argument: ProxyArgument,
    pub faults: Option<FaultLayer>,
}

/// Starts the proxy on the current runtime, and points the provider's command at it.
pub async fn start(setup: Setup<'_>, provider: &mut Command) -> Result<(), ProxyError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (password, authority, trust) =
        (os::random::secret()?, Authority::generate()?, Arc::new(Trust::load(setup.provider)));
    provider.envs(environment::proxy_variables(
        listener.local_addr()?,
        &password,
        setup.settings,
        &os::environment::text_variable,
    ));
    provider.envs(environment::write_bundles(setup.folder, &trust.system_pem(), &authority.pem())?);
    let proxy = Proxy {
        credentials: user_proxy::basic_credentials("tfshim", &password),
        authority,
        dialer: Dialer::new(setup.settings, setup.proxy_argument, trust.clone()),
        trust,
        tunnelled: setup.settings.tunnelled.clone(),
        rejected: Mutex::default(),
        recorder: Recorder::new(setup.journal),
        faults: setup.faults,
    };
    tokio::spawn(front::accept(listener, Arc::new(proxy)));
    Ok(())
}

impl Proxy {
    /// The same order as on Terraform's connection, for the same reasons.
    fn layers(&self, target: &Target, timings: observer::Timings, server: Relay) -> Relay {
        Relay::new(
            ServiceBuilder::new()
                .layer(self.recorder.layer(target, timings))
                .option_layer(self.faults.clone())
                .service(server),
        )
    }
}

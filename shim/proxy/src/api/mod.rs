//! The opt-in proxy for a provider's own requests.

mod authority;
mod connection;
mod dial;
mod environment;
mod http1;
mod no_proxy;
mod observer;
mod port;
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
use observer::ApiJournal;
use tokio::net::TcpListener;
use tower::ServiceBuilder;
use trust::Trust;

use crate::fault::FaultLayer;
use crate::relay::{Relay, Target};
use crate::tls::TlsError;
pub(crate) use user_proxy::UserProxy;

pub(crate) use proxy_argument::ProxyArgument;

#[derive(Clone, Debug, Default)]
pub struct ApiSettings {
    /// Host names, with or without a port, and the addresses to use for them.
    pub connect_to: Vec<(String, String)>,
    /// Patterns of the hosts that are not to be intercepted.
    pub tunnelled: Vec<String>,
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
    api_journal: ApiJournal,
    faults: Option<FaultLayer>,
}

pub(crate) struct Setup<'a> {
    pub settings: &'a ApiSettings,
    pub provider: &'a Address,
    /// Private to this launch. It gets the certificates, and never a key.
    pub folder: &'a Path,
    pub journal: &'a Journal,
    pub proxy_argument: ProxyArgument,
    pub faults: Option<FaultLayer>,
}

/// Starts the proxy on the current runtime, and points the provider's command at it.
pub(crate) async fn start(setup: Setup<'_>, provider: &mut Command) -> Result<(), ProxyError> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tracing::debug!(%address, "the API proxy is listening");
    let password = os::random::secret()?;
    let authority = Authority::generate()?;
    let trust = Arc::new(Trust::load(setup.provider));
    provider.envs(environment::proxy_variables(address, &password, setup.settings, &os::environment::text_variable));
    provider.envs(environment::write_bundles(setup.folder, &trust.system_pem(), &authority.pem())?);
    let proxy = Proxy {
        credentials: user_proxy::basic_credentials("tfshim", &password),
        authority,
        dialer: Dialer::new(setup.settings, setup.proxy_argument, trust.clone()),
        trust,
        tunnelled: setup.settings.tunnelled.clone(),
        rejected: Mutex::default(),
        api_journal: ApiJournal::new(setup.journal),
        faults: setup.faults,
    };
    tokio::spawn(port::accept(listener, Arc::new(proxy)));
    Ok(())
}

impl Proxy {
    /// The same order as on Terraform's connection, for the same reasons.
    fn layers(&self, target: &Target, timings: observer::Timings, server: Relay) -> Relay {
        let stack =
            ServiceBuilder::new().layer(self.api_journal.layer(target, timings)).option_layer(self.faults.clone());
        Relay::new(stack.service(server))
    }
}

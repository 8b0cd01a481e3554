//! The opt-in proxy for a provider's own requests.

mod authority;
mod connection;
mod dial;
mod environment;
mod forward;
mod gate;
mod http1;
mod no_proxy;
mod observer;
pub mod offline;
mod port;
mod proxy_argument;
mod settings;
mod state;
mod trust;
mod user_proxy;

use std::io;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use authority::Authority;
use dial::Dialer;
pub use gate::Gate;
use journal::Journal;
use observer::ApiJournal;
use os::confinement::InnerPort;
use port::Port;
use protocol::address::Address;
pub(crate) use proxy_argument::ProxyArgument;
pub use settings::ApiSettings;
use state::Proxy;
use tokio::task::AbortHandle;
use trust::Trust;
pub(crate) use user_proxy::UserProxy;

use crate::fault::FaultLayer;
use crate::relay::observe::ObserveLayer;
use crate::tls::TlsError;

#[derive(Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("cannot set up the proxy for --api")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

/// What is special about a provider that tfshim has started by itself.
#[derive(Default)]
pub(crate) struct Restraints {
    pub inner_port: Option<InnerPort>,
    pub gate: Option<Arc<dyn Gate>>,
}

pub(crate) struct Setup<'a> {
    pub settings: &'a ApiSettings,
    pub provider: &'a Address,
    /// Private to this launch. It gets the certificates, and never a key.
    pub folder: &'a Path,
    pub journal: &'a Journal,
    pub proxy_argument: ProxyArgument,
    pub record: Option<ObserveLayer>,
    pub faults: Option<FaultLayer>,
    pub restraints: Restraints,
}

/// Starts the proxy on the current runtime, and points the provider's command at it. Gives the task that listens.
pub(crate) async fn start(setup: Setup<'_>, provider: &mut Command) -> Result<AbortHandle, ProxyError> {
    let Restraints { inner_port, gate } = setup.restraints;
    let direct = match inner_port {
        // It has no other way to any host.
        Some(_) => environment::never_proxied(),
        None => environment::direct_hosts(setup.settings, &os::environment::text_variable),
    };
    let is_only_way_out = inner_port.is_some();
    let port = Port::open(inner_port).await?;
    let authority = Authority::generate()?;
    let trust = Arc::new(Trust::load(setup.provider));
    provider.envs(environment::proxy_variables(&port.url(), &direct));
    provider.envs(environment::write_bundles(setup.folder, &trust.system_pem(), &authority.pem())?);
    let proxy = Arc::new(Proxy {
        authority,
        dialer: Dialer::new(setup.settings, setup.proxy_argument, trust.clone(), is_only_way_out),
        trust,
        tunnelled: setup.settings.tunnelled.clone(),
        rejected: Mutex::default(),
        api_journal: ApiJournal::new(setup.journal),
        record: setup.record,
        faults: setup.faults,
        gate,
    });
    Ok(port.serve(move |target, request| forward::answer(proxy.clone(), target, request)))
}

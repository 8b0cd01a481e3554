//! Records what lies around a provider when a call fails, whatever the error: its connections, its open files,
//! its proxy and its trust store.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use journal::Journal;
use journal::event::{AtFailure, Event, FilesHeld, ProxySetting, TrustStore};
use journal::ids::CallNumber;
use os::environment::{text_variable, variable};
use os::inspect::{self, Connects};
use protocol::checks::is_address_of;

use crate::api::UserProxy;
use crate::provider::inspector;
use crate::provider::process::Process;

const PROXY_VARIABLES: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];
const TRUST_VARIABLES: [&str; 2] = ["SSL_CERT_FILE", "SSL_CERT_DIR"];
const MOST_FAILURES: usize = 16;

pub struct Surroundings {
    process: Arc<OnceLock<Process>>,
    journal: Journal,
    has_read_settings: bool,
    most_files_held: u64,
    connects_before: Option<Connects>,
    failures: usize,
}

impl Surroundings {
    pub fn new(process: Arc<OnceLock<Process>>, journal: Journal) -> Self {
        Self {
            process,
            journal,
            has_read_settings: false,
            most_files_held: 0,
            connects_before: inspect::connects(),
            failures: 0,
        }
    }

    pub fn record(&mut self, call: CallNumber) {
        // These two first, since the provider may be about to exit.
        self.failures += 1;
        if let Some(process) = self.process.get().filter(|_| self.failures <= MOST_FAILURES) {
            let connections = inspector::connections(&[process.pid, std::process::id()]).unwrap_or_default();
            let connects = inspect::connects().zip(self.connects_before).map(|(now, before)| now.since(before));
            self.journal.record(Event::AtFailure(Box::new(AtFailure { call, connections, connects })));
        }
        if let Some(held) = self.process.get().and_then(|process| files_held(process.pid, self.most_files_held)) {
            self.most_files_held = held.open.count;
            self.journal.record(Event::FilesHeld(Box::new(held)));
        }
        if std::mem::replace(&mut self.has_read_settings, true) {
            return;
        }
        if let Some(proxy) = PROXY_VARIABLES.into_iter().find_map(proxy_in) {
            self.journal.record(Event::ProxySet(proxy));
        }
        self.journal.record(Event::Trusts(TrustStore {
            certificates: rustls_native_certs::load_native_certs().certs.len(),
            variable: TRUST_VARIABLES.into_iter().find(|name| variable(name).is_some()).map(String::from),
        }));
    }
}

/// The name of a variable that a provider could have taken this server from.
pub fn variable_with_server(server: &str) -> Option<String> {
    let variables = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
    let is_for_providers = |name: &str| !name.starts_with("TF_") && !name.to_uppercase().ends_with("_PROXY");
    let holding = variables.filter(|(_, value)| is_address_of(&value.to_string_lossy(), server));
    holding.map(|(name, _)| name).filter(|name| is_for_providers(name)).min()
}

fn proxy_in(name: &str) -> Option<ProxySetting> {
    let proxy = UserProxy::parse(&text_variable(name)?)?;
    let target = UserProxy::target_of(&proxy.uri)?;
    Some(ProxySetting {
        variable: name.to_owned(),
        server: format!("{}:{}", target.host, target.port),
        has_credentials: proxy.user_and_password.is_some(),
    })
}

fn files_held(pid: u32, more_than: u64) -> Option<FilesHeld> {
    let open = inspect::open_files(pid).filter(|open| open.count > more_than)?;
    let kinds = inspect::descriptors(pid)?;
    let mut peers = HashMap::<_, usize>::new();
    for socket in inspect::sockets(&[pid]).unwrap_or_default() {
        *peers.entry(socket.peer).or_default() += 1;
    }
    Some(FilesHeld { open, kinds, commonest_peer: peers.into_iter().max_by_key(|&(_, count)| count) })
}

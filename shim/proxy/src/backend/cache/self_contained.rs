//! Whether a provider's schema is its own, and not made from a file or a server, which no key could cover.
//!
//! When the cache is filled, a second process is asked too. It has the same variables, and sees no file or network.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use os::confinement::Confinement;
use protocol::framing;
use serde::{Deserialize, Serialize};

use super::CacheStore;
use crate::api::offline::RecordedApi;
use crate::provider::{Network, StandaloneProvider, StandaloneSettings, StartError, program_file};

const ENTRY: &str = "shut-in";
pub const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
enum ShutIn {
    /// The order of a schema's parts differs each time, and its size does not.
    GaveBytes(u64),
    Failed,
    /// The system cannot shut it in, or it is a script, which needs files.
    NotAsked,
}

pub struct SecondProcess {
    program: PathBuf,
    settings: StandaloneSettings,
    store: CacheStore,
}

/// Absent until the second process has been asked.
pub fn verdict(store: &CacheStore, schema_bytes: u64) -> Option<bool> {
    Some(match store.get(ENTRY)? {
        ShutIn::GaveBytes(bytes) => bytes == schema_bytes,
        ShutIn::Failed => false,
        ShutIn::NotAsked => true,
    })
}

impl SecondProcess {
    pub fn like(command: &Command, store: CacheStore) -> Self {
        let settings = StandaloneSettings {
            network: Network::Recorded(Arc::new(RecordedApi::new(Vec::new(), false, false))),
            confinement: Some(Confinement::Sealed),
            variables: os::spawn::environment_of(command),
            has_own_group: true,
            ..StandaloneSettings::default()
        };
        Self { program: command.get_program().into(), settings, store }
    }

    /// `path` is that of the request for the schema.
    pub fn ask_once(&self, path: &str) {
        let store = &self.store;
        if store.get::<ShutIn>(ENTRY).is_some() {
            return;
        }
        if is_script(&self.program) || Confinement::Sealed.check().is_err() {
            return store.put(ENTRY, &ShutIn::NotAsked);
        }
        let Ok(runtime) = os::threads::runtime() else { return };
        match runtime.block_on(async { tokio::time::timeout(TIMEOUT, self.schema_bytes(path)).await }) {
            Ok(Ok(Some(bytes))) => store.put(ENTRY, &ShutIn::GaveBytes(bytes)),
            // That may be the machine's fault, so the next run asks again.
            Err(_) | Ok(Err(StartError::System { .. })) => {}
            Ok(_) => store.put(ENTRY, &ShutIn::Failed),
        }
    }

    async fn schema_bytes(&self, path: &str) -> Result<Option<u64>, StartError> {
        let provider = StandaloneProvider::start(&self.program, &self.settings).await?;
        let reply = provider.connect().await?.call(path, framing::frame(&[])).await;
        provider.stop().await;
        Ok(reply.ok().map(|reply| reply.body.len() as u64))
    }
}

fn is_script(program: &Path) -> bool {
    program_file::platform(program).is_none()
}

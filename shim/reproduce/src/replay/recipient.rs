//! The process that takes some of a launch's calls. It is started when it is needed, and anew after a crash.

use std::sync::Arc;

use analysis::model::Run;
use os::confinement::Confinement;
use protocol::schema::Schemas;
use proxy::provider::{Network, StandaloneSettings};

use super::reads_only::ReadsOnly;
use super::running_provider::{self, Answer, Obstacle, RunningProvider};

pub struct Recipient {
    pub settings: StandaloneSettings,
    /// The one in the settings.
    pub gate: Option<Arc<ReadsOnly>>,
    pub connected: Option<Connected>,
    /// Why it could not be configured.
    pub obstacle: Option<String>,
}

pub struct Connected {
    pub connection: RunningProvider,
    pub schemas: Schemas,
}

impl Recipient {
    pub fn new(settings: StandaloneSettings) -> Self {
        Self { settings, gate: None, connected: None, obstacle: None }
    }

    /// Of its requests, only those that read go out. Without a confinement, that holds only where the proxy sees them.
    pub fn that_only_reads(run: &Run, usual: &StandaloneSettings, confinement: Option<Confinement>) -> Self {
        let gate = Arc::new(ReadsOnly::new(confinement.is_none()));
        let network = running_provider::recorded_proxy(run);
        let settings = StandaloneSettings { network, confinement, gate: Some(gate.clone()), ..usual.clone() };
        Self { gate: Some(gate), ..Self::new(settings) }
    }

    /// Why an answer is not the one that the provider would have given if it were free.
    pub fn obstacle_to(&self, answer: &Answer) -> Option<String> {
        match answer {
            _ if self.gate.as_ref().is_some_and(|gate| gate.has_held_back()) => {
                Some("its request may act; --allow-changes sends it".to_owned())
            }
            Answer::Obstructed(obstacle) => Some(self.with_remedy(*obstacle)),
            _ => None,
        }
    }

    pub fn with_remedy(&self, obstacle: Obstacle) -> String {
        let is_offline = matches!(self.settings.network, Network::Recorded(_));
        match self.settings.confinement {
            _ if is_offline && obstacle == Obstacle::Connection => format!("{obstacle}, where no recording answers"),
            Some(Confinement::Sealed) => format!("{obstacle}, which the provider of a bundle may not do"),
            _ => format!("{obstacle}; --allow-changes lets it"),
        }
    }
}

//! What all connections of the proxy share.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use tower::ServiceBuilder;

use super::authority::Authority;
use super::dial::Dialer;
use super::gate::Gate;
use super::observer::ApiJournal;
use super::trust::Trust;
use super::{gate, observer};
use crate::fault::FaultLayer;
use crate::relay::observe::ObserveLayer;
use crate::relay::{Relay, Target};

pub struct Proxy {
    pub authority: Authority,
    pub trust: Arc<Trust>,
    pub dialer: Dialer,
    pub tunnelled: Vec<String>,
    /// Hosts that turned out not to be interceptable.
    pub rejected: Mutex<HashSet<String>>,
    pub api_journal: ApiJournal,
    pub record: Option<ObserveLayer>,
    pub faults: Option<FaultLayer>,
    pub gate: Option<Arc<dyn Gate>>,
}

impl Proxy {
    /// The same order as on Terraform's connection, for the same reasons.
    pub fn layers(&self, target: &Target, timings: observer::Timings, server: Relay) -> Relay {
        let stack = ServiceBuilder::new()
            .layer(self.api_journal.layer(target, timings))
            .option_layer(self.record.clone())
            .layer_fn(Relay::new)
            .option_layer(self.faults.clone());
        gate::in_front_of(Relay::new(stack.service(server)), target, self.gate.as_ref())
    }
}

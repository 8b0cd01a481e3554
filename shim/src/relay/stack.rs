//! The layers of one launch, and the order in which a call passes them.

use std::sync::atomic::{AtomicU32, Ordering};

use tower::ServiceBuilder;

use super::Relay;
use super::observe::ObserveLayer;
use super::rpc_observer::RpcObserver;
use crate::journal::Journal;
use crate::journal::event::Party;

#[derive(Clone)]
pub struct Layers {
    observe: ObserveLayer,
}

impl Layers {
    pub fn new(journal: &Journal) -> Self {
        let (calls, recorder) = (AtomicU32::new(1), journal.clone());
        let observe = ObserveLayer::new(Party::Terraform, journal.clone(), move |head| {
            RpcObserver::start(recorder.clone(), calls.fetch_add(1, Ordering::Relaxed), head.uri.path())
        });
        Self { observe }
    }

    pub fn around(&self, provider: Relay) -> Relay {
        let stack = ServiceBuilder::new()
            // Outermost, so that the journal shows each call as Terraform saw it.
            .layer(self.observe.clone())
            .service(provider);
        Relay::new(stack)
    }
}

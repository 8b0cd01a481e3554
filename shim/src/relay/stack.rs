//! The layers of one launch, and the order in which a call passes them.

use std::sync::atomic::{AtomicU32, Ordering};

use facts::event::{Exchange, Party};
use facts::journal::Journal;
use facts::token::TokenKey;
use tower::ServiceBuilder;

use super::Relay;
use super::observe::ObserveLayer;
use super::rpc_observer::RpcObserver;
use crate::fault::FaultLayer;

#[derive(Clone)]
pub struct Layers {
    observe: ObserveLayer,
    record: Option<ObserveLayer>,
    faults: Option<FaultLayer>,
}

impl Layers {
    pub fn new(
        journal: &Journal,
        key: Option<TokenKey>,
        record: Option<ObserveLayer>,
        faults: Option<FaultLayer>,
    ) -> Self {
        let (calls, recorder) = (AtomicU32::new(1), journal.clone());
        let observe = ObserveLayer::new(Party::Terraform, journal.clone(), move |head| {
            let call = calls.fetch_add(1, Ordering::Relaxed);
            head.extensions.insert(Exchange::Call(call));
            RpcObserver::start(recorder.clone(), key.clone(), call, head.uri.path())
        });
        Self { observe, record, faults }
    }

    pub fn around(&self, provider: Relay) -> Relay {
        let stack = ServiceBuilder::new()
            // Outermost, so that the journal shows each call as Terraform saw it.
            .layer(self.observe.clone())
            // Before the faults, so that a replay has them too.
            .option_layer(self.record.clone())
            // Last, so that a struck request never reaches the provider.
            .option_layer(self.faults.clone())
            .service(provider);
        Relay::new(stack)
    }
}

//! The layers that a call from Terraform passes, and their order.

mod call_observer;
mod crash_delay;
mod deadline;
mod pacing;
#[cfg(test)]
mod tests;
mod turn_taking;

use std::sync::Arc;

pub use crash_delay::CrashDelay;
pub use deadline::{Countdown, DeadlineLayer};
use journal::Journal;
use os::memory_file::MemoryFile;
pub use pacing::PacingLayer;
use text::token::TokenKey;
use tower::ServiceBuilder;
pub use turn_taking::TurnTakingLayer;

use crate::fault::FaultLayer;
use crate::masking::Masker;
use crate::protection::ProtectionLayer;
use crate::provider::inspector::CallAges;
use crate::recorder::RefusedRequestLayer;
use crate::relay::Relay;
use crate::relay::observe::ObserveLayer;

/// A layer that was not asked for is absent, and costs nothing.
pub struct Stack {
    journal: ObserveLayer,
    pub call_ages: CallAges,
    pub turn_taking: Option<TurnTakingLayer>,
    pub record: Option<ObserveLayer>,
    pub checks: Option<ObserveLayer>,
    pub deadline: Option<DeadlineLayer>,
    pub faults: Option<FaultLayer>,
    pub proxy_argument: Option<ObserveLayer>,
    pub protection: Option<ProtectionLayer>,
    pub pacing: Option<PacingLayer>,
}

impl Stack {
    pub fn new(
        journal: &Journal,
        id_key: Option<TokenKey>,
        cli_log: Option<Arc<MemoryFile>>,
        masker: Option<Masker>,
    ) -> Self {
        let call_ages = CallAges::default();
        Self {
            journal: call_observer::layer(journal, id_key, cli_log, call_ages.clone(), masker),
            call_ages,
            turn_taking: None,
            record: None,
            checks: None,
            deadline: None,
            faults: None,
            protection: None,
            proxy_argument: None,
            pacing: None,
        }
    }

    /// A request passes the layers from top to bottom, and its response from bottom to top.
    pub fn around(&self, backend: Relay, crash_delay: &CrashDelay) -> Relay {
        let stack = ServiceBuilder::new()
            // First, so that it sees Terraform's request to shut down even if a fault then cuts that off.
            .map_request(crash_delay.shutdown_detector())
            // Before all that can change a call, so that the journal shows each call as Terraform saw it. It also
            // gives the call its number, which the layers below need.
            .layer(self.journal.clone())
            // After the journal, which must note where the CLI's log is when an answer is let go.
            .option_layer(self.turn_taking.clone())
            .layer_fn(Relay::new)
            // Before the faults, so that a replay has them too.
            // The recorder is the outer of the two, so that it sees the rest of a refused request.
            .option_layer(self.record.clone().map(|record| (record, RefusedRequestLayer)))
            .layer_fn(Relay::new)
            // Before the faults, so that it has the request of a call that one cuts off.
            .option_layer(self.checks.clone())
            .layer_fn(Relay::new)
            // Before the faults, so that it also ends a call that one holds up.
            .option_layer(self.deadline.clone())
            .layer_fn(Relay::new)
            // Before the backend, so that a request that a fault cuts off never reaches the provider.
            .option_layer(self.faults.clone())
            .layer_fn(Relay::new)
            // After the faults, so that it reads only a configuration that the provider really gets.
            .option_layer(self.proxy_argument.clone())
            .layer_fn(Relay::new)
            // After all that can answer in the provider's place, so that it keeps what the provider really said.
            .option_layer(self.protection.clone())
            .layer_fn(Relay::new)
            // Last, so that it counts only the calls that really go to the provider.
            .option_layer(self.pacing.clone())
            .service(backend);
        Relay::new(stack)
    }
}

//! Failures on demand: one rule language and one layer, for both of a provider's connections.

mod layer;
mod open_calls;
mod peek;
mod strike;
mod tally;

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use facts::address::Address;
use facts::event::{Event, Exchange};
use facts::fault_rule::{self, Action, Connection, Rule};
use facts::journal::Journal;
use open_calls::OpenCalls;
use os::signal::Signal;
use tally::Tally;

use crate::session::Session;

pub use layer::FaultLayer;

/// Signals the provider, and ends when the provider has.
pub type Killer = Box<dyn Fn(Signal) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

/// The rules that concern one launch, each with its position in the run's list.
pub struct Faults {
    rules: Vec<(usize, Rule)>,
    tally: Tally,
    open_calls: OpenCalls,
    journal: Journal,
    kill: Killer,
    allows_lost_state: bool,
}

impl Faults {
    pub fn new(session: &Session, provider: &Address, journal: &Journal, kill: Killer) -> Arc<Self> {
        let rules = session.settings.faults.iter().cloned().enumerate().filter(|(_, rule)| rule.concerns(provider));
        let tally = Tally::new(&session.run_folder, session.seed());
        Arc::new(Self {
            rules: rules.collect(),
            tally,
            open_calls: OpenCalls::default(),
            journal: journal.clone(),
            kill,
            allows_lost_state: session.settings.allow_lost_state,
        })
    }

    /// With no rule there is no layer, and nothing to pay for.
    pub fn layer(self: &Arc<Self>, on: Connection) -> Option<FaultLayer> {
        (!self.rules.is_empty()).then(|| FaultLayer::new(self.clone(), on))
    }

    pub fn may_kill(&self) -> bool {
        self.rules.iter().any(|(_, rule)| matches!(rule.action, Action::Kill(_)))
    }

    pub async fn delay_start(&self) {
        for (position, rule) in &self.rules {
            if let Action::StartDelay(length) = rule.action
                && self.fires(*position, rule, Exchange::Start)
            {
                let until = tokio::time::Instant::now() + Duration::from_micros(length);
                // Terraform may kill us before the end, and the journal must show how long we lasted.
                while tokio::time::timeout_at(until, tokio::time::sleep(Duration::from_secs(1))).await.is_ok() {
                    self.journal.record(Event::Sample(Default::default()));
                }
            }
        }
    }

    /// A pattern such as `Read*` was found safe by the calls that we know. A newer call that fits it may not be.
    fn spares_unknown_calls(&self, rule: &Rule) -> bool {
        !self.allows_lost_state && fault_rule::can_cut_off_a_change(rule)
    }

    /// Counts a match, and records it if this is one that the rule strikes.
    fn fires(&self, position: usize, rule: &Rule, into: Exchange) -> bool {
        let fires = self.tally.count(position, rule);
        if fires {
            self.journal.record(Event::FaultInjected { rule: position, into });
        }
        fires
    }
}

//! Failures on demand: one rule language and one layer, for both of a provider's connections.

mod actions;
mod layer;
mod match_counts;
mod open_calls;

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use journal::Journal;
use journal::event::{Event, Exchange};
use journal::fault_rule::{
    Action, Connection, Rule, {self},
};
use journal::ids::RuleIndex;
pub use layer::FaultLayer;
use match_counts::MatchCounts;
use open_calls::OpenCalls;
use os::signal::Signal;
use protocol::address::Address;

/// Signals the provider, and ends when the provider has.
pub type Killer = Box<dyn Fn(Signal) -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

pub struct FaultSettings<'a> {
    /// All of the run's, in their order.
    pub rules: &'a [Rule],
    pub seed: u64,
    pub allows_lost_state: bool,
    /// Where the launches of the run keep their common counts.
    pub run_folder: &'a Path,
}

/// The rules that concern one launch.
pub(crate) struct Faults {
    rules: Vec<(RuleIndex, Rule)>,
    match_counts: MatchCounts,
    open_calls: OpenCalls,
    journal: Journal,
    kill: Killer,
    allows_lost_state: bool,
}

impl Faults {
    pub fn new(settings: &FaultSettings, provider: &Address, journal: &Journal, kill: Killer) -> Arc<Self> {
        let mut rules = Vec::new();
        for (position, rule) in settings.rules.iter().enumerate() {
            if rule.concerns(provider) {
                rules.push((RuleIndex(position), rule.clone()));
            }
        }
        Arc::new(Self {
            rules,
            match_counts: MatchCounts::new(settings.run_folder, settings.seed),
            open_calls: OpenCalls::default(),
            journal: journal.clone(),
            kill,
            allows_lost_state: settings.allows_lost_state,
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
        for (index, rule) in &self.rules {
            if let Action::StartDelay(length) = rule.action
                && self.fires(*index, rule, Exchange::Start)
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

    /// Counts a match, and records it if the rule fires on this one.
    fn fires(&self, index: RuleIndex, rule: &Rule, into: Exchange) -> bool {
        let fires = self.match_counts.count(index, rule);
        if fires {
            self.journal.record(Event::FaultInjected { rule: index, into });
        }
        fires
    }
}

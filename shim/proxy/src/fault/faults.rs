//! The rules that concern one launch, and whether each fires.

use std::path::Path;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use journal::Journal;
use journal::event::{Event, Exchange};
use journal::fault_rule::{self, Action, Rule};
use journal::ids::RuleIndex;
use os::signal::Signal;
use protocol::address::Address;

use super::match_counts::MatchCounts;
use super::open_calls::OpenCalls;
use crate::worker::Worker;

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

/// Another launch keeps the counts for microseconds, unless it has been stopped.
const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) struct Faults {
    pub(super) rules: Vec<(RuleIndex, Rule)>,
    /// Absent if no rule needs a count.
    match_counts: Option<Arc<Worker<MatchCounts>>>,
    pub(super) open_calls: OpenCalls,
    journal: Journal,
    pub(super) kill: Killer,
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
        let counts =
            || Worker::start("fault counts", journal, PATIENCE, MatchCounts::new(settings.run_folder, settings.seed));
        Arc::new(Self {
            match_counts: rules.iter().any(|(_, rule)| needs_a_count(rule)).then(counts),
            rules,
            open_calls: OpenCalls::default(),
            journal: journal.clone(),
            kill,
            allows_lost_state: settings.allows_lost_state,
        })
    }

    pub fn may_kill(&self) -> bool {
        self.rules.iter().any(|(_, rule)| matches!(rule.action, Action::Kill(_)))
    }

    pub async fn delay_start(&self) {
        for (index, rule) in &self.rules {
            if let Action::StartDelay(length) = rule.action
                && self.fires(*index, rule, Exchange::Start).await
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
    pub(super) fn spares_unknown_calls(&self, rule: &Rule) -> bool {
        !self.allows_lost_state && fault_rule::can_cut_off_a_change(rule)
    }

    /// Counts a match, and records it if the rule fires on this one.
    pub(super) async fn fires(&self, index: RuleIndex, rule: &Rule, into: Exchange) -> bool {
        let fires = match &self.match_counts {
            Some(counts) if needs_a_count(rule) => {
                let rule = rule.clone();
                counts.ask(move |counts| counts.count(index, &rule)).await.unwrap_or(false)
            }
            _ => true,
        };
        if fires {
            self.journal.record(Event::FaultInjected { rule: index, into });
        }
        fires
    }
}

fn needs_a_count(rule: &Rule) -> bool {
    rule.nth.is_some() || rule.times.is_some() || rule.chance.is_some()
}

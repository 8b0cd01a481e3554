//! What an expert would conclude from a run. Each rule is a pure function, in a file of its own.

mod api_stream_reset;
mod api_throttled;
mod cli_bound;
mod cli_stuck;
mod command_failed;
mod contract;
mod errors;
mod evidence;
mod exited;
mod fault_not_fired;
mod finding;
mod injection;
mod interception_rejected;
mod killed;
mod launch_storm;
mod long_call;
mod many_requests;
mod memory_pressure;
mod message_too_large;
pub mod notices;
mod one_at_a_time;
mod out_of_memory;
mod panic;
mod provider_error;
mod rpc_error;
mod rpc_stream_reset;
mod rule;
mod run_killed;
mod size_threshold;
mod sizes;
mod slow_provisioner;
mod slow_schema;
mod slow_start;
pub mod stack;
mod start_failed;
mod stuck;
mod unexplained;

pub use finding::{Finding, Level, SizeLimit};
pub use rule::Rule;
pub use stuck::inside;
use unexplained::Unexplained;

use crate::model::Run;

const RULES: &[Rule] = &[
    api_stream_reset::RULE,
    api_throttled::RULE,
    cli_bound::RULE,
    cli_stuck::RULE,
    command_failed::RULE,
    contract::absent_after_create::RULE,
    contract::final_plan::RULE,
    contract::inconsistent_result::RULE,
    contract::invalid_plan::RULE,
    contract::recurring_change::RULE,
    contract::tolerated::RULE,
    contract::unknown_config::RULE,
    contract::unreadable_state::RULE,
    errors::certificate::RULE,
    errors::clock_skew::RULE,
    errors::credentials::RULE,
    errors::open_files::RULE,
    errors::proxy_refused::RULE,
    errors::unexpected_answer::RULE,
    exited::RULE,
    fault_not_fired::RULE,
    interception_rejected::RULE,
    killed::RULE,
    launch_storm::RULE,
    long_call::RULE,
    many_requests::RULE,
    memory_pressure::RULE,
    message_too_large::RULE,
    one_at_a_time::RULE,
    out_of_memory::RULE,
    panic::RULE,
    provider_error::RULE,
    rpc_error::RULE,
    rpc_stream_reset::RULE,
    run_killed::RULE,
    size_threshold::RULE,
    slow_provisioner::RULE,
    slow_schema::RULE,
    slow_start::RULE,
    start_failed::RULE,
    stuck::api_retries::RULE,
    stuck::cannot_connect::RULE,
    stuck::child_process::RULE,
    stuck::cpu_starved::RULE,
    stuck::deadlock::RULE,
    stuck::no_answer::RULE,
    stuck::polling::RULE,
];

/// The provider's API requests could have said more of these.
const WANT_REQUESTS: [&str; 4] =
    [provider_error::RULE.name, long_call::RULE.name, stuck::polling::RULE.name, stuck::no_answer::RULE.name];

/// In the order in which they are asked.
pub fn rules() -> Vec<&'static Rule> {
    let mut rules = Vec::from_iter(RULES);
    rules.sort_by_key(|rule| rule.rank);
    rules
}

/// The worst come first, and among equals the root cause.
pub fn of(run: &Run) -> Vec<Finding> {
    let mut unexplained = Unexplained::all_of(run);
    let mut findings = Vec::new();
    for rule in rules() {
        for mut finding in (rule.find)(&unexplained) {
            finding.kind = rule.name;
            finding.level = finding.level.max(rule.severity);
            finding.launches.sort_unstable();
            finding.launches.dedup();
            unexplained.remove_explained_by(&finding);
            let calls: Vec<_> = finding.calls.iter().map(|&call| &run.calls[call]).collect();
            let mut finding = finding.because(evidence::candidates(&calls));
            if WANT_REQUESTS.contains(&finding.kind)
                && let Some(advice) = evidence::advice_on_provider_log(run, &calls)
            {
                finding.advice = match finding.advice.as_str() {
                    "" => advice.to_owned(),
                    own => format!("{own} Also {advice}"),
                };
            }
            if let Some(marked) = injection::mark(run, finding, rule.cause) {
                findings.push(marked);
            }
        }
    }
    findings.sort_by_key(|finding| finding.level);
    findings
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::RULES;

    #[test]
    fn no_two_kinds_share_a_name_or_a_rank() {
        let names: HashSet<_> = RULES.iter().map(|rule| rule.name).collect();
        let ranks: HashSet<_> = RULES.iter().map(|rule| rule.rank).collect();
        assert_eq!((names.len(), ranks.len()), (RULES.len(), RULES.len()));
    }
}

#[cfg(test)]
mod testing {
    pub use journal::event::*;
    pub use journal::ids::*;
    pub use os::cgroup::Limits;
    pub use os::exit::Exit;

    pub use crate::model::testing::*;

    pub fn kinds(run: &crate::model::Run) -> Vec<&'static str> {
        super::of(run).iter().map(|finding| finding.kind).collect()
    }

    /// Asserts that the findings are of exactly these kinds, and that their text holds each of the phrases.
    #[track_caller]
    pub fn assert_found(run: &crate::model::Run, expected: &[&str], phrases: &[&str]) {
        let text = format!("{:#?}", super::of(run));
        assert_eq!(kinds(run), expected, "{text}");
        for phrase in phrases {
            assert!(text.contains(phrase), "`{phrase}` is not in {text}");
        }
    }

    #[track_caller]
    pub fn assert_quiet(story: Story) {
        assert_found(&story.finish(), &[], &[]);
    }
}

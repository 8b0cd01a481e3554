//! What an expert would conclude from a run. Each rule is a pure function, in a file of its own.

mod account;
mod api_stream_reset;
mod api_throttled;
mod cli_bound;
mod cli_stuck;
mod command_failed;
mod contract;
mod created_twice;
mod deadline;
mod diagnosis;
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
mod resolver;
mod rpc_error;
mod rpc_stream_reset;
mod rule;
mod run_killed;
mod signals;
mod size_threshold;
mod sizes;
mod slow_provisioner;
mod slow_schema;
mod slow_start;
pub mod stack;
mod start_failed;
mod stuck;
mod unexplained;

pub use finding::{Confidence, Finding, Level, SizeLimit};
use rule::Finder;
pub use rule::Rule;
pub use stuck::inside;
use unexplained::Unexplained;

#[cfg(test)]
mod look_alikes;

/// A cause comes before its effects, and the specific before the general. A rule is given only what earlier ones have
/// not explained, except that hypotheses which stand side by side are weighed against each other.
const ORDER: &[Rule] = &[
    // What ends a launch explains every call that died with it.
    out_of_memory::RULE,
    start_failed::RULE,
    slow_start::RULE,
    panic::RULE,
    killed::RULE,
    exited::RULE,
    // What was wrong before any request was made.
    interception_rejected::RULE,
    contract::unreadable_state::RULE,
    contract::unknown_config::RULE,
    // Why a provider gave an error.
    errors::open_files::RULE,
    errors::clock_skew::RULE,
    errors::certificate::RULE,
    errors::proxy_refused::RULE,
    errors::unexpected_answer::RULE,
    errors::other_provider::RULE,
    errors::credentials::RULE,
    errors::created_earlier::RULE,
    errors::replacement_collides::RULE,
    errors::retried_change::RULE,
    errors::race::RULE,
    errors::connection::RULE,
    contract::absent_after_create::RULE,
    // Why a call is slow.
    api_throttled::RULE,
    many_requests::RULE,
    stuck::cannot_connect::RULE,
    stuck::api_retries::RULE,
    stuck::polling::RULE,
    stuck::no_answer::RULE,
    stuck::deadlock::RULE,
    stuck::child_process::RULE,
    stuck::sleeping::RULE,
    stuck::cpu_starved::RULE,
    one_at_a_time::RULE,
    slow_provisioner::RULE,
    long_call::RULE,
    // A run is often killed because it was stuck.
    deadline::RULE,
    run_killed::RULE,
    // What went wrong with a message.
    message_too_large::RULE,
    rpc_stream_reset::RULE,
    api_stream_reset::RULE,
    rpc_error::RULE,
    contract::invalid_plan::RULE,
    contract::inconsistent_result::RULE,
    contract::final_plan::RULE,
    size_threshold::RULE,
    provider_error::RULE,
    // What explains no failure of a call.
    created_twice::RULE,
    contract::recurring_change::RULE,
    cli_bound::RULE,
    cli_stuck::RULE,
    launch_storm::RULE,
    memory_pressure::RULE,
    slow_schema::RULE,
    contract::tolerated::RULE,
    fault_not_fired::RULE,
    command_failed::RULE,
];

/// One for each kind, in the order of their names.
pub fn rules() -> Vec<&'static Rule> {
    crate::model::stats::group_by(ORDER, |rule| rule.name).into_values().map(|rules| rules[0]).collect()
}

pub fn of(run: &crate::model::Run) -> Vec<Finding> {
    resolver::resolve(run, ORDER)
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
        for finding in super::of(run) {
            let is_likely = finding.confidence == Some(super::Confidence::Likely);
            assert_eq!(finding.summary.contains("likely"), is_likely, "{text}");
            assert_eq!(finding.advice.contains("To settle it, "), is_likely, "{text}");
        }
        for phrase in phrases {
            assert!(text.contains(phrase), "`{phrase}` is not in {text}");
        }
    }

    #[track_caller]
    pub fn assert_quiet(story: Story) {
        assert_found(&story.finish(), &[], &[]);
    }
}

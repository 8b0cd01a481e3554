//! What an expert would conclude from a run. Each rule is a pure function, in a file of its own.

mod account;
mod api_stream_reset;
mod api_throttled;
mod cli_bound;
mod cli_stuck;
mod command_failed;
mod contract;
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
pub use resolver::{of, rules};
use rule::Finder;
pub use rule::Rule;
pub use stuck::inside;
use unexplained::Unexplained;

#[cfg(test)]
mod look_alikes;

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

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

use contract::{
    absent_after_create, final_plan, inconsistent_result, invalid_plan, recurring_change, tolerated, unknown_config,
    unreadable_state,
};
use errors::{certificate, clock_skew, credentials, open_files, proxy_refused, unexpected_answer};
pub use finding::{Finding, Level, SizeLimit};
use injection::{Cause, Injections};
pub use stuck::inside;
use stuck::{api_retries, cannot_connect, child_process, cpu_starved, deadlock, no_answer, polling};
use unexplained::Unexplained;

use crate::model::Run;

/// All that there is to know about one kind of finding.
struct Rule {
    /// What reports call the kind. It is promised to stay.
    name: &'static str,
    /// That of its worst case. A milder case lowers it.
    severity: Level,
    /// Rules are asked from the lowest rank up, which is the order of causes: a later rule leaves alone the launches
    /// and calls that an earlier one has explained. Among findings of one severity, the lowest rank is shown first.
    rank: u32,
    find: fn(&Unexplained) -> Vec<Finding>,
    /// Whether the faults that were injected into its calls are what caused it.
    cause: fn(&Injections) -> Cause,
}

macro_rules! kinds {
    ($($kind:ident: $file:ident,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind {
            $($kind,)*
        }

        impl Kind {
            const ALL: &[Self] = &[$(Self::$kind),*];

            fn rule(self) -> &'static Rule {
                match self {
                    $(Self::$kind => &$file::RULE,)*
                }
            }
        }
    };
}

kinds! {
    AbsentAfterCreate: absent_after_create,
    ApiRetries: api_retries,
    ApiStreamReset: api_stream_reset,
    ApiThrottled: api_throttled,
    CannotConnect: cannot_connect,
    Certificate: certificate,
    ChildProcess: child_process,
    CliBound: cli_bound,
    CliStuck: cli_stuck,
    ClockSkew: clock_skew,
    CommandFailed: command_failed,
    CpuStarved: cpu_starved,
    Credentials: credentials,
    Deadlock: deadlock,
    Exited: exited,
    FaultNotFired: fault_not_fired,
    FinalPlan: final_plan,
    InconsistentResult: inconsistent_result,
    InterceptionRejected: interception_rejected,
    InvalidPlan: invalid_plan,
    Killed: killed,
    LaunchStorm: launch_storm,
    LongCall: long_call,
    ManyRequests: many_requests,
    MemoryPressure: memory_pressure,
    MessageTooLarge: message_too_large,
    NoAnswer: no_answer,
    OneAtATime: one_at_a_time,
    OpenFiles: open_files,
    OutOfMemory: out_of_memory,
    Panic: panic,
    Polling: polling,
    ProviderError: provider_error,
    ProxyRefused: proxy_refused,
    RecurringChange: recurring_change,
    RpcError: rpc_error,
    RpcStreamReset: rpc_stream_reset,
    RunKilled: run_killed,
    SizeThreshold: size_threshold,
    SlowProvisioner: slow_provisioner,
    SlowSchema: slow_schema,
    SlowStart: slow_start,
    StartFailed: start_failed,
    Tolerated: tolerated,
    UnexpectedAnswer: unexpected_answer,
    UnknownConfig: unknown_config,
    UnreadableState: unreadable_state,
}

impl Kind {
    pub fn name(self) -> &'static str {
        self.rule().name
    }
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(self.name())
    }
}

/// The provider's API requests could have said more of these.
const WANT_REQUESTS: [Kind; 4] = [Kind::ProviderError, Kind::LongCall, Kind::Polling, Kind::NoAnswer];

/// The worst come first, and among equals the root cause.
pub fn of(run: &Run) -> Vec<Finding> {
    let mut rules: Vec<_> = Kind::ALL.iter().map(|kind| kind.rule()).collect();
    rules.sort_by_key(|rule| rule.rank);
    let mut unexplained = Unexplained::all_of(run);
    let mut findings = Vec::new();
    for rule in rules {
        for mut finding in (rule.find)(&unexplained) {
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
            if let Some(marked) = injection::mark(run, finding) {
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

    use super::Kind;

    #[test]
    fn no_two_kinds_share_a_name_or_a_rank() {
        let names: HashSet<_> = Kind::ALL.iter().map(|kind| kind.name()).collect();
        let ranks: HashSet<_> = Kind::ALL.iter().map(|kind| kind.rule().rank).collect();
        assert_eq!((names.len(), ranks.len()), (Kind::ALL.len(), Kind::ALL.len()));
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
        super::of(run).iter().map(|finding| finding.kind.name()).collect()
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

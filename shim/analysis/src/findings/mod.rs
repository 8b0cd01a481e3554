//! What an expert would conclude from a run. Each rule is a pure function, in a file of its own.

mod api_stream_reset;
mod api_throttled;
mod evidence;
mod exited;
mod fault_not_fired;
mod inconsistent_result;
mod injection;
mod interception_rejected;
mod killed;
mod launch_storm;
mod long_call;
mod memory_pressure;
mod message_too_large;
pub mod notices;
mod out_of_memory;
mod panic;
mod provider_error;
mod rpc_error;
mod rpc_stream_reset;
mod run_killed;
mod size_threshold;
mod slow_schema;
mod slow_start;
pub mod stack;
mod start_failed;

use std::collections::HashSet;

use serde::Serialize;

use crate::model::{ApiRequest, Call, Launch, Run};

/// In the order in which they are asked, which is also the order of causes: a later rule leaves alone the launches
/// and calls that an earlier one has explained.
const RULES: &[fn(&Unexplained) -> Vec<Finding>] = &[
    out_of_memory::find,
    start_failed::find,
    slow_start::find,
    panic::find,
    killed::find,
    exited::find,
    long_call::find,
    run_killed::find,
    interception_rejected::find,
    message_too_large::find,
    rpc_stream_reset::find,
    api_stream_reset::find,
    api_throttled::find,
    rpc_error::find,
    inconsistent_result::find,
    provider_error::find,
    size_threshold::find,
    launch_storm::find,
    memory_pressure::find,
    slow_schema::find,
    fault_not_fired::find,
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    Error,
    Warning,
    #[default]
    Note,
}

impl Level {
    pub fn key(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }

    fn error_if(failed: bool) -> Self {
        if failed { Self::Error } else { Self::Warning }
    }
}

#[derive(Debug, Default)]
pub struct Finding {
    pub kind: &'static str,
    pub level: Level,
    pub summary: String,
    pub evidence: Vec<String>,
    pub advice: String,
    /// These three hold positions in the run's lists.
    pub launches: Vec<usize>,
    pub calls: Vec<usize>,
    pub requests: Vec<usize>,
    /// Whether a fault rule caused it.
    pub injected: bool,
    explains: Explains,
}

#[derive(Debug, Default, PartialEq)]
enum Explains {
    #[default]
    Nothing,
    Calls,
    /// The end of its launches, and so every call that failed with them.
    Launches,
}

impl Finding {
    fn new(kind: &'static str, level: Level, summary: String) -> Self {
        Self { kind, level, summary, ..Self::default() }
    }

    /// Takes any number of lines, so an `Option` adds one only if it is known.
    fn because(mut self, evidence: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(evidence);
        self
    }

    fn advising(self, advice: impl Into<String>) -> Self {
        Self { advice: advice.into(), ..self }
    }

    fn in_launches<'a>(mut self, launches: impl IntoIterator<Item = &'a Launch>) -> Self {
        self.launches.extend(launches.into_iter().map(|launch| launch.position));
        self
    }

    fn about(mut self, calls: &[&Call]) -> Self {
        self.calls.extend(calls.iter().map(|call| call.position));
        self.launches.extend(calls.iter().map(|call| call.launch));
        self
    }

    fn about_requests(mut self, requests: &[&ApiRequest]) -> Self {
        self.requests.extend(requests.iter().map(|request| request.position));
        self.launches.extend(requests.iter().map(|request| request.launch));
        self
    }

    fn explaining(self, calls: &[&Call]) -> Self {
        Self { explains: Explains::Calls, ..self.about(calls) }
    }

    /// The calls that died with the launch are folded under it.
    fn explaining_end(self, run: &Run, launch: &Launch) -> Self {
        Self { explains: Explains::Launches, ..self.in_launches([launch]).about(&evidence::cut_off_with(run, launch)) }
    }
}

/// The run, and what has been explained of it so far.
struct Unexplained<'a> {
    run: &'a Run,
    calls: HashSet<usize>,
    launches: HashSet<usize>,
}

impl<'a> Unexplained<'a> {
    fn launches(&self) -> impl Iterator<Item = &'a Launch> {
        self.run.launches.iter().filter(|launch| !self.launches.contains(&launch.position))
    }

    /// What fails once Terraform has told a provider to stop is the interrupt's doing.
    fn failures(&self) -> impl Iterator<Item = &'a Call> {
        self.run.calls.iter().filter(|call| {
            let launch = self.run.launch_of(call);
            let stopped = launch.interrupted_at.or(launch.shutdown_at).is_some_and(|at| at <= call.until);
            let matters = !call.is_go_plugins() || !call.faults.is_empty();
            let matters = matters && launch.start_failure.is_none();
            call.failed() && matters && !stopped && !self.calls.contains(&call.position)
        })
    }
}

/// The worst come first, and among equals the root cause.
pub fn of(run: &Run) -> Vec<Finding> {
    let (mut unexplained, mut findings) =
        (Unexplained { run, calls: HashSet::new(), launches: HashSet::new() }, Vec::new());
    for rule in RULES {
        for mut finding in rule(&unexplained) {
            finding.launches.sort_unstable();
            finding.launches.dedup();
            unexplained.calls.extend(finding.calls.iter().filter(|_| finding.explains != Explains::Nothing));
            unexplained.launches.extend(finding.launches.iter().filter(|_| finding.explains == Explains::Launches));
            let calls: Vec<_> = finding.calls.iter().map(|&call| &run.calls[call]).collect();
            finding.evidence.extend(evidence::candidates(run, &calls));
            findings.extend(injection::mark(run, finding));
        }
    }
    findings.sort_by_key(|finding| finding.level);
    findings
}

#[cfg(test)]
mod testing {
    pub use os::cgroup::Limits;
    pub use os::exit::Exit;

    pub use crate::model::testing::*;
    pub use facts::event::*;

    pub fn kinds(run: &crate::model::Run) -> Vec<&'static str> {
        super::of(run).iter().map(|finding| finding.kind).collect()
    }

    /// Asserts that the findings are of exactly these kinds, and that their text holds each of the phrases.
    #[track_caller]
    pub fn assert_found(run: &crate::model::Run, expected: &[&str], phrases: &[&str]) {
        let text = format!("{:#?}", super::of(run));
        assert_eq!(kinds(run), expected, "{text}");
        phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "`{phrase}` is not in {text}"));
    }

    #[track_caller]
    pub fn assert_quiet(story: Story) {
        assert_found(&story.finish(), &[], &[]);
    }
}

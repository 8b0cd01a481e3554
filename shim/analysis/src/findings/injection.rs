//! Says of a finding that a fault rule caused it, or was at least at work in it.

use std::collections::BTreeSet;

use journal::fault_rule::{self, Action};
use journal::ids::RuleIndex;

use super::Finding;
use crate::model::Run;

pub enum Cause {
    /// It would have happened with no fault too.
    Real,
    Injected,
    /// It is an accident of how the faults chose their calls, and is not reported.
    Coincidence,
}

/// The faults that were injected into what a finding is about.
pub struct Injections<'a> {
    pub run: &'a Run,
    pub finding: &'a Finding,
    pub rules: Vec<fault_rule::Rule>,
}

impl Injections<'_> {
    pub fn injected_if(&self, can_cause: impl Fn(Action) -> bool) -> Cause {
        if self.rules.iter().any(|rule| can_cause(rule.action)) { Cause::Injected } else { Cause::Real }
    }
}

/// For a kind of finding that no fault can cause.
pub fn never(_: &Injections) -> Cause {
    Cause::Real
}

pub fn by_kill(injections: &Injections) -> Cause {
    injections.injected_if(|action| matches!(action, Action::Kill(_)))
}

pub fn by_status(injections: &Injections) -> Cause {
    injections.injected_if(|action| matches!(action, Action::Status(_)))
}

pub fn by_cut(injections: &Injections) -> Cause {
    injections.injected_if(|action| matches!(action, Action::Reset(_) | Action::GoAway(_) | Action::Drop))
}

pub fn mark(run: &Run, mut finding: Finding, cause: fn(&Injections) -> Cause) -> Option<Finding> {
    if run.start.faults.is_empty() {
        return Some(finding);
    }
    let fired = fired_in(run, &finding);
    let injections = Injections { run, finding: &finding, rules: run.parsed_rules(&fired) };
    match cause(&injections) {
        Cause::Real => {}
        Cause::Coincidence => return None,
        Cause::Injected => {
            finding.injected = true;
            finding.summary.insert_str(0, "Injected: ");
            if !finding.advice.is_empty() {
                finding.advice.insert_str(0, " When it happens by itself: ");
            }
            finding.advice.insert_str(0, "run without the --fault rule.");
        }
    }
    for rule in run.rules(&fired) {
        finding.evidence.push(format!("The fault {rule} was injected here."));
    }
    Some(finding)
}

fn fired_in(run: &Run, finding: &Finding) -> Vec<RuleIndex> {
    let mut fired = BTreeSet::<RuleIndex>::new();
    for &call in &finding.calls {
        fired.extend(&run.calls[call].faults);
    }
    for &request in &finding.requests {
        fired.extend(&run.api_requests[request].faults);
    }
    // A finding that names its requests is not about the others of the same calls.
    if finding.requests.is_empty() {
        let calls: BTreeSet<_> = finding.calls.iter().collect();
        let under_calls = run.api().filter(|request| request.call.is_some_and(|call| calls.contains(&call)));
        fired.extend(under_calls.flat_map(|request| &request.faults));
    }
    if finding.is_about_start {
        fired.extend(finding.launches.iter().flat_map(|&launch| &run.launches[launch].faults));
    }
    fired.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_providers_error_is_injected_only_if_its_last_request_had_a_fault() {
        for (faulted, injected) in [(0, false), (1, true)] {
            let story = Story::launched().call(APPLY, 11..30, error("giving up"));
            let story =
                [12, 20].iter().fold(story, |story, &at| story.api(at..at + 1, ApiStart::default(), answered(503)));
            let mut run = story.shuts_down(40).finish();
            run.start.faults = vec!["status=503,on=api".into()];
            run.api_requests[faulted].faults = vec![RuleIndex(0)];
            let found = crate::findings::of(&run).remove(0);
            assert_eq!((found.kind, found.injected), ("provider-error", injected));
            assert_eq!(found.advice.starts_with("run without the --fault rule"), injected);
        }
    }

    #[test]
    fn a_rule_that_picks_by_count_makes_no_size_threshold() {
        let reset = aborted(Abort::Reset { code: 2, by: Party::Fault });
        let story = Story::launched().call(APPLY, 11..12, sized(10, ok())).call(APPLY, 13..14, sized(9000, reset));
        let mut run = story.shuts_down(40).finish();
        run.start.faults = vec!["reset=2,nth=2".into()];
        run.calls[1].faults = vec![RuleIndex(0)];
        assert_eq!(kinds(&run), ["rpc-stream-reset"]);
        run.start.faults = vec!["reset=2, over=1KiB".into()];
        assert_found(&run, &["rpc-stream-reset", "size-threshold"], &["Injected: Size likely decides"]);
    }
}

//! Says of a finding that a fault rule caused it, or was at least at work in it.

use std::collections::BTreeSet;

use super::Finding;
use crate::model::{ApiRequest, Launch, Run};

const CUTS: &[&str] = &["reset", "goaway", "drop"];
const FAILS: &[&str] = &["reset", "goaway", "drop", "status", "hang", "kill"];

/// Gives nothing for a finding that the rules show to be chance.
pub fn mark(run: &Run, mut finding: Finding) -> Option<Finding> {
    if run.start.faults.is_empty() {
        return Some(finding);
    }
    let struck = struck(run, &finding);
    let any_of = |actions| struck.iter().any(|rule| acts(rule, actions));
    finding.injected = match finding.kind {
        "long-call" => any_of(&["delay", "throttle", "hang"]),
        "slow-start" => any_of(&["start-delay"]),
        "panic" | "killed" | "exited" => any_of(&["kill"]),
        "rpc-stream-reset" | "api-stream-reset" => any_of(CUTS),
        "rpc-error" | "api-throttled" | "message-too-large" => any_of(&["status"]),
        "provider-error" => all_end_on_struck_requests(run, &finding.calls),
        "size-threshold" if struck.iter().any(|rule| acts(rule, FAILS) && !picks_by_size(rule)) => return None,
        "size-threshold" => any_of(FAILS),
        _ => false,
    };
    finding.evidence.extend(struck.iter().map(|rule| format!("The fault {rule} was injected here.")));
    if finding.injected {
        finding.summary.insert_str(0, "Injected: ");
        finding.advice.insert_str(0, "run without the --fault rule. When it happens by itself: ");
    }
    Some(finding)
}

pub fn has_killed(run: &Run, launch: &Launch) -> bool {
    let of_calls = run.calls_of(launch).map(|call| &call.faults);
    let of_requests = run.api().filter(|request| request.launch == launch.position).map(|request| &request.faults);
    of_calls.chain(of_requests).flat_map(|faults| run.rules(faults)).any(|rule| acts(rule, &["kill"]))
}

fn struck<'a>(run: &'a Run, finding: &Finding) -> Vec<&'a str> {
    // A finding that names its requests is not about the others of the same calls.
    let calls: BTreeSet<_> = finding.calls.iter().filter(|_| finding.requests.is_empty()).collect();
    let of_calls = finding.calls.iter().map(|&call| &run.calls[call].faults);
    let of_requests = finding.requests.iter().map(|&request| &run.api_requests[request].faults);
    let under_calls = run
        .api()
        .filter(|request| request.call.is_some_and(|call| calls.contains(&call)))
        .map(|request| &request.faults);
    let of_starts =
        finding.launches.iter().filter(|_| finding.kind == "slow-start").map(|&launch| &run.launches[launch].faults);
    let struck: BTreeSet<_> =
        of_calls.chain(of_requests).chain(under_calls).chain(of_starts).flatten().copied().collect();
    run.rules(&Vec::from_iter(struck))
}

/// Where a call's last API request is not known, each that could be it must have been made to fail.
fn all_end_on_struck_requests(run: &Run, calls: &[usize]) -> bool {
    let mut requests: Vec<_> = run.api().collect();
    requests.sort_by_key(|request| (request.launch, request.from));
    let was_failed = |request: &&&ApiRequest| run.rules(&request.faults).iter().any(|rule| acts(rule, FAILS));
    calls.iter().map(|&call| &run.calls[call]).all(|call| {
        let first = requests.partition_point(|request| (request.launch, request.from) < (call.launch, call.from));
        let during =
            requests[first..].iter().take_while(|request| request.launch == call.launch && request.from <= call.until);
        let fitting: Vec<_> = during.filter(|request| request.call.is_none_or(|own| own == call.position)).collect();
        let last = &fitting[fitting.iter().rposition(|request| request.call.is_some()).unwrap_or(0)..];
        !last.is_empty() && last.iter().all(was_failed)
    })
}

fn acts(rule: &str, actions: &[&str]) -> bool {
    actions.iter().any(|action| rule.to_lowercase().starts_with(action))
}

fn picks_by_size(rule: &str) -> bool {
    rule.to_lowercase().split(',').any(|part| part.trim().starts_with("over"))
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    #[test]
    fn a_providers_error_is_injected_only_if_its_last_request_was_struck() {
        for (struck, injected) in [(0, false), (1, true)] {
            let story = Story::launched().call(APPLY, 11..30, error("giving up"));
            let story =
                [12, 20].iter().fold(story, |story, &at| story.api(at..at + 1, ApiStart::default(), answered(503)));
            let mut run = story.shuts_down(40).finish();
            (run.start.faults, run.api_requests[struck].faults) = (vec!["status=503,on=api".into()], vec![0]);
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
        (run.start.faults, run.calls[1].faults) = (vec!["reset=2,nth=2".into()], vec![0]);
        assert_eq!(kinds(&run), ["rpc-stream-reset"]);
        run.start.faults = vec!["reset=2, over=1KiB".into()];
        assert_found(&run, &["rpc-stream-reset", "size-threshold"], &["Injected: Size likely decides"]);
    }
}

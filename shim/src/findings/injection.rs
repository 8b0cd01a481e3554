//! Says of a finding that a fault rule caused it, or was at least at work in it.

use std::collections::BTreeSet;

use super::Finding;
use crate::model::Run;

pub fn mark(run: &Run, mut finding: Finding) -> Finding {
    let causes: &[&str] = match finding.kind {
        _ if run.start.faults.is_empty() => return finding,
        "long-call" => &["delay", "throttle", "hang"],
        "slow-start" => &["start-delay"],
        "panic" | "killed" | "exited" => &["kill"],
        "rpc-stream-reset" | "api-stream-reset" => &["reset", "goaway", "drop"],
        "rpc-error" | "api-throttled" | "message-too-large" => &["status"],
        _ => &[],
    };
    let calls: BTreeSet<_> = finding.calls.iter().collect();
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
    for rule in run.rules(&Vec::from_iter(struck)) {
        finding.injected |= causes.iter().any(|action| rule.to_lowercase().starts_with(action));
        finding.evidence.push(format!("The fault {rule} was injected here."));
    }
    if finding.injected {
        finding.summary.insert_str(0, "Injected: ");
    }
    finding
}

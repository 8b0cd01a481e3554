//! The failures and the successes of one kind of request separate cleanly by size.

use facts::event::Change;
use facts::units::size;

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call, Outcome};

const ADVICE: &str =
    "keep the request below the failing size, or halve the gap between the two sizes to find the limit.";
/// No limit worth the name is lower, and small requests differ in size for any reason.
const SMALLEST_LIMIT: u64 = 1024;

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let measured = run
        .api()
        .filter(|request| request.end.is_some() && request.start.tunnelled.is_none() && !request.is_throttled());
    let by_endpoint = group_by(measured, |request| (&request.start.host, request.name())).into_values();
    let mut findings: Vec<_> = by_endpoint.filter_map(|requests| among_requests(unexplained, &requests)).collect();
    let covered: std::collections::HashSet<_> = findings.iter().flat_map(|finding| finding.launches.clone()).collect();
    // A delete sends no body to the API, however large its state.
    let calls = run.calls.iter().filter(|call| {
        call.subject.type_name.is_some()
            && call.subject.change != Some(Change::Delete)
            && !covered.contains(&call.launch)
    });
    let by_kind = group_by(calls, |call| (&call.rpc, &call.subject.type_name)).into_values();
    findings.extend(by_kind.filter_map(|calls| among_calls(unexplained, &calls)));
    findings
}

fn among_requests(unexplained: &Unexplained, requests: &[&ApiRequest]) -> Option<Finding> {
    let (failed, passed): (Vec<&ApiRequest>, Vec<&ApiRequest>) =
        requests.iter().partition(|request| request.failure().is_some());
    let sizes =
        |requests: &[&ApiRequest]| requests.iter().filter_map(|request| request.request_bytes()).collect::<Vec<_>>();
    let is_telling = failed.iter().all(|request| request.was_cut_off() || request.status() == Some(413));
    let finding = compare(&format!("{} requests", requests[0].name()), &sizes(&failed), &sizes(&passed), is_telling)?;
    let calls: std::collections::BTreeSet<_> = failed.iter().filter_map(|request| request.call).collect();
    let calls: Vec<_> = calls.into_iter().map(|call| &unexplained.run.calls[call]).collect();
    Some(finding.because(evidence::largest_attribute(&calls)).about_requests(&failed).about(&calls))
}

fn among_calls(unexplained: &Unexplained, calls: &[&Call]) -> Option<Finding> {
    let has_own_failure = |call: &&Call| {
        matches!(call.outcome, Outcome::Diagnostics | Outcome::Status | Outcome::Reset)
            && unexplained.run.launch_of(call).interrupted_at.is_none()
    };
    let failed: Vec<_> = calls.iter().copied().filter(has_own_failure).collect();
    let passed: Vec<_> = calls.iter().copied().filter(|call| call.outcome == Outcome::Ok).collect();
    let sizes = |calls: &[&Call]| calls.iter().filter_map(|call| Some(call.request()?.bytes)).collect::<Vec<_>>();
    let is_telling = failed
        .iter()
        .all(|call| call.outcome != Outcome::Diagnostics || evidence::error_text(call).contains("stream error"));
    let kind = format!("{} calls for {}", calls[0].rpc, calls[0].subject.type_name.as_deref()?);
    let finding = compare(&kind, &sizes(&failed), &sizes(&passed), is_telling)?;
    let note = "These are the sizes of Terraform's requests, which hold each value up to three times.".to_owned();
    Some(
        finding
            .because([note, format!("Failed: {}.", evidence::list(&failed))])
            .because(evidence::largest_attribute(&failed))
            .about(&failed),
    )
}

/// A failure in transport is `telling`. Any other error must come with a wide gap, or it may be chance.
fn compare(kind: &str, failed: &[u64], passed: &[u64], is_telling: bool) -> Option<Finding> {
    let (&smallest_failure, &largest_success) = (failed.iter().min()?, passed.iter().max()?);
    let needed = if is_telling { largest_success } else { largest_success.saturating_mul(2).max(4 * SMALLEST_LIMIT) };
    let every = |sizes: &[u64]| match sizes.len() {
        1 => "the one".to_owned(),
        2 => "both".to_owned(),
        all => format!("all {all}"),
    };
    let (from, up_to) = (size(smallest_failure), size(largest_success));
    let summary = format!(
        "Size likely decides which {kind} fail: {} from {from} failed, and {} up to {up_to} succeeded.",
        every(failed),
        every(passed)
    );
    let finding = Finding::new("size-threshold", Level::Warning, summary)
        .because([format!("The limit lies between {largest_success} and {smallest_failure} bytes.")])
        .advising(ADVICE);
    (smallest_failure > needed.max(SMALLEST_LIMIT)).then_some(finding)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn applying(calls: impl IntoIterator<Item = (u64, CallEnd)>) -> crate::model::Run {
        calls
            .into_iter()
            .fold(Story::launched(), |story, (bytes, end)| story.call(APPLY, 11..20, sized(bytes, end)))
            .shuts_down(30)
            .finish()
    }

    #[test]
    fn a_clean_split_gives_both_sizes() {
        let reset = || error("stream error: stream ID 5; INTERNAL_ERROR");
        let run = applying([(18_432, reset()), (20_000, reset()), (7680, ok()), (10, ok()), (20, ok())]);
        assert_found(
            &run,
            &["api-stream-reset", "size-threshold"],
            &["both from 18.0 KiB failed, and all 3 up to 7.5 KiB succeeded"],
        );
    }

    #[test]
    fn overlap_chance_and_no_success_are_not_a_threshold() {
        for calls in [
            vec![(9000, error("no")), (20_000, error("no")), (10_000, ok())],
            vec![(9000, error("no")), (8000, ok())],
            vec![(900, error("no")), (10, ok())],
            vec![(90_000, error("no"))],
        ] {
            assert_eq!(kinds(&applying(calls)), ["provider-error"]);
        }
    }
}

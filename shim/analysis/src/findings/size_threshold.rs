//! A request is too large. The finding has the attribute, the largest size that passed, the smallest that failed, and
//! each resource that failed.
//! You see: A reset, `larger than max`, `413`, `too large`.

use std::collections::HashSet;

use journal::Outcome;
use protocol::Change;
use text::units::size;

use super::injection::{Cause, Injections};
use super::signals::{Failure, Phrase};
use super::sizes::{self, SMALLEST_LIMIT, Sizes};
use super::{Finding, Level, Rule, SizeLimit, Unexplained, evidence};
use crate::findings::Finder;
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call, Run};

pub(super) const RULE: Rule = Rule { name: "size-threshold", severity: Level::Error, find: Finder::InRun(find), cause };

const ADVICE: &str = "keep the request below the failing size.";
const BY_SHRINKING: &str = "run with --record, and then `tfshim shrink`, which finds the exact limit.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let too_large = unexplained.provider_errors().filter(|call| is_said_to_be_too_large(run, call));
    let by_kind = group_by(too_large, |&call| (call.rpc_name(), call.type_name()));
    let mut findings: Vec<_> = by_kind.values().filter_map(|calls| refused_for_size(run, calls)).collect();

    let covered: HashSet<_> = findings.iter().flat_map(|finding| finding.launches.clone()).collect();
    let ended = run.api().filter(|request| request.end.is_some() && !covered.contains(&request.launch));
    let measured = ended.filter(|request| request.start.tunnelled.is_none() && !request.is_throttled());
    let by_endpoint = group_by(measured, |request| (&request.start.host, request.name()));
    findings.extend(by_endpoint.values().filter_map(|requests| among_requests(run, requests)));

    let covered: HashSet<_> = findings.iter().flat_map(|finding| finding.launches.clone()).collect();
    // A delete sends no body to the API, however large its state.
    let with_body = run.calls.iter().filter(|call| call.subject.change != Some(Change::Delete));
    let calls = with_body.filter(|call| !covered.contains(&call.launch));
    let by_kind = group_by(calls, |&call| (call.rpc_name(), call.type_name()));
    findings.extend(by_kind.values().filter_map(|calls| among_calls(run, calls)));
    findings
}

fn is_said_to_be_too_large(run: &Run, call: &Call) -> bool {
    let failure = Failure::of(run, call);
    // The words may be about a name that is too long, beside which any argument looks large.
    let has_a_large_argument = call.checked().large.first().is_some_and(|&(_, bytes)| bytes >= SMALLEST_LIMIT);
    failure.status() == Some(413) || (failure.words.has(Phrase::Size) && has_a_large_argument)
}

fn refused_for_size(run: &Run, calls: &[&Call]) -> Option<Finding> {
    let sizes = Sizes::of(run, calls).filter(Sizes::is_a_clean_split)?;
    let request = run.requests_of(calls[0]).last().filter(|request| request.is_error());
    let is_measured = request.is_some_and(|request| request.status() == Some(413));
    let likely = if is_measured { "" } else { ", likely" };
    let summary = format!("{} failed{likely} because {} is too large.", evidence::calls(calls), sizes.attribute);
    let finding = Finding::new(summary)
        .only_a_note_if(calls.iter().all(|call| run.was_tolerated(call)))
        .because_of_all(sizes::evidence(run, calls))
        .because(request.map(|request| format!("The API answered {} with {}.", request.name(), request.result())))
        .because(evidence::said(calls[0]))
        .advising(format!("make {} smaller: compress it, or have it fetch the rest from elsewhere.", sizes.attribute))
        .likely_if((!is_measured).then_some(BY_SHRINKING));
    let is_alike = |call: &&Call| call.rpc == calls[0].rpc && call.type_name() == calls[0].type_name();
    let has_passed = |call: &&Call| call.outcome == Outcome::Ok && call.subject.change != Some(Change::Delete);
    let passed: Vec<_> = run.calls.iter().filter(is_alike).filter(has_passed).collect();
    Some(finding.with_limit(limit_among(&passed, calls)).explaining(calls))
}

fn limit_among(passed: &[&Call], failed: &[&Call]) -> Option<SizeLimit> {
    let sizes = |calls: &[&Call]| calls.iter().filter_map(|call| Some(call.request()?.bytes)).collect::<Vec<_>>();
    Some(SizeLimit::between(&sizes(passed), &sizes(failed))?.among_calls([passed, failed].concat()))
}

fn among_requests(run: &Run, requests: &[&ApiRequest]) -> Option<Finding> {
    let (failed, passed): (Vec<&ApiRequest>, Vec<&ApiRequest>) =
        requests.iter().partition(|request| request.failure().is_some());
    let sizes =
        |requests: &[&ApiRequest]| requests.iter().filter_map(|request| request.request_bytes()).collect::<Vec<_>>();
    let in_transport = failed.iter().all(|request| request.was_cut_off() || request.status() == Some(413));
    let limit = SizeLimit::between(&sizes(&passed), &sizes(&failed))?.among_requests(requests);
    let kind = format!("{} requests", requests[0].name());
    let finding = compare(&kind, limit, [sizes(&failed).len(), sizes(&passed).len()], in_transport)?;
    let calls = evidence::calls_of_requests(run, &failed);
    Some(finding.because_of_all(sizes::evidence(run, &calls)).about_requests(&failed).about(&calls))
}

fn among_calls(run: &Run, calls: &[&Call]) -> Option<Finding> {
    let kind = format!("{} calls for {}", calls[0].rpc_name(), calls[0].type_name()?);
    let failed: Vec<_> = calls.iter().copied().filter(|call| failed_by_itself(run, call)).collect();
    let passed: Vec<_> = calls.iter().copied().filter(|call| call.outcome == Outcome::Ok).collect();
    let in_transport = failed.iter().all(|call| failed_in_transport(run, call));
    let finding = compare(&kind, limit_among(&passed, &failed)?, [failed.len(), passed.len()], in_transport)?
        .because("These are the sizes of Terraform's requests, which hold each value up to three times.".to_owned())
        .because_of_all(sizes::evidence(run, &failed));
    Some(finding.about(&failed))
}

fn failed_by_itself(run: &Run, call: &Call) -> bool {
    matches!(call.outcome, Outcome::Diagnostics | Outcome::Status | Outcome::Reset)
        && run.launch_of(call).interrupted_at.is_none()
}

fn failed_in_transport(run: &Run, call: &Call) -> bool {
    call.outcome != Outcome::Diagnostics || Failure::of(run, call).words.has(Phrase::Cut)
}

/// An error that is not a failure in transport must come with a wide gap, or it may be chance.
fn compare(kind: &str, limit: SizeLimit, [failed, passed]: [usize; 2], in_transport: bool) -> Option<Finding> {
    let SizeLimit { fails: smallest_failure, passes: largest_success, .. } = limit;
    let is_a_clean_split = smallest_failure > largest_success.max(SMALLEST_LIMIT);
    if !(in_transport && is_a_clean_split || sizes::is_a_wide_gap(largest_success, smallest_failure)) {
        return None;
    }
    let summary = format!(
        "Size likely decides which {kind} fail: {} from {} failed, and {} up to {} succeeded.",
        all_of(failed),
        size(smallest_failure),
        all_of(passed),
        size(largest_success)
    );
    let gap = format!("The limit lies between {largest_success} and {smallest_failure} bytes.");
    Some(
        Finding::new(summary)
            .only_a_warning()
            .because(gap)
            .advising(ADVICE)
            .likely_if(Some(BY_SHRINKING))
            .with_limit(Some(limit)),
    )
}

fn all_of(count: usize) -> String {
    match count {
        1 => "the one".to_owned(),
        2 => "both".to_owned(),
        _ => format!("all {count}"),
    }
}

/// A fault that chooses its calls by anything but size makes no threshold.
fn cause(injections: &Injections) -> Cause {
    if injections.rules.iter().any(|rule| !rule.action.only_slows() && rule.over.is_none()) {
        return Cause::Coincidence;
    }
    injections.injected_if(|action| !action.only_slows())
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

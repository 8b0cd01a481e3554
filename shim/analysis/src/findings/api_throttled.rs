//! The API refuses requests because they come too fast. What shows it is status 429, or a cloud's code or words for it.
//! You see: `Still creating...`.

use std::collections::{BTreeSet, HashMap};

use os::clock::{Micros, SECOND};
use protocol::api_answer;
use text::units::{count, duration};

use super::diagnosis::by_the_proxy;
use super::finding::Slowness;
use super::signals::Prose;
use super::{Finding, Level, Rule, Unexplained, evidence, injection, stuck};
use crate::findings::Finder;
use crate::model::stats::{Interval, Union, covered, group_by, overlap};
use crate::model::{ApiRequest, Call, CallIndex, Run};

pub(super) const RULE: Rule =
    Rule { name: "api-throttled", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_status };

const ADVICE: &str = "lower -parallelism, spread out other users of the same account, or ask for a higher rate limit.";
/// Retries that all succeeded are only a note, unless there were so many and they took so long.
const MANY: usize = 5;
const NOTICEABLE: Micros = 10 * SECOND;

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut covered_calls = BTreeSet::<CallIndex>::new();
    for (host, requests) in group_by(unexplained.run.api(), |request| &request.start.host) {
        if let Some(finding) = explain_seen(unexplained, host, requests) {
            covered_calls.extend(&finding.calls);
            findings.push(finding);
        }
    }
    let others = unexplained.failures().filter(|call| !covered_calls.contains(&call.index));
    let others: Vec<_> = others.filter(|call| call.requests.is_empty() && speaks_of_throttling(call)).collect();
    if !others.is_empty() {
        findings.push(explain_inferred(unexplained.run, &others));
    }
    findings
}

fn speaks_of_throttling(call: &Call) -> bool {
    Prose::of(call).names_throttling()
}

fn explain_inferred(run: &Run, calls: &[&Call]) -> Finding {
    Finding::new(format!("The API likely throttled {}.", evidence::calls(calls)))
        .because(format!("The provider said: {}", evidence::complaint(calls[0])))
        .advising(ADVICE)
        .likely_if(Some(by_the_proxy(run)))
        .explaining(calls)
}

fn explain_seen(unexplained: &Unexplained, host: &str, mut requests: Vec<&ApiRequest>) -> Option<Finding> {
    let run = unexplained.run;
    requests.sort_by_key(|request| request.from);
    let throttled: Vec<_> = requests.iter().copied().filter(|request| is_really_throttled(run, request)).collect();
    let first = throttled.first()?;
    // A limit on a rate lets some requests through. A server that gives 429 to all may mean something else by it.
    let is_said = throttled.iter().any(|request| request.end.as_ref().is_some_and(|end| end.names_throttling));
    let has_any_passed = requests.iter().any(|request| request.status().is_some() && !request.is_throttled());
    let is_worded = || unexplained.failures().any(|call| first.may_belong_to(call) && speaks_of_throttling(call));
    if !is_said && !has_any_passed && !was_taken_up(run, &throttled) && !is_worded() {
        return None;
    }
    let waits = waits(run, &requests);
    let waited = covered(waits.iter().map(|&(_, wait)| wait));
    let held_up = held_up(run, &waits);
    let failed = given_up(unexplained, &requests, &throttled);
    let was_given_up = |call: &&Call| !stuck::succeeded(run, call) && !run.launch_of(call).life.live;
    let is_minor =
        held_up.iter().all(|call| stuck::succeeded(run, call)) && (throttled.len() < MANY || waited < NOTICEABLE);

    let mut summary = format!("{host} throttled {}", count(throttled.len(), "request"));
    if waited > 0 {
        summary += &format!(", and the retries took {}", duration(waited));
    }
    let in_all = count(requests.len(), "request");
    let finding = Finding::new(summary + ".")
        .only_a_warning_if(failed.is_empty() && !held_up.iter().any(was_given_up))
        .only_a_note_if(failed.is_empty() && is_minor)
        .because(format!("The first was {}, with {}. That host got {in_all} in all.", first.name(), first.result()))
        .because_if(!held_up.is_empty(), format!("Held up: {}.", evidence::list(&held_up)))
        .advising(ADVICE)
        .about_requests(&throttled)
        .with_slowness(Slowness::Explained);
    let Some(first_failed) = failed.first() else { return Some(finding.about(&held_up)) };
    let gave_up =
        format!("The provider gave up on {}: {}", evidence::calls(&failed), evidence::complaint(first_failed));
    Some(finding.because(gave_up).explaining(&failed))
}

/// The words in an answer may be the user's own, echoed. Where the call's error quotes it, that can be told.
fn is_really_throttled(run: &Run, request: &ApiRequest) -> bool {
    let is_reported =
        || request.status() == Some(429) || request.error_code().is_some_and(api_answer::names_throttling);
    let ended_by_it = || {
        let calls = run.calls_of(&run.launches[request.launch]).filter(|call| request.may_belong_to(call));
        calls.filter(|call| {
            call.errors().next().is_some() && call.until - request.until < SECOND && !run.was_interrupted(call)
        })
    };
    request.is_throttled()
        && (is_reported() || ended_by_it().next().is_none() || ended_by_it().any(speaks_of_throttling))
}

/// Some logs show only the attempts that failed.
fn was_taken_up(run: &Run, throttled: &[&ApiRequest]) -> bool {
    let has_passed = |request: &ApiRequest| {
        run.calls_of(&run.launches[request.launch])
            .any(|call| request.may_belong_to(call) && call.rpc.reaches_outside() && stuck::succeeded(run, call))
    };
    throttled.first().is_some_and(|request| has_passed(request))
}

/// The calls of which the waits took a third or more. A wait whose call is not known counts for each that has no other.
fn held_up<'a>(run: &'a Run, waits: &[(&ApiRequest, Interval)]) -> Vec<&'a Call> {
    let mut calls = Vec::new();
    for ((launch, call), waits) in group_by(waits, |(request, _)| (request.launch, request.call)) {
        let waited = Union::where_at_least(1, waits.iter().map(|(_, wait)| *wait));
        let is_held_up = |call: &&Call| {
            let own = waited.near(call.interval()).filter_map(|wait| overlap(wait, call.interval()));
            covered(own) >= (call.duration() / 3).max(1)
        };
        let has_no_label =
            |other: &&Call| other.duration() >= SECOND && run.requests_of(other).all(|own| own.start.serving.is_none());
        let candidates = match call {
            Some(call) => vec![&run.calls[call]],
            None => run.provider_calls_of(&run.launches[launch]).filter(has_no_label).collect(),
        };
        calls.extend(candidates.into_iter().filter(is_held_up));
    }
    calls.sort_by_key(|call| call.index);
    calls.dedup_by_key(|call| call.index);
    calls
}

/// The failed calls whose last request was throttled. Where that is not known, their error must say so.
fn given_up<'a>(unexplained: &Unexplained<'a>, requests: &[&ApiRequest], throttled: &[&ApiRequest]) -> Vec<&'a Call> {
    let last_of_call: HashMap<_, _> = requests.iter().filter_map(|request| Some((request.call?, *request))).collect();
    let launches: BTreeSet<_> = throttled.iter().map(|request| request.launch).collect();
    let gave_up = |call: &&Call| match last_of_call.get(&call.index) {
        Some(last) => last.is_throttled(),
        None => launches.contains(&call.launch) && speaks_of_throttling(call),
    };
    unexplained.failures().filter(gave_up).collect()
}

/// From each throttled request to the next like it. After the last, a call that did not succeed was still waiting.
fn waits<'a>(run: &Run, requests: &[&'a ApiRequest]) -> Vec<(&'a ApiRequest, Interval)> {
    let mut waits = Vec::new();
    let alike = group_by(requests, |request| (request.launch, request.call, request.name(), &request.start.path));
    for series in alike.into_values() {
        for (position, request) in series.iter().enumerate().filter(|(_, request)| request.is_throttled()) {
            let call = request.call.map(|call| &run.calls[call]);
            let limit = call.map_or(run.launches[request.launch].life.until, |call| call.until);
            let until = match (request.announced_pause(), series.get(position + 1)) {
                (Some(pause), _) => request.until + pause,
                (None, Some(next)) => next.from,
                (None, None) if call.is_some_and(|call| !stuck::succeeded(run, call)) => limit,
                (None, None) => request.until,
            };
            waits.push((**request, (request.from, until.min(limit))));
        }
    }
    waits
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    fn answering(statuses: &[u16], end: CallEnd) -> Story {
        let story = Story::launched().call(APPLY, 10..9000, end);
        let requests = statuses.iter().zip((1..).map(|number| number * 1000));
        requests
            .fold(story, |story, (&status, at)| story.api(at..at + 5, ApiStart::default(), answered(status)))
            .shuts_down(9010)
    }

    #[test]
    fn retries_are_counted_with_their_time() {
        assert_found(
            &answering(&[429, 429, 200], ok()).finish(),
            &["api-throttled"],
            &["throttled 2 requests, and the retries took 2.0 s", "Note"],
        );
        assert_found(
            &answering(&[429, 429], error("giving up: Too Many Requests")).finish(),
            &["api-throttled"],
            &["gave up", "Error"],
        );
        assert_found(
            &answering(&[], error("ThrottlingException: no")).finish(),
            &["api-throttled"],
            &["likely throttled"],
        );
    }

    #[test]
    fn other_statuses_and_attributes_named_for_rates_are_not_throttling() {
        assert_quiet(answering(&[404, 500, 200], ok()));
        assert_eq!(
            kinds(&answering(&[], error("throttling_rate_limit must be under 429")).finish()),
            ["provider-error"]
        );
    }
}

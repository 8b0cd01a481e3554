//! Puts API requests under their calls where that is certain, and merges the two sources of them.

use std::collections::{HashMap, HashSet};

use journal::Outcome;
use journal::ids::ApiSource;
use os::clock::{MILLISECOND, Micros, Timestamp};

use super::launch::Served;
use super::matching::{enclosing, one_to_one, only};
use super::stats::{Interval, group_by};
use super::{ApiRequest, Call, CallIndex, RequestIndex, Run, assignment};

/// A line in plain text is timed as it is read, which can be after the end of its call.
const LOG_LAG: Micros = 30 * MILLISECOND;
const MOST_SHARED: usize = 20;

/// For each failed call, the last request of each group that may be its own.
type Possible = HashMap<CallIndex, Vec<RequestIndex>>;

pub fn attribute(run: &mut Run) {
    let mut possible = Possible::new();
    for (launch, mut requests) in group_by(&mut run.api_requests, |request| request.launch) {
        merge_sources(&mut requests);
        requests.retain(|request| !request.duplicate);

        let launch = &run.launches[launch];
        let calls = launch.calls.iter().map(|&call| &run.calls[call]);
        let calls: Vec<_> = calls.filter(|call| !call.rpc.is_go_plugins()).collect();
        let (labelled, unlabelled) = requests.into_iter().partition(|request| request.start.serving.is_some());
        attribute_by_log(&calls, &launch.served, labelled, &mut possible);
        attribute_by_time(&calls, unlabelled);
    }
    for call in &mut run.calls {
        call.requests.clear();
    }
    for request in run.api_requests.iter().filter(|request| !request.duplicate) {
        if let Some(call) = request.call {
            run.calls[call].requests.push(request.index);
        }
    }
    share_among_failures(run, possible);
}

fn share_among_failures(run: &mut Run, mut possible: Possible) {
    let is_unclaimed = |request: &&ApiRequest| !request.duplicate && request.call.is_none();
    let mut unclaimed: Vec<_> = run.api_requests.iter().filter(is_unclaimed).collect();
    unclaimed.retain(|request| request.start.serving.is_none());
    unclaimed.sort_by_key(|request| (request.launch, request.from));
    let failed = run.calls.iter_mut().filter(|call| call.failed() && call.rpc.reaches_outside());
    for call in failed.filter(|call| call.requests.is_empty()) {
        let first = unclaimed.partition_point(|request| (request.launch, request.from) < (call.launch, call.from));
        let end = unclaimed.partition_point(|request| (request.launch, request.from) <= (call.launch, call.until));
        let last_few = unclaimed.get(first.max(end.saturating_sub(MOST_SHARED))..end).unwrap_or_default();
        call.shared_requests = possible.remove(&call.index).unwrap_or_default();
        call.shared_requests.extend(last_few.iter().map(|request| request.index));
        call.shared_requests.sort_by_key(|&request| run.api_requests[request].from);
    }
}

/// The proxy knows more of a request than the log does, apart from its operation and its call.
fn merge_sources(requests: &mut [&mut ApiRequest]) {
    let (mut logged, mut proxied): (Vec<_>, Vec<_>) =
        requests.iter_mut().partition(|request| request.start.source == ApiSource::Log);
    proxied.retain(|request| request.start.tunnelled.is_none());
    let hosts: HashSet<_> = proxied.iter().map(|request| &request.start.host).collect();
    logged.retain(|request| hosts.contains(&request.start.host));
    for request in &mut logged {
        request.duplicate = true;
    }

    let outer: Vec<_> = logged.iter().map(|request| (request.from, request.until + MILLISECOND)).collect();
    let inner: Vec<_> = proxied.iter().map(|request| request.interval()).collect();
    let matches = one_to_one(enclosing(&outer, &inner, |line, seen| look_alike(logged[line], proxied[seen])));
    for (seen, line) in proxied.into_iter().zip(matches) {
        if let (Some(end), Some(line)) = (&mut seen.end, line) {
            end.states = logged[line].states().to_vec();
        }
        let line = line.map(|line| logged[line].start.clone()).unwrap_or_default();
        seen.start.operation = line.operation;
        seen.start.attempt = line.attempt;
        seen.start.serving = line.serving;
    }
}

fn look_alike(logged: &ApiRequest, proxied: &ApiRequest) -> bool {
    logged.start.host == proxied.start.host
        && logged.status() == proxied.status()
        && logged.request_bytes().is_none_or(|bytes| Some(bytes) == proxied.request_bytes())
}

/// The log says which requests share a call, and what kind of call. Each call has one such group.
fn attribute_by_log(
    calls: &[&Call],
    served: &HashMap<String, Served>,
    requests: Vec<&mut ApiRequest>,
    possible: &mut Possible,
) {
    let groups = group_by(requests, |request| request.start.serving.as_ref().map(|serving| serving.group.clone()));
    let groups: Vec<_> = groups.into_values().collect();
    let served = |group: &Vec<&mut ApiRequest>| served.get(&group[0].start.serving.as_ref()?.group).copied();
    let served: Vec<_> = groups.iter().map(served).collect();
    let extents: Vec<_> = groups.iter().zip(&served).map(|(group, &served)| extent(group, served)).collect();
    let fits = |call: usize, group: usize| {
        could_serve(groups[group][0], calls[call]) && ended_alike(served[group], calls[call])
    };
    let mut candidates = enclosing(&open_times(calls), &extents, fits);
    let positions: HashMap<_, _> =
        calls.iter().enumerate().map(|(position, call)| (call.id.number, position)).collect();
    for (position, group) in groups.iter().enumerate() {
        let paired = group.iter().find_map(|request| request.start.serving.as_ref()?.call);
        if let Some(&call) = paired.and_then(|number| positions.get(&number))
            && fits(call, position)
        {
            candidates[position] = vec![call];
        }
    }
    for (group, candidates) in groups.into_iter().zip(narrowed(candidates)) {
        let call = only(&candidates).map(|call| calls[call].index);
        for failed in candidates.iter().map(|&call| calls[call]).filter(|call| call.failed()) {
            possible.entry(failed.index).or_default().extend(group.last().map(|request| request.index));
        }
        for request in group {
            request.call = call;
        }
    }
}

/// A group can fit no call, as one does that goes on in the background. If the rest cannot all be placed, only what
/// follows from single candidates is used.
fn narrowed(candidates: Vec<Vec<usize>>) -> Vec<Vec<usize>> {
    let mut fitting: Vec<_> = candidates.iter().filter(|calls| !calls.is_empty()).cloned().collect();
    if assignment::narrow(&mut fitting).is_err() {
        return one_to_one(candidates).into_iter().map(Vec::from_iter).collect();
    }
    let mut fitting = fitting.into_iter();
    let narrowed = |calls: Vec<usize>| if calls.is_empty() { calls } else { fitting.next().unwrap_or_default() };
    candidates.into_iter().map(narrowed).collect()
}

/// A call that was cut off could have been going to end either way.
fn ended_alike(served: Option<Served>, call: &Call) -> bool {
    match served.and_then(|served| served.with_errors) {
        Some(true) => call.outcome != Outcome::Ok,
        Some(false) => call.outcome != Outcome::Diagnostics,
        None => true,
    }
}

/// From when the provider had the group's call until it was done with it, as far as that is known.
fn extent(group: &[&mut ApiRequest], served: Option<Served>) -> Interval {
    let mut from = group[0].start.serving.as_ref().and_then(|serving| serving.received_at).unwrap_or(Timestamp::MAX);
    let mut until = served.map_or(Timestamp(0), |served| served.at);
    for request in group {
        from = from.min(request.from);
        until = until.max(request.until);
    }
    (from, until)
}

fn could_serve(request: &ApiRequest, call: &Call) -> bool {
    let Some(serving) = &request.start.serving else { return false };
    serving.rpc == call.rpc_name() && (serving.type_name.is_none() || serving.type_name == call.subject.type_name)
}

/// Only a request's start counts: a provider may answer its call before we have seen the request end.
fn attribute_by_time(calls: &[&Call], requests: Vec<&mut ApiRequest>) {
    let starts: Vec<_> = requests.iter().map(|request| (request.from, request.from)).collect();
    let open_times = open_times(calls);
    let with_lag: Vec<_> = open_times.iter().map(|&(from, until)| (from, until + LOG_LAG)).collect();
    let open = enclosing(&open_times, &starts, |_, _| true);
    let just_ended = enclosing(&with_lag, &starts, |call, _| calls[call].rpc.reaches_outside());
    for ((request, open), just_ended) in requests.into_iter().zip(open).zip(just_ended) {
        let was_read_late = open.is_empty() && request.start.source == ApiSource::Log;
        request.call = only(if was_read_late { &just_ended } else { &open }).map(|call| calls[call].index);
    }
}

fn open_times(calls: &[&Call]) -> Vec<Interval> {
    calls.iter().map(|call| (call.from, if call.end.is_some() { call.until } else { Timestamp::MAX })).collect()
}

#[cfg(test)]
mod tests {
    use journal::event::{ApiEnd, ApiStart, Event, Serving};
    use journal::ids::ApiSource;

    use crate::model::testing::{APPLY, Story, error, ok};

    fn logged(group: &str) -> ApiStart {
        let serving = Some(Serving { group: group.into(), rpc: APPLY.into(), ..Serving::default() });
        ApiStart { source: ApiSource::Log, serving, operation: Some(group.into()), ..ApiStart::default() }
    }

    fn calls_of_requests(story: Story) -> Vec<Option<usize>> {
        story.finish().api().map(|request| request.call.map(|call| call.0)).collect()
    }

    #[test]
    fn an_intercepted_request_gets_a_call_only_when_one_is_open() {
        let story = Story::launched().call(APPLY, 10..50, ok()).call(APPLY, 30..90, ok());
        let story = [20, 40, 60, 95]
            .into_iter()
            .fold(story, |story, at| story.api(at..at + 1, ApiStart::default(), ApiEnd::default()));
        assert_eq!(calls_of_requests(story), [Some(0), None, Some(1), None]);
    }

    #[test]
    fn logged_requests_are_placed_by_elimination() {
        let story = Story::launched().call(APPLY, 10..50, ok()).call(APPLY, 12..90, ok());
        let story = story.api(20..30, logged("a"), ApiEnd::default()).api(21..31, logged("b"), ApiEnd::default());
        assert_eq!(calls_of_requests(story.api(60..70, logged("b"), ApiEnd::default())), [Some(0), Some(1), Some(1)]);
    }

    #[test]
    fn of_calls_that_overlap_wholly_the_one_that_failed_gets_the_requests_that_led_to_an_error() {
        let served = |group: &str, errors| Event::ApiServed { group: group.into(), with_errors: Some(errors) };
        let story = Story::launched().call(APPLY, 10..50, ok()).call(APPLY, 10..50, error("no"));
        let story = story.api(20..30, logged("a"), ApiEnd::default()).api(20..30, logged("b"), ApiEnd::default());
        assert_eq!(
            calls_of_requests(story.then(40, served("a", true)).then(40, served("b", false))),
            [Some(1), Some(0)]
        );
    }

    #[test]
    fn a_request_seen_by_both_sources_appears_once_with_its_operation() {
        let run = Story::launched()
            .api(20..30, logged("Get"), ApiEnd::default())
            .api(22..28, ApiStart::default(), ApiEnd::default())
            .finish();
        assert_eq!(
            run.api().map(|request| (request.start.source, request.name())).collect::<Vec<_>>(),
            [(ApiSource::Proxy, "Get".into())]
        );
    }

    #[test]
    fn a_line_that_is_read_just_after_its_call_is_still_that_calls() {
        let logged = ApiStart { source: ApiSource::Log, ..ApiStart::default() };
        let story = Story::launched().call(APPLY, 10..100, ok());
        let story = story.api(108..108, logged.clone(), ApiEnd::default()).api(200..200, logged, ApiEnd::default());
        let run = story.cut_off();
        assert_eq!([0, 1].map(|request| run.api_requests[request].call.is_some()), [true, false]);
    }
}

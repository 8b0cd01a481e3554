//! Puts API requests under their calls where that is certain, and merges the two sources of them.

use std::collections::{HashMap, HashSet};

use facts::event::ApiSource;
use os::clock::{MILLISECOND, Micros};

use super::stats::{Interval, group_by};
use super::{ApiRequest, Call, Run};

/// With more intervals than this open at once, none can be told from the others, and trying takes quadratic time.
const MOST_OPEN: usize = 2048;

pub fn attribute(run: &mut Run) {
    let by_launch = group_by(run.api_requests.iter_mut(), |request| request.launch);
    for (launch, mut requests) in by_launch {
        let calls = run.launches[launch].calls.iter().map(|&position| &run.calls[position]);
        merge_sources(&mut requests);
        requests.retain(|request| !request.duplicate);
        find_calls(
            &calls.filter(|call| !call.is_go_plugins()).collect::<Vec<_>>(),
            &run.launches[launch].served,
            &mut requests,
        );
    }
}

/// The proxy knows more of a request than the log does, apart from its operation and its call.
fn merge_sources(requests: &mut [&mut ApiRequest]) {
    let (mut logged, mut proxied): (Vec<_>, Vec<_>) =
        requests.iter_mut().partition(|request| request.start.source == ApiSource::Log);
    proxied.retain(|request| request.start.tunnelled.is_none());
    let hosts: HashSet<_> = proxied.iter().map(|request| request.start.host.clone()).collect();
    logged.retain(|request| hosts.contains(&request.start.host));
    logged.iter_mut().for_each(|request| request.duplicate = true);

    let outer: Vec<_> =
        logged.iter().map(|request| (request.from, request.until.saturating_add(MILLISECOND))).collect();
    let inner: Vec<_> = proxied.iter().map(|request| request.interval()).collect();
    let same = |line: usize, seen: usize| {
        let (line, seen) = (&logged[line], &proxied[seen]);
        line.start.host == seen.start.host
            && line.status() == seen.status()
            && line.request_bytes().is_none_or(|bytes| Some(bytes) == seen.request_bytes())
    };
    let matches = one_to_one(enclosing(&outer, &inner, same));
    for (seen, line) in proxied.into_iter().zip(matches) {
        let line = line.map(|line| logged[line].start.clone()).unwrap_or_default();
        (seen.start.operation, seen.start.attempt, seen.start.serving) = (line.operation, line.attempt, line.serving);
    }
}

fn find_calls(calls: &[&Call], served: &HashMap<String, Micros>, requests: &mut [&mut ApiRequest]) {
    let outer: Vec<_> =
        calls.iter().map(|call| (call.from, if call.end.is_some() { call.until } else { u64::MAX })).collect();
    let (logged, unlabelled): (Vec<_>, Vec<_>) =
        requests.iter_mut().partition(|request| request.start.serving.is_some());

    // The log says which requests share a call, and what kind of call. Each call has one such group.
    let groups: Vec<_> =
        group_by(logged, |request| request.start.serving.as_ref().map(|serving| serving.group.clone()))
            .into_values()
            .collect();
    let extent = |group: &Vec<&mut &mut ApiRequest>| {
        let done = group[0].start.serving.as_ref().and_then(|serving| served.get(&serving.group)).copied().unwrap_or(0);
        group.iter().fold((u64::MAX, done), |all, one| (all.0.min(one.from), all.1.max(one.until)))
    };
    let fits = |call: usize, group: usize| {
        groups[group][0].start.serving.as_ref().is_some_and(|serving| {
            serving.rpc == calls[call].rpc
                && (serving.type_name.is_none() || serving.type_name == calls[call].subject.type_name)
        })
    };
    let matches = one_to_one(enclosing(&outer, &groups.iter().map(extent).collect::<Vec<_>>(), fits));
    for (group, call) in groups.into_iter().zip(matches) {
        group.into_iter().for_each(|request| request.call = call.map(|call| calls[call].position));
    }

    // Only its start counts: a provider may answer its call before we have seen the request end.
    let starts: Vec<_> = unlabelled.iter().map(|request| (request.from, request.from)).collect();
    for (request, open) in unlabelled.into_iter().zip(enclosing(&outer, &starts, |_, _| true)) {
        request.call = if let [only] = open[..] { Some(calls[only].position) } else { None };
    }
}

/// For each inner interval, the outer ones that hold it and that `fits(outer, inner)` allows.
fn enclosing(outer: &[Interval], inner: &[Interval], fits: impl Fn(usize, usize) -> bool) -> Vec<Vec<usize>> {
    let by_start = |intervals: &[Interval]| {
        let mut order: Vec<_> = (0..intervals.len()).collect();
        order.sort_by_key(|&index| intervals[index].0);
        order.into_iter()
    };
    let (mut waiting, mut open, mut found) = (by_start(outer).peekable(), Vec::new(), vec![Vec::new(); inner.len()]);
    for index in by_start(inner) {
        let (from, until) = inner[index];
        open.extend(std::iter::from_fn(|| waiting.next_if(|&next| outer[next].0 <= from)));
        open.retain(|&candidate| outer[candidate].1 >= from);
        if open.len() > MOST_OPEN {
            break;
        }
        found[index] =
            open.iter().copied().filter(|&candidate| outer[candidate].1 >= until && fits(candidate, index)).collect();
    }
    found
}

/// Where an item has one candidate, that is its match and no other's, which may leave another item with one.
fn one_to_one(mut candidates: Vec<Vec<usize>>) -> Vec<Option<usize>> {
    let mut wanted_by = HashMap::<usize, Vec<usize>>::new();
    for (item, theirs) in candidates.iter().enumerate() {
        theirs.iter().for_each(|&candidate| wanted_by.entry(candidate).or_default().push(item));
    }
    let mut decided: Vec<_> = (0..candidates.len()).filter(|&item| candidates[item].len() == 1).collect();
    while let Some(item) = decided.pop() {
        let [taken] = candidates[item][..] else { continue };
        for other in wanted_by.remove(&taken).into_iter().flatten().filter(|&other| other != item) {
            if candidates[other].len() > 1 {
                candidates[other].retain(|&candidate| candidate != taken);
                decided.push(other);
            }
        }
    }
    candidates.into_iter().map(|theirs| if let [only] = theirs[..] { Some(only) } else { None }).collect()
}

#[cfg(test)]
mod tests {
    use crate::model::testing::APPLY;
    use crate::model::testing::Story;
    use crate::model::testing::ok;
    use facts::event::ApiEnd;
    use facts::event::ApiSource;
    use facts::event::ApiStart;
    use facts::event::Serving;

    fn logged(group: &str) -> ApiStart {
        let serving = Some(Serving { group: group.into(), rpc: APPLY.into(), type_name: None });
        ApiStart { source: ApiSource::Log, serving, operation: Some(group.into()), ..ApiStart::default() }
    }

    fn calls_of_requests(story: Story) -> Vec<Option<usize>> {
        story.finish().api().map(|request| request.call).collect()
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
}

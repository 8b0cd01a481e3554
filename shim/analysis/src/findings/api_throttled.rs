//! The API refused requests for their rate, and the provider waited.

use std::collections::{BTreeSet, HashMap};

use facts::protocol;
use facts::units::{count, duration};

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::{Interval, covered, group_by};
use crate::model::{ApiRequest, Call, Run};

const ADVICE: &str = "lower -parallelism, spread out other users of the same account, or ask for a higher rate limit.";

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let by_host = group_by(unexplained.run.api(), |request| &request.start.host).into_iter();
    let mut findings: Vec<_> = by_host.filter_map(|(host, requests)| seen(unexplained, host, requests)).collect();
    let covered: BTreeSet<_> = findings.iter().flat_map(|finding| finding.calls.clone()).collect();
    let complaining: Vec<_> =
        unexplained.failures().filter(|call| !covered.contains(&call.position) && complains(call)).collect();
    if let Some(first) = complaining.first() {
        let finding = Finding::new(
            "api-throttled",
            Level::Error,
            format!("The API likely throttled {}.", evidence::calls(&complaining)),
        )
        .because([format!("The provider said: {}", evidence::complaint(first))])
        .advising(ADVICE);
        findings.push(finding.explaining(&complaining));
    }
    findings
}

fn complains(call: &Call) -> bool {
    let text = evidence::error_text(call);

    ["too many requests", "rate limit exceeded", "rate exceeded", "statuscode: 429", "status: 429", "code '429'"]
        .iter()
        .any(|phrase| text.to_lowercase().contains(phrase))
        || protocol::names_throttling(&text)
}

fn seen(unexplained: &Unexplained, host: &str, mut requests: Vec<&ApiRequest>) -> Option<Finding> {
    requests.sort_by_key(|request| request.from);
    let throttled: Vec<_> = requests.iter().copied().filter(|request| request.is_throttled()).collect();
    let first = throttled.first()?;
    let own: BTreeSet<_> = throttled.iter().filter_map(|request| request.call).collect();
    let last_of_call: HashMap<_, _> = requests.iter().filter_map(|request| Some((request.call?, *request))).collect();
    let launches: BTreeSet<_> = throttled.iter().map(|request| request.launch).collect();
    let gave_up = |call: &&Call| {
        last_of_call
            .get(&call.position)
            .map_or_else(|| launches.contains(&call.launch) && complains(call), |last| last.is_throttled())
    };
    let failed: Vec<_> = unexplained.failures().filter(gave_up).collect();
    let was_retried = requests.len() > 1 || first.end.as_ref().is_some_and(|end| end.pause.is_some());
    let retries =
        was_retried.then(|| format!(", and the retries took {}", duration(covered(waits(unexplained.run, &requests)))));
    let calls: Vec<_> = own.iter().map(|&call| &unexplained.run.calls[call]).collect();
    let summary = format!("{host} throttled {}{}.", count(throttled.len(), "request"), retries.unwrap_or_default());
    let finding = Finding::new("api-throttled", Level::error_if(!failed.is_empty()), summary)
        .because([format!(
            "The first was {}, with {}. That host got {} in all.",
            first.name(),
            first.result(),
            count(requests.len(), "request")
        )])
        .because((!calls.is_empty()).then(|| format!("Held up: {}.", evidence::list(&calls))))
        .because((!failed.is_empty()).then(|| {
            format!("The provider gave up on {}: {}", evidence::calls(&failed), evidence::complaint(failed[0]))
        }))
        .advising(ADVICE)
        .about_requests(&throttled);
    Some(if failed.is_empty() { finding.about(&calls) } else { finding.explaining(&failed) })
}

/// From each throttled request to the next like it, or for as long as the provider said that it would wait.
fn waits(run: &Run, requests: &[&ApiRequest]) -> Vec<Interval> {
    let series =
        group_by(requests, |request| (request.launch, request.call, request.name(), &request.start.path)).into_values();
    let waits = series.flat_map(|series| {
        let next_starts = series.iter().skip(1).map(|next| Some(next.from)).chain([None]).collect::<Vec<_>>();
        series.into_iter().zip(next_starts).filter(|(request, _)| request.is_throttled()).map(|(request, next)| {
            let announced =
                request.end.as_ref().and_then(|end| end.pause).map(|pause| request.until.saturating_add(pause));
            (request.from, announced.or(next).unwrap_or(request.until).min(run.life.until))
        })
    });
    waits.collect()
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
            &["throttled 2 requests, and the retries took 2.0 s", "Warning"],
        );
        assert_found(&answering(&[429, 429], error("giving up")).finish(), &["api-throttled"], &["gave up", "Error"]);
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

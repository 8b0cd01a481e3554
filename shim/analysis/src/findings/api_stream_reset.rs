//! A request was cut off on the provider's connection to its API.
//! You see: `stream error: stream ID 5; INTERNAL_ERROR`.

use text::units::{count, size};

use super::signals::Prose;
use super::{Finding, Level, Rule, Unexplained, evidence, injection, sizes};
use crate::findings::Finder;
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call, Run};

pub(super) const RULE: Rule =
    Rule { name: "api-stream-reset", severity: Level::Error, find: Finder::InRun(find), cause: injection::by_cut };

const HEALTHY: &str =
    "Terraform's connection to the provider was healthy: gRPC ended OK, with the error as a diagnostic.";
const ADVICE: &str = "send a smaller body, turn HTTP/2 off with GODEBUG=http2client=0, and look at any proxy, \
    firewall or load balancer in front of the API.";
const HTTP1_ADVICE: &str = "send a smaller body, and look at any proxy, firewall or load balancer in front of the API.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let mut with_errors: Vec<_> = unexplained.failures().filter(|call| call.errors().next().is_some()).collect();
    let mut findings = Vec::new();

    let cut_off = run.api().filter(|request| request.was_cut_off());
    let by_ending = group_by(cut_off, |request| (&request.start.host, request.abort().map(|abort| abort.to_string())));
    for requests in by_ending.into_values() {
        let failed: Vec<_> =
            with_errors.extract_if(.., |call| requests.iter().any(|request| failed_of(call, request))).collect();
        if let Some(finding) = explain_seen(run, &requests, &failed) {
            findings.push(finding);
        }
    }
    for (reset, calls) in group_by(with_errors, |call| quoted_reset(call)) {
        if let Some(reset) = reset {
            findings.push(explain_inferred(run, &reset, &calls));
        }
    }
    findings
}

fn failed_of(call: &Call, request: &ApiRequest) -> bool {
    request.may_belong_to(call) && (request.call.is_some() || quoted_reset(call).is_some())
}

fn explain_seen(run: &Run, requests: &[&ApiRequest], failed: &[&Call]) -> Option<Finding> {
    let first = requests[0];
    let abort = first.abort()?;
    // Servers close idle connections all the time, and Go tries again on a new one.
    if failed.is_empty() && abort.frame().is_none() && first.faults.is_empty() {
        return None;
    }
    let verb = if abort.frame().is_some() { "reset" } else { "closed" };
    let moment = match first.status() {
        Some(status) => format!("after response headers with status {status}"),
        None => "before any response".to_owned(),
    };
    let host = &first.start.host;
    let hit = count(requests.len(), "request");
    let sent = size(first.request_bytes().unwrap_or(0));
    let finding =
        Finding::new(format!("The provider's connection to {host} was {verb}{}: {abort}.", evidence::during(failed)))
            .only_a_warning_if(failed.is_empty())
            .because_if(failed.is_empty(), "No call is known to have failed of it; the provider likely tried again.")
            .because_if(!failed.is_empty(), HEALTHY)
            .because(format!("It hit {hit}, first {} with {sent} sent, {moment}.", first.name()))
            .because_of_all(sizes::evidence(run, failed))
            .advising(if first.start.protocol.as_deref() == Some("HTTP/1.1") { HTTP1_ADVICE } else { ADVICE });
    Some(finding.about_requests(requests).explaining(failed))
}

fn quoted_reset(call: &Call) -> Option<String> {
    Prose::of(call).reset()
}

fn explain_inferred(run: &Run, reset: &str, calls: &[&Call]) -> Finding {
    // Go puts the method and the URL in front of an error that comes before the response.
    let host = Prose::of(calls[0]).server();
    let moment = match &host {
        Some(_) => "before the response headers",
        None => "likely after the response headers, since Go names no URL",
    };
    let peer = host.as_deref().unwrap_or("its API");
    let summary = format!("The provider's connection to {peer} was likely reset ({reset}){}.", evidence::during(calls));
    Finding::new(summary)
        .because(HEALTHY.to_owned())
        .because(format!("The provider said: {}", evidence::complaint(calls[0])))
        .because(format!("The reset came {moment}."))
        .because_of_all(sizes::evidence(run, calls))
        .advising(ADVICE)
        .likely_if(Some(super::diagnosis::by_the_proxy(run)))
        .explaining(calls)
}

#[cfg(test)]
mod tests {
    use crate::findings::testing::*;

    const RESET: [&str; 1] = ["api-stream-reset"];

    fn saying(words: &str) -> Story {
        Story::launched().call(APPLY, 11..30, error(words))
    }

    fn cut(story: Story, abort: Abort) -> Story {
        story.api(12..20, ApiStart::default(), ApiEnd { abort: Some(abort), ..answered(200) }).shuts_down(40)
    }

    #[test]
    fn gos_wording_alone_makes_it_likely() {
        let found = |words, phrases| assert_found(&saying(words).shuts_down(40).finish(), &RESET, phrases);
        found(
            "stream error: stream ID 5; INTERNAL_ERROR",
            &["its API was likely reset (RST_STREAM INTERNAL_ERROR)", "was healthy", "--api"],
        );
        found(
            "Post \"https://api.test/a\": http2: server sent GOAWAY and closed the connection; LastStreamID=1, ErrCode=ENHANCE_YOUR_CALM",
            &["to api.test was likely reset (GOAWAY ENHANCE_YOUR_CALM)"],
        );
    }

    #[test]
    fn the_proxy_makes_it_certain() {
        let run =
            cut(saying("stream error: stream ID 5; INTERNAL_ERROR"), Abort::Reset { code: 2, by: Party::Api }).finish();
        assert_found(&run, &RESET, &["api.test was reset during ApplyResourceChange", "INTERNAL_ERROR from the API"]);
    }

    #[test]
    fn ordinary_endings_and_an_apis_own_internal_error_are_not_resets() {
        for abort in [
            Abort::Reset { code: 8, by: Party::Provider },
            Abort::Refused { code: 0, by: Party::Api },
            Abort::Lost { by: Party::Api },
        ] {
            assert_quiet(cut(Story::launched().call(APPLY, 11..30, ok()), abort));
        }
        assert_eq!(kinds(&saying("500: INTERNAL_ERROR").shuts_down(40).finish()), ["provider-error"]);
    }
}

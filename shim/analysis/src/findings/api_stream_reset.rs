//! A stream on the provider's connection to its API was cut short. Seen by the proxy, or inferred from Go's wording.

use facts::units::{count, size};

use super::{Finding, Level, Unexplained, evidence};
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call};

const HEALTHY: &str =
    "Terraform's connection to the provider was healthy: gRPC ended OK, with the error as a diagnostic.";
const ADVICE: &str = "send a smaller body, turn HTTP/2 off with GODEBUG=http2client=0, and look at any proxy, firewall or load balancer in front of the API.";
const HTTP1_ADVICE: &str = "send a smaller body, and look at any proxy, firewall or load balancer in front of the API.";

pub(super) fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let mut complaining: Vec<_> = unexplained.failures().filter(|call| call.errors().next().is_some()).collect();
    let cut = unexplained.run.api().filter(|request| request.was_cut_off());
    let mut findings = Vec::new();
    for requests in
        group_by(cut, |request| (&request.start.host, request.abort().map(|abort| abort.to_string()))).into_values()
    {
        let suffered = |call: &&Call| {
            let overlaps = |request: &ApiRequest| {
                request.launch == call.launch && (call.from..=call.until).contains(&request.from)
            };
            requests.iter().any(|request| {
                request.call.map_or_else(|| overlaps(request) && quoted(call).is_some(), |own| own == call.position)
            })
        };
        let failed: Vec<_>;
        (failed, complaining) = complaining.into_iter().partition(suffered);
        findings.extend(seen(&requests, &failed));
    }
    let quoting = complaining.into_iter().filter_map(|call| Some((call, quoted(call)?)));
    findings.extend(
        group_by(quoting, |(_, quote)| quote.clone())
            .into_iter()
            .map(|(quote, group)| inferred(unexplained, &quote, &group)),
    );
    findings
}

fn seen(requests: &[&ApiRequest], failed: &[&Call]) -> Option<Finding> {
    let (first, abort) = (requests[0], requests[0].abort()?);
    // Servers close idle connections all the time, and Go tries again on a new one.
    if failed.is_empty() && abort.frame().is_none() && first.faults.is_empty() {
        return None;
    }
    let verb = if abort.frame().is_some() { "reset" } else { "closed" };
    let moment = first
        .status()
        .map_or("before any response".to_owned(), |status| format!("after response headers with status {status}"));
    let summary =
        format!("The provider's connection to {} was {verb}{}: {abort}.", first.start.host, evidence::during(failed));
    let finding = Finding::new("api-stream-reset", Level::error_if(!failed.is_empty()), summary)
        .because([if failed.is_empty() {
            "No call is known to have failed of it; the provider likely tried again."
        } else {
            HEALTHY
        }
        .to_owned()])
        .because([format!(
            "It hit {}, first {} with {} sent, {moment}.",
            count(requests.len(), "request"),
            first.name(),
            size(first.request_bytes().unwrap_or(0))
        )])
        .because(evidence::affected(failed))
        .advising(if first.start.protocol.as_deref() == Some("HTTP/1.1") { HTTP1_ADVICE } else { ADVICE });
    Some(finding.about_requests(requests).explaining(failed))
}

/// The frame and the code, in the words of Go's HTTP/2 client or of its gRPC client.
fn quoted(call: &Call) -> Option<String> {
    let text = evidence::error_text(call).split_whitespace().collect::<Vec<_>>().join(" ");
    let code_after = |words: &str| {
        let rest = text.split_once(words)?.1.trim_start_matches(|c: char| c.is_ascii_digit() || "; ".contains(c));
        rest.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next()
    };
    let reset = code_after("stream error: stream ID ").or_else(|| code_after("RST_STREAM with error code: "));
    let go_away = (text.contains("http2: ") && text.contains("GOAWAY"))
        .then(|| format!("GOAWAY {}", code_after("ErrCode=").unwrap_or("NO_ERROR")));
    reset.map(|code| format!("RST_STREAM {code}")).or(go_away)
}

fn inferred(unexplained: &Unexplained, quote: &str, group: &[(&Call, String)]) -> Finding {
    let calls: Vec<_> = group.iter().map(|(call, _)| *call).collect();
    let text = evidence::error_text(calls[0]);
    // Go puts the method and the quoted URL in front of an error that comes before the response.
    let host = text.split_once(" \"https://").and_then(|(_, url)| url.split(['/', '"', '?']).next());
    let moment = if host.is_some() {
        "before the response headers"
    } else {
        "likely after the response headers, since Go names no URL"
    };
    let summary = format!(
        "The provider's connection to {} was likely reset ({quote}){}.",
        host.unwrap_or("its API"),
        evidence::during(&calls)
    );
    let confirm =
        if unexplained.run.start.intercepts_api { "" } else { "run with --api to see the reset and its sender; " };
    Finding::new("api-stream-reset", Level::Error, summary)
        .because([
            HEALTHY.to_owned(),
            format!("The provider said: {}", evidence::complaint(calls[0])),
            format!("The reset came {moment}."),
        ])
        .because(evidence::affected(&calls))
        .advising(format!("{confirm}{ADVICE}"))
        .explaining(&calls)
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

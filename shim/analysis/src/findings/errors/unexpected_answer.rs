//! A sign-in page, another web page or an empty body came in place of the API's data.
//! You see: `invalid character '<'`, `HTTP response to HTTPS client`.

use journal::event::Page;

use crate::findings::diagnosis::{Diagnosis, by_the_proxy};
use crate::findings::signals::{Failure, Phrase};
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::ApiRequest;

pub(in crate::findings) const RULE: Rule = Rule {
    name: "unexpected-answer",
    severity: Level::Error,
    find: Finder::WhyFailed(diagnose),
    cause: injection::by_status,
};

const SIGN_IN_ADVICE: &str = "check the credentials, and whether single sign-on, a VPN portal or a proxy stands in \
    front of the API.";
const ENDPOINT_ADVICE: &str = "check that the endpoint, with its path, is the API's and not its web site's, and look \
    for a proxy or a firewall that answers in its place.";
const GATEWAY_ADVICE: &str = "look at the gateway, load balancer or proxy in front of the API, and at its timeouts.";

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let reason = match failure.last_request {
        Some(request) if request.was_cut_off() => return None,
        Some(request) if request.status().is_some() => seen(failure, request),
        _ => None,
    };
    let worded =
        || Some(inferred(failure).filter(|_| !failure.was_refused_by_server())?.likely(by_the_proxy(failure.run)));
    Some(reason.or_else(worded)?.because(failure.proxy_on_the_way()))
}

fn seen(failure: &Failure, request: &ApiRequest) -> Option<Diagnosis> {
    // Other rules are about size and rate.
    let status = request.status().filter(|status| ![413, 429].contains(status))?;
    let is_empty = request.response_bytes() == Some(0) && failure.words.has(Phrase::EmptyBody);
    let (answer, advice) = match request.page() {
        Some(Page::SignIn) => ("an HTML sign-in page", SIGN_IN_ADVICE),
        Some(Page::Ordinary) if status >= 500 => ("an HTML error page", GATEWAY_ADVICE),
        Some(Page::Ordinary) => ("an HTML page", ENDPOINT_ADVICE),
        None if is_empty && status < 400 => ("an empty body", ENDPOINT_ADVICE),
        None => return None,
    };
    let cause =
        format!("{} answered with {answer} (HTTP {status}), where the API's data was expected", request.server());
    Some(Diagnosis::new(cause, advice).because(redirect_before(failure, request)))
}

fn redirect_before(failure: &Failure, last: &ApiRequest) -> Option<String> {
    let earlier = failure.run.requests_of(failure.call).filter(|request| request.index != last.index);
    let redirect = earlier.last().filter(|request| matches!(request.status(), Some(300..400)))?;
    Some(format!("{} had redirected the request there ({}).", redirect.server(), redirect.result()))
}

fn inferred(failure: &Failure) -> Option<Diagnosis> {
    let server = failure.server_or_the_api();
    if failure.words.has(Phrase::NotTls) {
        let reason = Diagnosis::new(
            format!("{} does not speak TLS", failure.tls_peer()),
            "check the scheme and the port in its URL.",
        );
        return Some(reason.because(failure.source_of_server()));
    }
    // A plan or a validation may be parsing the user's own text.
    if !failure.words.has(Phrase::Markup) || !failure.may_have_asked_its_api() {
        return None;
    }
    Some(Diagnosis::new(format!("{server} answered with an HTML page, where JSON was expected"), ENDPOINT_ADVICE))
}

//! Your proxy is down, wants a password, or does not allow the host.
//! You see: `proxyconnect`, `Proxy Authentication Required`, a bare `Forbidden`.

use journal::event::Unreached;
use protocol::dial_failure::DialReason;

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Failure;
use crate::findings::{Finder, Level, Rule, injection};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "proxy-refused",
    severity: Level::Error,
    find: Finder::WhyFailed(diagnose),
    cause: injection::by_status,
};

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let setting = failure.launch.proxy.as_ref();
    let proxy = setting.map_or("a proxy".to_owned(), |setting| format!("the proxy {}", setting.server));
    let server = failure.server_or_the_api();
    let status = failure.words.refused_tunnel().or(failure.status().filter(|&status| status == 407));
    let reason = match status {
        Some(407) => {
            let given = if setting.is_some_and(|it| it.has_credentials) { "refuses its" } else { "wants a" };
            let advice = "put them in the proxy's URL, with special characters percent-encoded.";
            Diagnosis::new(format!("{proxy} {given} user name and password (HTTP 407)"), advice)
        }
        // Without a proxy, these words are the provider's own.
        Some(_) if setting.is_none() => return None,
        Some(status @ 500..) => {
            let advice = "check that name from the proxy's side, or add it to NO_PROXY if it is on this network.";
            Diagnosis::new(format!("{proxy} cannot reach {server} (HTTP {status})"), advice)
        }
        Some(status) => {
            let advice = "have that host allowed on the proxy, or add it to NO_PROXY.";
            Diagnosis::new(format!("{proxy} refuses to connect it to {server} (HTTP {status})"), advice)
        }
        None => unreachable_proxy(failure, &proxy)?,
    };
    let source = setting.map(|setting| format!("That proxy is set by {}.", setting.variable));
    let is_measured = failure.status() == Some(407) || failure.last_request.is_some_and(|it| it.unreached().is_some());
    let reason = reason.because(format!("The request never reached {server}.")).because(source);
    Some(reason.likely_unless(is_measured, "ask the same URL with `curl -v` in the same shell."))
}

fn unreachable_proxy(failure: &Failure, proxy: &str) -> Option<Diagnosis> {
    let advice = "check the proxy's address and that it is running, or unset it.";
    // Under `--api`, we connect for the provider.
    if let Some(attempt) = failure.last_request.filter(|request| request.unreached() == Some(Unreached::Proxy)) {
        let ours = format!("tfshim connected for it, and failed {}.", attempt.result());
        return Some(Diagnosis::new(format!("{proxy} did not let it through"), advice).because(ours));
    }
    let dial = failure.words.dial_failure().filter(|dial| dial.is_to_proxy && !failure.was_refused_by_server())?;
    let how = match dial.reason {
        DialReason::Refused => "refuses connections",
        DialReason::Dropped => "does not answer",
        DialReason::NoRoute => "has no route to it",
        DialReason::NameNotFound => "has a name that does not resolve",
    };
    Some(Diagnosis::new(format!("the proxy {} {how}", dial.peer), advice))
}

//! Your proxy is down, wants a password, or does not allow the host.
//! You see: `proxyconnect`, `Proxy Authentication Required`, a bare `Forbidden`.

use journal::event::Unreached;
use protocol::dial_failure::{DialFailure, DialReason};
use protocol::error_text;

use super::{Failure, Reason};
use crate::findings::{Finding, Level, Rule, Unexplained, injection};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "proxy-refused", severity: Level::Error, rank: 54, find, cause: injection::by_status };

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    super::explain(unexplained.run, unexplained.provider_errors(), reason_for)
}

fn reason_for(failure: &Failure) -> Option<Reason> {
    let setting = failure.launch.proxy.as_ref();
    let proxy = setting.map_or("a proxy".to_owned(), |setting| format!("the proxy {}", setting.server));
    let server = failure.server_or_the_api();
    let status = error_text::refused_tunnel(&failure.text).or(failure.status().filter(|&status| status == 407));
    let reason = match status {
        Some(407) => {
            let given = if setting.is_some_and(|it| it.has_credentials) { "refuses its" } else { "wants a" };
            let advice = "put them in the proxy's URL, with special characters percent-encoded.";
            Reason::new(format!("{proxy} {given} user name and password (HTTP 407)"), advice)
        }
        // Without a proxy, these words are the provider's own.
        Some(_) if setting.is_none() => return None,
        Some(status @ 500..) => {
            let advice = "check that name from the proxy's side, or add it to NO_PROXY if it is on this network.";
            Reason::new(format!("{proxy} cannot reach {server} (HTTP {status})"), advice)
        }
        Some(status) => {
            let advice = "have that host allowed on the proxy, or add it to NO_PROXY.";
            Reason::new(format!("{proxy} refuses to connect it to {server} (HTTP {status})"), advice)
        }
        None => unreachable_proxy(failure, &proxy)?,
    };
    let source = setting.map(|setting| format!("That proxy is set by {}.", setting.variable));
    Some(reason.because(format!("The request never reached {server}.")).because(source))
}

fn unreachable_proxy(failure: &Failure, proxy: &str) -> Option<Reason> {
    let advice = "check the proxy's address and that it is running, or unset it.";
    // Under `--api`, we connect for the provider.
    if let Some(attempt) = failure.last_request.filter(|request| request.unreached() == Some(Unreached::Proxy)) {
        let ours = format!("tfshim connected for it, and failed {}.", attempt.result());
        return Some(Reason::new(format!("{proxy} did not let it through"), advice).because(ours));
    }
    let dial = DialFailure::in_error(&failure.text).filter(|dial| dial.is_to_proxy)?;
    let how = match dial.reason {
        DialReason::Refused => "refuses connections",
        DialReason::Dropped => "does not answer",
        DialReason::NoRoute => "has no route to it",
        DialReason::NameNotFound => "has a name that does not resolve",
    };
    Some(Reason::new(format!("the proxy {} {how}", dial.peer), advice))
}

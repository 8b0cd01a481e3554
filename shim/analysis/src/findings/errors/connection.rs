//! The provider could not connect, and said so. The finding is of the same kind as when it tries on in silence.

use std::collections::BTreeSet;

use journal::event::{ServerSource, Unreached};
use protocol::dial_failure::DialReason;

use crate::findings::diagnosis::{Diagnosis, by_the_proxy};
use crate::findings::signals::{Failure, Phrase};
use crate::findings::{Finder, Level, Rule, injection};

pub(in crate::findings) const RULE: Rule =
    Rule { name: NAME, severity: Level::Error, find: Finder::WhyFailed(diagnose), cause: injection::never };
const NAME: &str = "cannot-connect";

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let measured = seen_by_proxy(failure);
    let (peer, reason) = measured.clone().or_else(|| worded(failure))?;
    let (cause, advice) = cause_and_advice(reason, &peer);
    let mut found = Diagnosis::new(cause, advice);
    if reason == DialReason::NameNotFound {
        found = found.because(look_up(failure));
    } else if let Some(server) = failure.server().filter(|server| *server != peer) {
        found = found.because(format!("That is the address of {server}."));
    }
    let is_its_own_server =
        failure.call.checked().server_source.as_ref().is_some_and(|it| *it != ServerSource::Elsewhere);
    let is_counted = reason == DialReason::Refused && is_its_own_server && failure.failed_connects() > Some(0);
    let found = found.because(failure.source_of_server()).because(earlier_answers(failure));
    Some(found.likely_unless(measured.is_some() || is_counted, by_the_proxy(failure.run)))
}

fn worded(failure: &Failure) -> Option<(String, DialReason)> {
    let dial = failure.words.dial_failure().filter(|_| !failure.was_refused_by_server())?;
    // The system counts each refusal, so this one was on another machine.
    let is_refuted = dial.reason == DialReason::Refused && failure.failed_connects() == Some(0);
    (!is_refuted && !dial.is_to_proxy).then_some((dial.peer, dial.reason))
}

pub fn cause_and_advice(reason: DialReason, peer: &str) -> (String, &'static str) {
    match reason {
        DialReason::Refused => (
            format!("its connections to {peer} are refused"),
            "check the endpoint's address and port, and that the service is running there.",
        ),
        DialReason::Dropped => (
            format!("its attempts to connect to {peer} get no answer"),
            "look for a firewall, a security group or a missing VPN or route on the way. If this network needs a \
             proxy, set HTTPS_PROXY.",
        ),
        DialReason::NoRoute => (format!("there is no route to {peer}"), "check this machine's routes and its VPN."),
        DialReason::NameNotFound => (
            format!("the name {peer} does not resolve"),
            "check the region or endpoint that the name is made from, and this machine's DNS.",
        ),
    }
}

fn seen_by_proxy(failure: &Failure) -> Option<(String, DialReason)> {
    let attempt = failure.last_request?;
    let Unreached::Server(reason) = attempt.unreached()? else { return None };
    Some((if reason == DialReason::NameNotFound { attempt.start.host.clone() } else { attempt.server() }, reason))
}

fn look_up(failure: &Failure) -> Option<String> {
    let resolver = failure.words.name_server()?;
    Some(match failure.words.has(Phrase::NoSuchHost) {
        true => format!("The DNS server {resolver} answered that there is no such name."),
        false => format!("The DNS server {resolver} gave no proper answer, so the name itself may be right."),
    })
}

/// Tells a wrong address from a network that is down, or from a server that went away.
fn earlier_answers(failure: &Failure) -> Option<String> {
    let answered = failure.run.api().filter(|request| request.status().is_some() && request.from < failure.call.until);
    let servers: BTreeSet<_> = answered.map(|request| request.server()).collect();
    let server = failure.server()?;
    if servers.contains(&server) {
        return Some(format!("{server} had answered earlier in this run."));
    }
    Some(format!("{} did answer in this run, so the network as a whole is up.", servers.first()?))
}

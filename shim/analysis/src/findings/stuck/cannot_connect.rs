//! Connections are refused or dropped, there is no route, or the name does not resolve. The finding has the address,
//! and the argument or variable that it came from.
//! You see: `no such host`, `connection refused`, `i/o timeout`, or `Still creating...`.

use std::net::IpAddr;

use journal::event::{Connection, Unreached};
use os::clock::Timestamp;
use os::inspect::SocketState;
use protocol::dial_failure::DialReason;
use protocol::go_code;
use text::units::{count, duration};

use super::inside;
use crate::findings::diagnosis::{Diagnosis, by_the_proxy};
use crate::findings::signals::Case;
use crate::findings::{Finder, Level, Rule, errors, injection};
use crate::model::inspection::{Inspected, Wait};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "cannot-connect", severity: Level::Error, find: Finder::WhySlow(diagnose), cause: injection::never };

const WAITS: [Wait; 2] = [Wait::Connection, Wait::NameLookup];

fn diagnose(case: &Case) -> Option<Diagnosis> {
    let ways = [still_connecting, seen_by_proxy, logged, still_looking_up, never_answered];
    ways.into_iter().find_map(|way| way(case))
}

fn failing(reason: DialReason, peer: &str) -> Diagnosis {
    let (cause, advice) = errors::connection::cause_and_advice(reason, peer);
    Diagnosis::new(cause, advice)
}

fn connecting(inspected: &Inspected) -> impl Iterator<Item = &Connection> {
    inspected.connections().iter().filter(|connection| connection.socket.state == SocketState::Connecting)
}

fn still_connecting(case: &Case) -> Option<Diagnosis> {
    let last = case.last().filter(|_| case.may_wait(&[Wait::Connection, Wait::Peer, Wait::Child]))?;
    let connection = connecting(last).next()?;
    let has_it =
        |inspected: &&Inspected| connecting(inspected).any(|other| other.socket.peer == connection.socket.peer);
    let first = case.inspections.iter().rev().take_while(has_it).last().filter(|first| first.at < last.at)?;
    let time = duration(last.at - first.at);
    let diagnosis = failing(DialReason::Dropped, &inside::peer(connection))
        .because(format!("Its socket has been in SYN_SENT for {time} or more, so nothing has been sent to the server."))
        .because(case.stacks_waiting(&WAITS).first().map(|stack| inside::stack(stack)));
    Some(diagnosis.certain_if(case.surely_waits(&WAITS)))
}

/// Under `--api`, we connect for the provider.
fn seen_by_proxy(case: &Case) -> Option<Diagnosis> {
    let last = case.requests.last().filter(|request| request.start.is_attempt_to_connect)?;
    let diagnosis = match last.unreached() {
        Some(Unreached::Proxy) => Diagnosis::new(
            "your proxy does not let it through".to_owned(),
            "check the proxy's address and that it is running, or unset it.",
        ),
        Some(Unreached::Server(DialReason::NameNotFound)) => failing(DialReason::NameNotFound, &last.start.host),
        Some(Unreached::Server(reason)) => failing(reason, &last.server()),
        None if last.end.is_none() && case.is_explained_by(last.duration()) => {
            failing(DialReason::Dropped, &last.server())
        }
        None => return None,
    };
    let attempts: Vec<_> =
        case.requests.iter().copied().filter(|request| request.start.is_attempt_to_connect).collect();
    let made = format!("It has made {}. The last: {}.", count(attempts.len(), "attempt"), last.result());
    Some(diagnosis.because(made).shown_by(&attempts).certain_if(case.requests_are_its_own))
}

fn logged(case: &Case) -> Option<Diagnosis> {
    let last_answer = case.requests.iter().rfind(|request| request.status().is_some());
    let since = last_answer.map_or(case.call.from, |request| request.until);
    let failures: Vec<_> =
        case.launch.dial_failures.iter().filter(|(at, _)| (since..=case.until).contains(at)).collect();
    let [(first_at, _), .., (_, last)] = failures[..] else { return None };
    if !case.is_explained_by(case.until - *first_at) {
        return None;
    }
    let peer = if last.is_to_proxy { format!("the proxy {}", last.peer) } else { last.peer.clone() };
    let evidence = format!("The provider has logged that {}, and tries again.", count(failures.len(), "time"));
    Some(failing(last.reason, &peer).because(evidence).certain_if(case.requests_are_its_own))
}

fn still_looking_up(case: &Case) -> Option<Diagnosis> {
    let looks_up = |inspected: &Inspected| {
        let mut frames = inspected.stacks().iter().flat_map(|stack| &stack.frames);
        frames.any(|frame| frame.function.starts_with(go_code::NAME_RESOLVER))
    };
    let [.., before, last] = case.inspections else { return None };
    if !looks_up(before) || !looks_up(last) {
        return None;
    }
    let name = case.requests.last().map_or("a name", |request| &request.start.host);
    let advice = "check this machine's DNS servers, and any VPN or firewall between it and them.";
    let diagnosis = Diagnosis::new(format!("the look-up of {name} gets no answer"), advice);
    Some(diagnosis.because(format!("It was still under way after {}.", duration(last.at - before.at))))
}

/// Some providers log each attempt and never its error. The system's own counters then say what became of them.
fn never_answered(case: &Case) -> Option<Diagnosis> {
    let answered = case.requests.iter().rposition(|request| !request.is_unanswered());
    let attempts = &case.requests[answered.map_or(0, |position| position + 1)..];
    let [first, .., last] = attempts else { return None };
    let inspected = case.last()?;
    let is_connected = |connection: &Connection| Some(connection.socket.peer.port()) == last.start.port.or(Some(443));
    let may_be_waiting =
        inspected.connections().iter().any(is_connected) && case.may_wait(&[Wait::Peer, Wait::Connection]);
    if may_be_waiting || !case.is_explained_by(case.until - first.from) {
        return None;
    }
    // What was counted before these attempts is of no use, if an inspection tells it apart.
    let baseline =
        case.launch.inspections_within((Timestamp(0), first.from)).last().and_then(|earlier| earlier.connects);
    let connects = baseline.map_or(inspected.connects, |before| Some(inspected.connects?.since(before)))?;
    let counted = attempts.iter().filter(|attempt| attempt.from < inspected.at).count() as u64;
    if counted < 2 {
        return None;
    }
    let is_named = last.start.host.parse::<IpAddr>().is_err();
    let diagnosis = if connects.failed >= counted {
        let failed = format!(
            "This machine counted {} while the provider ran.",
            count(connects.failed as usize, "failed connect")
        );
        failing(DialReason::Refused, &last.server()).because(failed).likely(by_the_proxy(case.run))
    } else if is_named && connects.begun < counted {
        let none = "This machine began fewer connections than there were attempts.";
        failing(DialReason::NameNotFound, &last.start.host).because(none.to_owned()).likely(by_the_proxy(case.run))
    } else {
        Diagnosis::new(format!("each of its requests to {} ends with no answer", last.server()), by_the_proxy(case.run))
    };
    let tried =
        format!("It has tried {} {}, and holds no connection for it.", last.name(), count(attempts.len(), "time"));
    let mut diagnosis = diagnosis.shown_by(attempts).certain_if(case.requests_are_its_own);
    diagnosis.evidence.insert(0, tried);
    Some(diagnosis)
}

//! The provider is connected to an API, a database or a proxy that says nothing. What shows it is a connection that
//! fell silent during the call, and a goroutine that waits for the network.
//! You see: `Still creating...`.

use journal::event::Connection;
use journal::fault_rule::Action;
use os::clock::{SECOND, Timestamp};
use text::units::duration;

use super::inside;
use crate::findings::diagnosis::Diagnosis;
use crate::findings::injection::{Cause, Injections};
use crate::findings::signals::Case;
use crate::findings::{Finder, Level, Rule};
use crate::model::ApiRequest;
use crate::model::inspection::Wait;

pub(in crate::findings) const RULE: Rule =
    Rule { name: "no-answer", severity: Level::Error, find: Finder::WhySlow(diagnose), cause };

/// A TLS handshake counts as waiting for a connection.
const WAITS: [Wait; 2] = [Wait::Peer, Wait::Connection];
const ADVICE: &str = "look on the server's side for what holds it up, such as a lock or a full pool, and at any proxy or \
    load balancer in front of it.";
const PROXY_ADVICE: &str =
    "check that the proxy can reach the API, or add the API's host to NO_PROXY if it is not to go that way.";
const UNTAKEN_ADVICE: &str = "the peer has stopped reading or has gone, or packets of full size are lost on the way. Check \
    the server, and the MTU of any VPN or tunnel.";

fn diagnose(case: &Case) -> Option<Diagnosis> {
    if !case.may_wait(&WAITS) {
        return None;
    }
    if let Some(diagnosis) = in_handshake(case) {
        return Some(diagnosis);
    }
    let request = open_request(case);
    let connection = silent_connection(case, request);
    let server = match (connection, request) {
        (Some(connection), Some(request)) if connection.is_to_proxy => {
            format!("{}, which is to reach {}", inside::peer(connection), request.server())
        }
        (_, Some(request)) => request.server(),
        (Some(connection), None) => inside::peer(connection),
        (None, None) => return None,
    };
    let advice = match connection {
        Some(connection) if connection.socket.unsent_bytes > 0 => UNTAKEN_ADVICE,
        Some(connection) if connection.is_to_proxy => PROXY_ADVICE,
        _ => ADVICE,
    };
    let waited = |request: &ApiRequest| duration(answered_at(case, request) - request.from);
    let cause = match request {
        Some(request) if request.status().is_some() => format!("{server} was slow to answer"),
        _ => format!("it is connected to {server}, and gets no answer"),
    };
    let mut diagnosis = Diagnosis::new(cause, advice)
        .because(request.map(|request| format!("{} waited for {}.", request.name(), waited(request))))
        .because(connection.map(inside::connection))
        .because(case.stacks_waiting(&WAITS).first().map(|stack| inside::stack(stack)));
    // A server may be at work on a long query.
    diagnosis.may_be_healthy = connection.is_none_or(|connection| connection.socket.unsent_bytes == 0);
    let is_certain = (request.is_some() && case.requests_are_its_own) || case.surely_waits(&WAITS);
    Some(diagnosis.shown_by(request.as_slice()).certain_if(is_certain))
}

/// Go waits for a connection until its TLS handshake is over. It gives each up after some seconds, and tries another.
fn in_handshake(case: &Case) -> Option<Diagnosis> {
    const ONE_PACKET: u64 = 1400;
    let stay = case.profile.0.iter().find(|stay| stay.wait == Wait::Connection && case.is_explained_by(stay.time))?;
    let is_unanswered = |connection: &&Connection| {
        let flow = connection.socket.flow.filter(|_| !connection.is_to_proxy);
        flow.is_some_and(|flow| flow.sent_bytes + connection.socket.unsent_bytes > 0 && flow.received_bytes == 0)
    };
    let seen: Vec<_> = case.inspections.iter().filter_map(|it| it.connections().iter().find(is_unanswered)).collect();
    let connection = seen.last().filter(|_| seen.len() >= 2 && seen.len() * 2 > case.inspections.len())?;
    let advice = match connection.socket.flow?.sent_bytes + connection.socket.unsent_bytes > ONE_PACKET {
        true => {
            "its hello needs two packets, which some firewalls drop. GODEBUG=tlskyber=0,tlsmlkem=0 makes it smaller."
        }
        false => "look for a firewall on the way that filters TLS, and check that this port speaks TLS.",
    };
    let cause = format!("its TLS handshake with {} gets no answer", inside::peer(connection));
    let diagnosis =
        Diagnosis::new(cause, advice).because(inside::connection(connection)).because(inside::stack(stay.stack));
    Some(diagnosis.certain_if(case.surely_waits(&[Wait::Connection])))
}

fn answered_at(case: &Case, request: &ApiRequest) -> Timestamp {
    if request.is_unanswered() { case.until } else { request.until.min(case.until) }
}

/// A log has no line for a request that failed, so with no inspection only our own proxy can tell.
fn open_request<'a>(case: &Case<'a>) -> Option<&'a ApiRequest> {
    let last = case.requests.iter().rfind(|request| request.start.tunnelled.is_none())?;
    let is_known_to_be_open = last.duration() > 0 || case.last().is_some_and(|last| !last.connections().is_empty());
    let has_waited = case.is_explained_by(answered_at(case, last) - last.from);
    (is_known_to_be_open && has_waited && !last.start.is_attempt_to_connect).then_some(*last)
}

/// One that fell silent during the call. An idle one looks much the same, so something else must show a wait.
fn silent_connection<'a>(case: &Case<'a>, request: Option<&ApiRequest>) -> Option<&'a Connection> {
    let last = case.last()?;
    let is_waiting = request.is_some() || !case.stacks_waiting(&WAITS).is_empty();
    let age = last.at - case.call.from;
    let mut silent = Vec::new();
    for connection in last.connections() {
        let Some(flow) = connection.socket.flow else { continue };
        let is_blocked = connection.socket.unsent_bytes > 0;
        let silence = if is_blocked { flow.since_received.min(age) } else { flow.since_sent.min(flow.since_received) };
        let spoke_last = is_blocked || flow.received_bytes == 0 || flow.since_sent < flow.since_received;
        if (age / 3..age.saturating_add(SECOND)).contains(&silence) && (is_waiting || spoke_last) {
            silent.push((spoke_last, connection));
        }
    }
    silent.into_iter().max_by_key(|&(spoke_last, _)| spoke_last).map(|(_, connection)| connection)
}

fn cause(injections: &Injections) -> Cause {
    injections.injected_if(|action| matches!(action, Action::Delay(_) | Action::Throttle(_) | Action::Hang))
}

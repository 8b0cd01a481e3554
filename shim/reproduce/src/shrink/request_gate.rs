//! Decides which of a try's API requests go out, by comparing them with those that the recorded request makes.

use std::collections::HashSet;
use std::sync::Mutex;

use journal::api_exchange::Message;
use os::threads::lock;
use proxy::api::Gate;

/// What the requests of one try may be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Latitude {
    /// It is the recorded request, whose own become the standard for all later tries.
    #[default]
    Standard,
    /// To the byte, since any part of a request may choose what it acts on.
    Identical,
    /// One with the host, method and path of a standard one, or one that only reads.
    SameRoute,
    /// Also a connection that cannot be read.
    SameRouteWhereSeen,
    /// Also any request to a server that is known.
    KnownServer,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Route {
    pub host: String,
    pub port: u16,
    pub method: String,
    pub path: String,
}

impl Route {
    pub fn of(host: &str, port: u16, request: &Message) -> Self {
        let (path, _) = request.head.path_and_query();
        Self { host: host.to_owned(), port, method: request.head.method.clone(), path: path.to_owned() }
    }
}

pub struct RequestGate {
    /// Those of the recorded call and of its provider's configuration. Absent where they are not known, or not binding.
    recorded: Option<HashSet<Route>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    standard: Vec<Seen>,
    latitude: Latitude,
    /// The provider has been given the value that is being varied.
    is_in_call: bool,
    held_back: Option<String>,
}

#[derive(PartialEq)]
struct Seen {
    route: Route,
    request: Message,
    is_of_call: bool,
}

impl RequestGate {
    pub fn new(recorded: Option<HashSet<Route>>) -> Self {
        Self { recorded, state: Mutex::default() }
    }

    pub fn begin_try(&self, latitude: Latitude) {
        let mut state = lock(&self.state);
        (state.latitude, state.is_in_call, state.held_back) = (latitude, false, None);
    }

    pub fn begin_call(&self) {
        lock(&self.state).is_in_call = true;
    }

    /// The first request of the latest try that did not go out, without its path, which may be a secret.
    pub fn held_back(&self) -> Option<String> {
        lock(&self.state).held_back.clone()
    }

    /// Whether the recorded request makes any, apart from the provider's configuration.
    pub fn call_uses_api(&self) -> bool {
        lock(&self.state).standard.iter().any(|seen| seen.is_of_call)
    }

    pub fn was_a_body(&self, text: &str) -> bool {
        let is_it = |seen: &Seen| seen.is_of_call && *seen.request.content() == *text.as_bytes();
        !text.is_empty() && lock(&self.state).standard.iter().any(is_it)
    }

    fn admits_request(&self, state: &mut State, seen: Seen) -> bool {
        let only_reads = seen.request.head.only_reads();
        if !only_reads && self.recorded.as_ref().is_some_and(|routes| !routes.contains(&seen.route)) {
            return false;
        }
        let mut routes = state.standard.iter().map(|known| &known.route);
        match state.latitude {
            Latitude::Standard => {
                if !state.standard.contains(&seen) {
                    state.standard.push(seen);
                }
                true
            }
            _ if !seen.is_of_call => true,
            Latitude::Identical => state.standard.contains(&seen),
            Latitude::SameRoute | Latitude::SameRouteWhereSeen => {
                only_reads || routes.any(|route| *route == seen.route)
            }
            Latitude::KnownServer => {
                only_reads || routes.any(|route| (&route.host, route.port) == (&seen.route.host, seen.route.port))
            }
        }
    }
}

impl Gate for RequestGate {
    fn admits(&self, host: &str, port: u16, request: Option<&Message>) -> bool {
        let mut state = lock(&self.state);
        let is_admitted = match request {
            Some(request) => {
                let mut request = request.clone();
                // Go sends them in any order.
                request.head.headers.sort();
                let seen = Seen { route: Route::of(host, port, &request), request, is_of_call: state.is_in_call };
                self.admits_request(&mut state, seen)
            }
            // Also before the call, since the connection could be kept for it.
            None => !matches!(state.latitude, Latitude::Identical | Latitude::SameRoute),
        };
        if !is_admitted {
            let method = request.map_or("unreadable connection", |request| &request.head.method);
            state.held_back.get_or_insert(format!("{method} to {host}"));
        }
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use journal::api_exchange::Head;

    use super::Latitude::*;
    use super::*;

    /// From such as `POST a /b?c header body`.
    fn is_admitted(gate: &RequestGate, latitude: Latitude, words: &str) -> bool {
        let [method, host, target, header, body] = words.split(' ').collect::<Vec<_>>()[..] else { panic!() };
        let headers = vec![("authorization".into(), header.into())];
        let head = Head { method: method.into(), target: target.into(), status: None, headers };
        gate.begin_try(latitude);
        gate.begin_call();
        let is_admitted = gate.admits(host, 443, Some(&Message { head, body: body.into(), trailers: Vec::new() }));
        assert_eq!(gate.held_back().is_none(), is_admitted);
        is_admitted
    }

    #[test]
    fn each_latitude_admits_what_the_one_before_does_and_no_more_than_it_says() {
        let gate = RequestGate::new(None);
        assert!(
            is_admitted(&gate, Standard, "POST a /b?c me text") && gate.was_a_body("text") && !gate.was_a_body("tex")
        );
        for (request, strictest) in [
            ("POST a /b?c me text", 0),
            ("POST a /b?c me xxxx", 1),
            ("POST a /b me text", 1),
            ("POST a /b?c you text", 1),
            ("GET other /b?c me text", 1),
            ("PUT a /b?c me text", 3),
            ("POST a /other?c me text", 3),
            ("POST other /b?c me text", 4),
        ] {
            for (position, latitude) in [Identical, SameRoute, SameRouteWhereSeen, KnownServer].into_iter().enumerate()
            {
                assert_eq!(is_admitted(&gate, latitude, request), position >= strictest, "{request} {latitude:?}");
            }
        }
    }

    #[test]
    fn even_the_recorded_request_changes_things_only_where_it_did_then() {
        let route = Route { host: "a".into(), port: 443, method: "POST".into(), path: "/b".into() };
        let gate = RequestGate::new(Some([route].into()));
        assert!(is_admitted(&gate, Standard, "POST a /b?c me text") && is_admitted(&gate, Standard, "GET z / me -"));
        assert!(
            !is_admitted(&gate, Standard, "POST z /b me text") && !is_admitted(&gate, Standard, "POST a /z me text")
        );
    }
}

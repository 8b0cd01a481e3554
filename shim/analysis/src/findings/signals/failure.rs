//! All that is known of one call that ended with an error of the provider's.

use journal::event::{Connection, ServerSource};
use os::clock::Timestamp;
use os::inspect::Flow;
use protocol::Rpc;

use super::{Code, Company, Phrase, Prose};
use crate::model::{ApiRequest, Call, Launch, Run};

pub struct Failure<'a> {
    pub run: &'a Run,
    pub launch: &'a Launch,
    pub call: &'a Call,
    pub words: Prose,
    pub last_request: Option<&'a ApiRequest>,
}

impl<'a> Failure<'a> {
    pub fn of(run: &'a Run, call: &'a Call) -> Self {
        let last_request = run.requests_of(call).last().or_else(|| last_shared_request(run, call));
        Self { run, launch: run.launch_of(call), call, words: Prose::of(call), last_request }
    }

    /// Its host, with the port if that is not the usual one.
    pub fn server(&self) -> Option<String> {
        self.words.server().or_else(|| Some(self.last_request?.server()))
    }

    pub fn server_or_the_api(&self) -> String {
        self.server().unwrap_or_else(|| "the API".to_owned())
    }

    /// Whom its TLS handshake was with.
    pub fn tls_peer(&self) -> String {
        if self.words.has(Phrase::Proxy) { "its proxy".to_owned() } else { self.server_or_the_api() }
    }

    pub fn status(&self) -> Option<u16> {
        self.last_request?.status()
    }

    pub fn has_code(&self, code: Code) -> bool {
        self.last_request.is_some_and(|request| code.is_in(request))
    }

    pub fn says_that_it_exists(&self) -> bool {
        self.has_code(Code::AlreadyExists) || self.words.has(Phrase::AlreadyExists)
    }

    /// Whether a server is known to have refused it. An error of Go's client in its words is then the server's own.
    pub fn was_refused_by_server(&self) -> bool {
        self.status() >= Some(400) || self.is_passed_on()
    }

    /// The provider has just heard from one server, and its error is about another, of which it was never told.
    fn is_passed_on(&self) -> bool {
        let is_unheard_of = self.call.checked().server_source == Some(ServerSource::Elsewhere);
        is_unheard_of && self.launch.proxy.is_none() && self.heard_from().next().is_some()
    }

    /// The connections on which something arrived while the call was open.
    pub fn heard_from(&self) -> impl Iterator<Item = &'a Connection> {
        let seen = self
            .call
            .at_failure
            .as_deref()
            .into_iter()
            .flat_map(|(at, seen)| seen.connections.iter().map(move |it| (*at, it)));
        let from = self.call.from;
        let has_spoken = move |at: Timestamp, flow: Flow| flow.received_bytes > 0 && at - flow.since_received >= from;
        seen.filter(move |(at, it)| it.socket.flow.is_some_and(|flow| has_spoken(*at, flow))).map(|(_, it)| it)
    }

    /// How many attempts to connect this machine has seen fail since the provider started. Absent if not known.
    pub fn failed_connects(&self) -> Option<u64> {
        Some(self.call.at_failure.as_ref()?.1.connects?.failed)
    }

    pub fn company(&self) -> Company<'a> {
        Company { run: self.run, call: self.call }
    }

    pub fn may_have_asked_its_api(&self) -> bool {
        self.call.rpc.reaches_outside() || self.call.rpc == Rpc::ConfigureProvider
    }

    pub fn source_of_server(&self) -> Option<String> {
        Some(match self.call.checked().server_source.as_ref().filter(|_| !self.words.has(Phrase::Proxy))? {
            ServerSource::Argument(name) => format!("That address comes from its argument {name}."),
            ServerSource::ProviderArgument(name) => format!("That address comes from the provider's argument {name}."),
            ServerSource::Variable(name) => format!("That address is in the environment variable {name}."),
            ServerSource::Elsewhere => "No argument or environment variable holds that address, so the provider has \
                it as a default, made it from parts such as a region, or read it from a file."
                .to_owned(),
        })
    }

    pub fn proxy_on_the_way(&self) -> Option<String> {
        let proxy = self.launch.proxy.as_ref()?;
        Some(format!("{} names the proxy {}, which may be what answered.", proxy.variable, proxy.server))
    }
}

/// Where it is not known which of its time's requests are its own, the last will do if they all ended alike.
fn last_shared_request<'a>(run: &'a Run, call: &Call) -> Option<&'a ApiRequest> {
    let unclaimed = call.shared_requests.iter().map(|&request| &run.api_requests[request]);
    let last = unclaimed.clone().next_back()?;
    unclaimed
        .into_iter()
        .all(|other| other.server() == last.server() && other.result() == last.result())
        .then_some(last)
}

//! All that is known of one call that ended with an error of the provider's.

use journal::event::ServerSource;
use protocol::{Rpc, error_text};

use crate::findings::evidence;
use crate::model::{ApiRequest, Call, Launch, Run};

pub struct Failure<'a> {
    pub run: &'a Run,
    pub launch: &'a Launch,
    pub call: &'a Call,
    /// Its errors on one line. Under `--api`, with our own error in reaching the server.
    pub text: String,
    pub last_request: Option<&'a ApiRequest>,
}

impl<'a> Failure<'a> {
    pub fn of(run: &'a Run, call: &'a Call) -> Self {
        let last_request = run.requests_of(call).last().or_else(|| last_shared_request(run, call));
        let our_error = last_request.and_then(|request| request.end.as_ref()?.error.as_deref());
        let text = text::on_one_line(&format!("{} {}", evidence::error_text(call), our_error.unwrap_or_default()));
        Self { run, launch: run.launch_of(call), call, text, last_request }
    }

    /// Its host, with the port if that is not the usual one.
    pub fn server(&self) -> Option<String> {
        error_text::server(&self.text).or_else(|| Some(self.last_request?.server()))
    }

    pub fn server_or_the_api(&self) -> String {
        self.server().unwrap_or_else(|| "the API".to_owned())
    }

    pub fn status(&self) -> Option<u16> {
        self.last_request?.status()
    }

    /// Whether its text has one of these phrases, which are in lower case.
    pub fn says(&self, phrases: &[&str]) -> bool {
        let text = self.text.to_lowercase();
        phrases.iter().any(|phrase| text.contains(phrase))
    }

    pub fn may_have_asked_its_api(&self) -> bool {
        self.call.rpc.reaches_outside() || self.call.rpc == Rpc::ConfigureProvider
    }

    pub fn source_of_server(&self) -> Option<String> {
        Some(match self.call.checked().server_source.as_ref()? {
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

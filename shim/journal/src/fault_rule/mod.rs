//! What a rule says, and which exchanges it selects.

mod parse;
mod safety;

use os::clock::Micros;
pub use parse::{HELP, RuleError};
use protocol::Rpc;
use protocol::address::Address;
use protocol::rpc::GO_PLUGIN_CALLS;
pub use safety::{Unsafe, can_cut_off_a_change, check as check_safety};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub text: String,
    pub action: Action,
    pub on: Channel,
    pub at: Moment,
    pub provider: Option<String>,
    pub rpc: Option<String>,
    pub type_name: Option<String>,
    pub host: Option<String>,
    pub over: Option<u64>,
    pub response_over: Option<u64>,
    pub nth: Option<u64>,
    pub times: Option<u64>,
    pub chance: Option<f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Action {
    Reset(u32),
    GoAway(u32),
    /// A gRPC status or an HTTP status, by the connection.
    Status(u32),
    Delay(Micros),
    /// In bytes a second.
    Throttle(u64),
    #[default]
    Hang,
    Drop,
    Kill(i32),
    StartDelay(Micros),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Channel {
    #[default]
    Rpc,
    Api,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Moment {
    #[default]
    Request,
    Headers,
    Body,
}

impl Action {
    /// Whether the exchange still ends as it would have.
    pub fn only_slows(self) -> bool {
        matches!(self, Self::Delay(_) | Self::Throttle(_) | Self::StartDelay(_))
    }
}

fn matches(pattern: Option<&String>, text: &str) -> bool {
    pattern.is_none_or(|pattern| WildMatch::new_case_insensitive(pattern).matches(text))
}

impl Rule {
    /// The pattern may be for the whole address or for its last parts.
    pub fn concerns(&self, provider: &Address) -> bool {
        let address = provider.to_string();
        let mut endings = address.match_indices('/').map(|(at, _)| &address[at + 1..]).chain([&*address]);
        endings.any(|ending| matches(self.provider.as_ref(), ending))
    }

    /// `name` is what reports call it. The pattern may also be for its name in protocol 5.
    pub fn selects_rpc(&self, name: &str) -> bool {
        let older_name = Rpc::of_either_protocol(name).older_name();
        matches(self.rpc.as_ref(), name) || older_name.is_some_and(|older| matches(self.rpc.as_ref(), older))
    }

    /// The provider's calls that this build knows, and that the rule selects.
    fn selected_rpcs(&self) -> impl Iterator<Item = Rpc> {
        Rpc::KNOWN.iter().copied().filter(|rpc| rpc.name().is_some_and(|name| self.selects_rpc(name)))
    }

    fn selects_a_known_call(&self) -> bool {
        self.selected_rpcs().next().is_some() || GO_PLUGIN_CALLS.iter().any(|name| self.names_rpc(name))
    }

    /// A rule selects one of go-plugin's own calls only if it names that in full.
    pub fn names_rpc(&self, rpc: &str) -> bool {
        self.rpc.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(rpc))
    }

    pub fn selects_type(&self, type_name: Option<&str>) -> bool {
        type_name.map_or(self.type_name.is_none(), |name| matches(self.type_name.as_ref(), name))
    }

    pub fn selects_host(&self, host: &str) -> bool {
        matches(self.host.as_ref(), host)
    }

    /// Whether the real request is sent before the rule can fire.
    pub fn waits_for_response(&self) -> bool {
        self.response_over.is_some()
            || self.at == Moment::Body
            || (self.at == Moment::Headers && self.action.only_slows())
    }
}

//! Which operations of its API a provider used for each type.

use std::collections::BTreeMap;

use protocol::Rpc;
use protocol::rpc::Carries;

use super::{ApiRequest, Run};

/// On whose behalf a request was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum User<'a> {
    /// Its own set-up, such as a check of its credentials.
    Provider,
    Resource(&'a str),
    DataSource(&'a str),
    Ephemeral(&'a str),
    /// A function, an action, a list or a state store.
    Other(&'a str),
    Unknown,
}

#[derive(Default)]
pub struct Uses {
    pub count: usize,
    pub failed: usize,
}

/// By provider and user, and then by operation.
pub type Operations<'a> = BTreeMap<(&'a str, User<'a>), BTreeMap<String, Uses>>;

pub fn of(run: &Run) -> Operations<'_> {
    let mut operations = Operations::new();
    for request in run.api().filter(|request| !request.start.is_attempt_to_connect) {
        let provider = run.launches[request.launch].provider();
        let of_user = operations.entry((provider, user_of(run, request))).or_default();
        let uses = of_user.entry(request.name()).or_default();
        uses.count += 1;
        uses.failed += usize::from(request.is_error());
    }
    operations
}

/// The provider's log can give the type where the call is not certain.
fn user_of<'a>(run: &'a Run, request: &'a ApiRequest) -> User<'a> {
    let (rpc, type_name) = match (request.call, &request.start.serving) {
        (Some(call), _) => (run.calls[call].rpc, run.calls[call].type_name()),
        (None, Some(serving)) => (Rpc::of_either_protocol(&serving.rpc), serving.type_name.as_deref()),
        (None, None) => return User::Unknown,
    };
    match (rpc.carries(), type_name) {
        (Carries::ProviderConfig, _) => User::Provider,
        (Carries::Resource, Some(name)) => User::Resource(name),
        (Carries::DataSource, Some(name)) => User::DataSource(name),
        (Carries::Ephemeral, Some(name)) => User::Ephemeral(name),
        (_, Some(name)) => User::Other(name),
        (_, None) => User::Unknown,
    }
}

impl<'a> User<'a> {
    /// Its name in JSON.
    pub fn kind(self) -> Option<&'static str> {
        match self {
            Self::Provider => Some("provider"),
            Self::Resource(_) => Some("resource"),
            Self::DataSource(_) => Some("data"),
            Self::Ephemeral(_) => Some("ephemeral"),
            Self::Other(_) => Some("other"),
            Self::Unknown => None,
        }
    }

    pub fn type_name(self) -> Option<&'a str> {
        match self {
            Self::Resource(name) | Self::DataSource(name) | Self::Ephemeral(name) | Self::Other(name) => Some(name),
            Self::Provider | Self::Unknown => None,
        }
    }

    pub fn title(self, provider: &str) -> String {
        match self {
            Self::Provider => format!("{provider} itself"),
            Self::Resource(name) | Self::Other(name) => name.to_owned(),
            Self::DataSource(name) => format!("data.{name}"),
            Self::Ephemeral(name) => format!("ephemeral.{name}"),
            Self::Unknown => format!("{provider}, type not known"),
        }
    }
}

#[cfg(test)]
mod tests {
    use journal::event::{ApiStart, Serving};

    use super::*;
    use crate::model::testing::*;

    #[test]
    fn a_request_counts_for_the_type_of_its_call_or_of_its_log_line_or_for_none() {
        let logged = ApiStart { source: journal::ids::ApiSource::Log, ..ApiStart::default() };
        let named = |operation: &str| ApiStart { operation: Some(operation.into()), ..logged.clone() };
        let serving =
            Serving { rpc: "ReadDataSource".into(), type_name: Some("demo_list".into()), ..Serving::default() };
        let run = Story::launched()
            .call(APPLY, 10..50, ok())
            .api(11..12, named("Put"), answered(429))
            .api(13..14, named("Put"), answered(200))
            .api(60..61, ApiStart { serving: Some(serving), ..named("List") }, answered(200))
            .api(170..171, named("Ping"), answered(200))
            .finish();
        let mut found = Vec::new();
        for ((_, user), operations) in of(&run) {
            found.extend(operations.into_iter().map(|(name, uses)| (user, name, uses.count, uses.failed)));
        }
        let expected = [
            (User::Resource("demo_thing"), "Put".to_owned(), 2, 1),
            (User::DataSource("demo_list"), "List".to_owned(), 1, 0),
            (User::Unknown, "Ping".to_owned(), 1, 0),
        ];
        assert_eq!(found, expected);
    }
}

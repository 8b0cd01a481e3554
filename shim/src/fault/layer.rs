//! The layer that decides which rules strike an exchange.

use std::sync::Arc;
use std::time::Duration;

use facts::event::{Abort, Exchange};
use facts::fault_rule::{Action, Connection, Rule};
use facts::protocol::{self, Method};
use http::{Request, Response, request};
use tower::{Layer, ServiceExt as _, service_fn};

use super::peek::Peek;
use super::{Faults, strike};
use crate::relay::{Body, Relay};

#[derive(Clone)]
pub struct FaultLayer {
    faults: Arc<Faults>,
    on: Connection,
}

impl Layer<Relay> for FaultLayer {
    type Service = Relay;

    fn layer(&self, inner: Relay) -> Relay {
        let layer = self.clone();
        Relay::new(service_fn(move |request| layer.clone().exchange(request, inner.clone())))
    }
}

impl FaultLayer {
    pub(super) fn new(faults: Arc<Faults>, on: Connection) -> Self {
        Self { faults, on }
    }

    /// Rules are tried in the order given. Those that only slow add up, and the first of the others ends the exchange.
    async fn exchange(self, request: Request<Body>, inner: Relay) -> Result<Response<Body>, Abort> {
        let (faults, (head, body)) = (&self.faults, request.into_parts());
        let into = head.extensions.get().copied().unwrap_or(Exchange::Start);
        let method = Method::at(head.uri.path()).filter(|_| self.on == Connection::Rpc);
        let mut request = Peek::new(self.on, method.map_or(&[], |method| method.request), &head.headers, body);
        let type_name = if method.is_some() { request.type_name().await } else { None };

        let (mut later, mut rate) = (Vec::new(), None);
        for (position, rule) in faults.rules.iter().filter(|(_, rule)| self.selects(rule, &head, type_name.as_deref()))
        {
            if !request.is_over(rule.over).await {
                continue;
            } else if rule.waits_for_response() {
                later.push((*position, rule));
            } else if faults.fires(*position, rule, into) {
                match rule.action {
                    Action::Delay(length) => tokio::time::sleep(Duration::from_micros(length)).await,
                    Action::Throttle(bytes) => rate = Some(bytes),
                    _ => {
                        request.discard().await;
                        let is_form = head
                            .headers
                            .get("content-type")
                            .is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form"));
                        return strike::in_place_of_response(faults, rule, is_form).await;
                    }
                }
            }
        }

        let path = head.uri.path();
        let providers_call = into.call().filter(|_| !protocol::is_go_plugins(path));
        let _serving = providers_call.map(|call| faults.open_calls.enter(call, protocol::rpc_name(path), type_name));
        let request = Request::from_parts(head, strike::throttle(request.restore(), rate));
        let mut response = inner.oneshot(request).await?.map(|body| strike::throttle(body, rate));
        for (position, rule) in later {
            let (head, body) = response.into_parts();
            let mut peek = Peek::new(self.on, &[], &head.headers, body);
            let fires = peek.is_over(rule.response_over).await && faults.fires(position, rule, into);
            response = Response::from_parts(head, peek.restore());
            if fires {
                response = strike::at_response(faults, rule, response).await?;
                if !rule.action.only_slows() {
                    break;
                }
            }
        }
        Ok(response)
    }

    fn selects(&self, rule: &Rule, head: &request::Parts, type_name: Option<&str>) -> bool {
        let (path, rpc) = (head.uri.path(), protocol::rpc_name(head.uri.path()));
        match self.on {
            _ if rule.on != self.on || matches!(rule.action, Action::StartDelay(_)) => false,
            Connection::Rpc if protocol::is_go_plugins(path) => rule.names_rpc(rpc),
            Connection::Rpc if !protocol::is_known(rpc) && self.faults.spares_unknown_calls(rule) => false,
            Connection::Api if self.faults.open_calls.has_unknown() && self.faults.spares_unknown_calls(rule) => false,
            Connection::Rpc => rule.selects_rpc(rpc) && rule.selects_type(type_name),
            Connection::Api => {
                let host = head.extensions.get::<crate::api::Target>().map_or("", |target| &target.host);
                rule.selects_host(host) && self.faults.open_calls.all_match(rule)
            }
        }
    }
}

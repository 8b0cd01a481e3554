//! The layer that decides which rules fire on an exchange.

use std::sync::Arc;
use std::time::Duration;

use http::{Request, Response, request};
use journal::event::{Abort, Exchange};
use journal::fault_rule::{Action, Channel, Rule};
use journal::ids::RuleIndex;
use protocol::Rpc;
use protocol::rpc::name_at;
use tower::{Layer, ServiceExt as _, service_fn};

use super::{Faults, actions};
use crate::relay::{Body, BodyStart, Relay, Target};

#[derive(Clone)]
pub struct FaultLayer {
    faults: Arc<Faults>,
    on: Channel,
}

impl Layer<Relay> for FaultLayer {
    type Service = Relay;

    fn layer(&self, inner: Relay) -> Relay {
        let layer = self.clone();
        Relay::new(service_fn(move |request| layer.clone().exchange(request, inner.clone())))
    }
}

impl FaultLayer {
    /// With no rule there is no layer, and nothing to pay for.
    pub(crate) fn of(faults: &Arc<Faults>, on: Channel) -> Option<Self> {
        (!faults.rules.is_empty()).then(|| Self { faults: faults.clone(), on })
    }

    /// Rules are tried in the order given. Those that only slow add up, and the first of the others ends the exchange.
    async fn exchange(self, request: Request<Body>, inner: Relay) -> Result<Response<Body>, Abort> {
        let (head, body) = request.into_parts();
        let into = head.extensions.get().copied().unwrap_or(Exchange::Start);
        let rpc = if self.on == Channel::Rpc { Rpc::at(head.uri.path()) } else { Rpc::Unknown };
        let (request_fields, _) = rpc.fields();
        let mut body = BodyStart::new(self.on, request_fields, &head.headers, body);
        let type_name = if rpc.name().is_some() { body.type_name().await } else { None };

        let mut at_response = Vec::new();
        let mut rate = None;
        for (index, rule) in &self.faults.rules {
            if !self.selects(rule, &head, type_name.as_deref()) || !body.is_over(rule.over).await {
                continue;
            }
            if rule.waits_for_response() {
                at_response.push((*index, rule));
                continue;
            }
            if !self.faults.fires(*index, rule, into).await {
                continue;
            }
            match rule.action {
                Action::Delay(length) => tokio::time::sleep(Duration::from_micros(length)).await,
                Action::Throttle(bytes) => rate = Some(bytes),
                _ => {
                    body.discard().await;
                    return actions::in_place_of_response(&self.faults, rule, is_form(&head)).await;
                }
            }
        }

        let _open = match into.call() {
            Some(call) if !rpc.is_go_plugins() => Some(self.faults.open_calls.enter(call, head.uri.path(), type_name)),
            _ => None,
        };
        let request = Request::from_parts(head, actions::throttle(body.restore(), rate));
        let response = inner.oneshot(request).await?.map(|body| actions::throttle(body, rate));
        self.apply_to_response(&at_response, into, response).await
    }

    async fn apply_to_response(
        &self,
        rules: &[(RuleIndex, &Rule)],
        into: Exchange,
        mut response: Response<Body>,
    ) -> Result<Response<Body>, Abort> {
        for &(index, rule) in rules {
            let (head, body) = response.into_parts();
            let mut body = BodyStart::new(self.on, &[], &head.headers, body);
            let fires = body.is_over(rule.response_over).await && self.faults.fires(index, rule, into).await;
            response = Response::from_parts(head, body.restore());
            if fires {
                response = actions::at_response(&self.faults, rule, response).await?;
                if !rule.action.only_slows() {
                    break;
                }
            }
        }
        Ok(response)
    }

    fn selects(&self, rule: &Rule, head: &request::Parts, type_name: Option<&str>) -> bool {
        if rule.on != self.on || matches!(rule.action, Action::StartDelay(_)) {
            return false;
        }
        match self.on {
            Channel::Rpc => self.selects_call(rule, head.uri.path(), type_name),
            Channel::Api => self.selects_api_request(rule, head.extensions.get()),
        }
    }

    fn selects_call(&self, rule: &Rule, path: &str, type_name: Option<&str>) -> bool {
        match Rpc::at(path) {
            Rpc::Shutdown | Rpc::GoPlugin => rule.names_rpc(name_at(path)),
            Rpc::Unknown if self.faults.spares_unknown_calls(rule) => false,
            _ => rule.selects_rpc(name_at(path)) && rule.selects_type(type_name),
        }
    }

    fn selects_api_request(&self, rule: &Rule, target: Option<&Target>) -> bool {
        let open_calls = &self.faults.open_calls;
        if open_calls.has_unknown() && self.faults.spares_unknown_calls(rule) {
            return false;
        }
        rule.selects_host(target.map_or("", |target| &target.host)) && open_calls.all_match(rule)
    }
}

fn is_form(head: &request::Parts) -> bool {
    head.headers.get("content-type").is_some_and(|kind| kind.as_bytes().starts_with(b"application/x-www-form"))
}

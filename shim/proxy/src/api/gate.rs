//! Shows each of a provider's requests to a judge, and sends on only those that it admits.

use std::sync::Arc;

use http::Request;
use http_body_util::BodyExt as _;
use journal::api_exchange::Message;
use tower::{ServiceExt as _, service_fn};

use super::port;
use crate::recorder::whole_head_of_request;
use crate::relay::{Body, Relay, Target, bodies};

pub trait Gate: Send + Sync {
    /// `request` is absent for a connection that cannot be read.
    fn admits(&self, host: &str, port: u16, request: Option<&Message>) -> bool;
}

pub fn in_front_of(server: Relay, target: &Target, gate: Option<&Arc<dyn Gate>>) -> Relay {
    let Some(gate) = gate.cloned() else { return server };
    let target = target.clone();
    Relay::new(service_fn(move |request: Request<Body>| {
        let (gate, target, server) = (gate.clone(), target.clone(), server.clone());
        async move {
            let (head, body) = request.into_parts();
            let body = body.collect().await?.to_bytes();
            let seen = Message { head: whole_head_of_request(&head), body: body.to_vec(), trailers: Vec::new() };
            if !gate.admits(&target.host, target.port, Some(&seen)) {
                return Ok(port::not_sent("HeldBack", "this request could change something, and was not sent"));
            }
            server.oneshot(Request::from_parts(head, bodies::whole(body, None))).await
        }
    }))
}

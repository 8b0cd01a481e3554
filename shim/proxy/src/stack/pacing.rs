//! Sends the calls that can make API requests a moment apart, so that the provider's log says whose each request is.

use std::task::{Context, Poll};

use http::{Request, Response};
use journal::event::Abort;
use protocol::Rpc;
use tower::{Layer, Service, ServiceExt as _};

use crate::provider::Receipts;
use crate::relay::{Answer, Body, Relay, call_number};

#[derive(Clone)]
pub struct PacingLayer(Receipts);

impl PacingLayer {
    pub fn new(receipts: Receipts) -> Self {
        Self(receipts)
    }
}

impl Layer<Relay> for PacingLayer {
    type Service = Pacing;

    fn layer(&self, inner: Relay) -> Pacing {
        Pacing { inner, receipts: self.0.clone() }
    }
}

#[derive(Clone)]
pub struct Pacing {
    inner: Relay,
    receipts: Receipts,
}

impl Service<Request<Body>> for Pacing {
    type Response = Response<Body>;
    type Error = Abort;
    type Future = Answer;

    fn poll_ready(&mut self, context: &mut Context) -> Poll<Result<(), Abort>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request<Body>) -> Answer {
        let rpc = Rpc::at(request.uri().path());
        if !may_make_requests_beside_others(rpc) {
            return self.inner.call(request);
        }
        let inner = self.inner.clone();
        let receipts = self.receipts.clone();
        Box::pin(async move {
            receipts.before_sending(rpc, call_number(request.extensions())).await;
            inner.oneshot(request).await
        })
    }
}

fn may_make_requests_beside_others(rpc: Rpc) -> bool {
    use Rpc::*;
    matches!(
        rpc,
        ReadResource
            | PlanResourceChange
            | ApplyResourceChange
            | ImportResourceState
            | ReadDataSource
            | OpenEphemeralResource
    )
}

//! Reads the rest of a request that the provider has refused for its size, so that the recording has all of it.
//!
//! A provider refuses as soon as it has read the length, and Terraform stops sending once it has that answer.

use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt as _;
use journal::event::Abort;
use os::threads::lock;
use protocol::codes;
use tower::{Layer, ServiceExt as _, service_fn};

use crate::relay::{Body, Relay, bodies};

/// The request is whole in Terraform's memory, so this is only a guard.
const LONGEST_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct RefusedRequestLayer;

impl Layer<Relay> for RefusedRequestLayer {
    type Service = Relay;

    fn layer(&self, inner: Relay) -> Relay {
        Relay::new(service_fn(move |request| exchange(request, inner.clone())))
    }
}

async fn exchange(request: Request<Body>, inner: Relay) -> Result<Response<Body>, Abort> {
    let (head, body) = request.into_parts();
    let shared = Arc::new(Mutex::new(Some(body)));
    let response = inner.oneshot(Request::from_parts(head, Lent(shared.clone()).boxed_unsync())).await?;
    if bodies::grpc_status(response.headers()) == Some(codes::RESOURCE_EXHAUSTED) {
        let mut rest = lock(&shared).take().unwrap_or_default();
        let reading = async { while let Some(Ok(_)) = rest.frame().await {} };
        let _ = tokio::time::timeout(LONGEST_WAIT, reading).await;
    }
    Ok(response)
}

/// A body that gives nothing more once it has been taken back.
struct Lent(Arc<Mutex<Option<Body>>>);

impl http_body::Body for Lent {
    type Data = Bytes;
    type Error = Abort;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<bodies::Item>> {
        match lock(&self.0).as_mut() {
            Some(body) => Pin::new(body).poll_frame(context),
            None => Poll::Pending,
        }
    }

    fn is_end_stream(&self) -> bool {
        lock(&self.0).as_ref().is_some_and(Body::is_end_stream)
    }
}

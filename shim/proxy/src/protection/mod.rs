//! Under `--protect`, puts each change on the disk before the provider gets it, and its answer before the CLI does.

mod keeper;

use std::sync::Arc;

use http::{Request, Response};
use http_body_util::BodyExt as _;
use journal::event::Abort;
use keeper::Passing;
pub use keeper::{GRAPH_IS_KEPT, Keeper, ProtectionSettings};
use protocol::Rpc;
use tower::{Layer, ServiceExt as _, service_fn};

use crate::relay::{ArrivedAt, Body, Relay, bodies, call_number};

#[derive(Clone)]
pub struct ProtectionLayer(pub Arc<Keeper>);

impl Layer<Relay> for ProtectionLayer {
    type Service = Relay;

    fn layer(&self, inner: Relay) -> Relay {
        let keeper = self.0.clone();
        Relay::new(service_fn(move |request| keep(request, inner.clone(), keeper.clone())))
    }
}

async fn keep(request: Request<Body>, inner: Relay, keeper: Arc<Keeper>) -> Result<Response<Body>, Abort> {
    let is_a_change = Rpc::at(request.uri().path()) == Rpc::ApplyResourceChange;
    let Some(call) = call_number(request.extensions()).filter(|_| is_a_change) else {
        return inner.oneshot(request).await;
    };
    let arrived = request.extensions().get().map(|&ArrivedAt(position)| position);
    let (head, body) = request.into_parts();
    let (bytes, body) = read_whole(body).await;
    keeper.keep(Passing::Request { call, arrived, body: bytes }).await;

    let (head, body) = inner.oneshot(Request::from_parts(head, body)).await?.into_parts();
    let (bytes, body) = read_whole(body).await;
    keeper.keep(Passing::Response { call, body: bytes }).await;
    Ok(Response::from_parts(head, body))
}

/// Gives its bytes, and a body with the same frames and the same ending.
async fn read_whole(mut body: Body) -> (Vec<u8>, Body) {
    let (mut bytes, mut items) = (Vec::new(), Vec::new());
    while let Some(item) = body.frame().await {
        let data = item.as_ref().ok().and_then(|frame| frame.data_ref());
        let is_last = data.map(|data| bytes.extend_from_slice(data)).is_none();
        items.push(item);
        if is_last {
            break;
        }
    }
    (bytes, bodies::prepend(items, Body::default()))
}

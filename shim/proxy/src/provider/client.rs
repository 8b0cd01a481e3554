//! Puts calls to a provider with no Terraform.

use http_body_util::BodyExt as _;
use journal::event::{Abort, Exchange, Party};
use journal::ids::CallNumber;
use tower::{Layer as _, ServiceExt as _};

use super::{Provider, StartError};
use crate::fault::FaultLayer;
use crate::relay::{Relay, Upstream, bodies};

pub struct Client {
    service: Relay,
    protocol: u32,
}

pub struct Reply {
    pub body: bytes::Bytes,
    pub status: Option<u32>,
    /// That of the status.
    pub message: String,
}

impl Client {
    pub async fn connect(provider: &Provider) -> Result<Self, StartError> {
        let failed = |error| StartError::system("connect to the provider")(error);
        let socket = provider.dial().await.map_err(failed)?;
        let (notices, _unread) = tokio::sync::mpsc::unbounded_channel();
        let upstream = Upstream::connect(socket, Party::Provider, notices).await;
        let upstream = upstream.map_err(|abort| failed(std::io::Error::other(abort)))?;
        Ok(Self { service: Relay::new(upstream), protocol: provider.protocol })
    }

    pub(super) fn behind(self, faults: &FaultLayer) -> Self {
        Self { service: faults.layer(self.service), ..self }
    }

    /// `path` may be that of either protocol.
    pub fn call(&self, path: &str, body: Vec<u8>) -> impl Future<Output = Result<Reply, Abort>> + use<> {
        let request = bodies::grpc_request(&protocol::rpc::path_in(self.protocol, path), body);
        let service = self.service.clone();
        async move {
            let mut request = request?;
            // A fault can select API requests by the call that is open, and there is one at a time.
            request.extensions_mut().insert(Exchange::Call(CallNumber(1)));
            let (head, body) = service.oneshot(request).await?.into_parts();
            let body = body.collect().await?;
            let trailers = body.trailers().unwrap_or(&head.headers);
            let status = bodies::grpc_status(trailers);
            let message = bodies::grpc_message(trailers);
            Ok(Reply { body: body.to_bytes(), status, message })
        }
    }
}

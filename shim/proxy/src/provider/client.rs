//! Puts calls to a provider with no Terraform.

use facts::event::{Abort, Party};
use http_body_util::BodyExt as _;
use tower::ServiceExt as _;

use super::{Provider, StartError};
use crate::relay::{Upstream, bodies};

pub struct Client {
    upstream: Upstream,
    protocol: u32,
}

pub struct Reply {
    pub body: bytes::Bytes,
    pub status: Option<u32>,
}

impl Client {
    pub async fn connect(provider: &Provider) -> Result<Self, StartError> {
        let failed = |error| StartError::system("connect to the provider")(error);
        let socket = provider.dial().await.map_err(failed)?;
        let (notices, _unread) = tokio::sync::mpsc::unbounded_channel();
        let upstream = Upstream::connect(socket, Party::Provider, notices).await;
        Ok(Self {
            upstream: upstream.map_err(|abort| failed(std::io::Error::other(abort)))?,
            protocol: provider.protocol,
        })
    }

    /// `path` may be that of either protocol.
    pub async fn call(&self, path: &str, body: Vec<u8>) -> Result<Reply, Abort> {
        let request = bodies::grpc_request(&facts::protocol::rpc::path_in(self.protocol, path), body)?;
        let (head, body) = self.upstream.clone().oneshot(request).await?.into_parts();
        let body = body.collect().await?;
        let status = bodies::grpc_status(body.trailers().unwrap_or(&head.headers));
        Ok(Reply { body: body.to_bytes(), status })
    }
}

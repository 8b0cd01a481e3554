//! A service that can be called before it exists.

use http::Request;
use tokio::sync::watch;
use tower::{ServiceExt as _, service_fn};

use super::{Body, Relay, Upstream};
use crate::journal::event::{Abort, Party};

/// Starts `connecting` now. Calls wait for it, and end as it did if it fails.
pub fn deferred(connecting: impl Future<Output = Result<Upstream, Abort>> + Send + 'static) -> Relay {
    let (announce, connected) = watch::channel(None);
    tokio::spawn(async move { announce.send_replace(Some(connecting.await)) });
    Relay::new(service_fn(move |request: Request<Body>| {
        let mut connected = connected.clone();
        async move {
            let upstream = connected.wait_for(Option::is_some).await.ok().and_then(|upstream| upstream.clone());
            upstream.unwrap_or(Err(Abort::Lost { by: Party::Shim }))?.oneshot(request).await
        }
    }))
}

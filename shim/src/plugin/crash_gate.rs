//! Keeps a provider's death from Terraform until Terraform has had time to read its stack.
//!
//! Terraform prints only as much of a crash as it has read from stderr when it exits, which can be a moment after the
//! connection ends. Under us stderr takes the longer way of the two, so the stack would often be left out.

use std::time::Duration;

use facts::event::{Abort, Party};
use facts::protocol;
use http::Request;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tower::ServiceExt as _;

use crate::relay::{Body, Relay};

const READING_TIME: Duration = Duration::from_millis(100);
/// A provider that has dropped its connection and is still there after this long is not dying.
const PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct CrashGate {
    is_open: watch::Sender<bool>,
}

impl CrashGate {
    /// Opens the gate when Terraform asks for a shutdown, so that an ordinary end waits for nothing.
    pub fn watch(&self, service: Relay) -> Relay {
        let is_open = self.is_open.clone();
        Relay::new(service.map_request(move |request: Request<Body>| {
            if request.uri().path() == protocol::SHUTDOWN {
                is_open.send_replace(true);
            }
            request
        }))
    }

    /// For when the provider has exited, and all of its stderr has been passed on.
    pub async fn open_after_reading(&self) {
        if !*self.is_open.borrow() {
            sleep(READING_TIME).await;
            self.is_open.send_replace(true);
        }
    }

    pub async fn pass(self, ending: Abort) {
        if ending == (Abort::Lost { by: Party::Provider }) {
            let _ = timeout(PATIENCE, self.is_open.subscribe().wait_for(|&is_open| is_open)).await;
        }
    }
}

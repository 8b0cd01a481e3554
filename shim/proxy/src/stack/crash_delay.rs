//! Keeps a provider's death from Terraform until Terraform has had time to read its stack.
//!
//! Terraform prints only as much of a crash as it has read from stderr when it exits, which can be a moment after the
//! connection ends. Under us stderr takes the longer way of the two, so the stack would often be left out.

use std::time::Duration;

use http::Request;
use journal::event::Abort;
use protocol::Rpc;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use crate::relay::{Body, PROVIDER_GONE};

const READING_TIME: Duration = Duration::from_millis(100);
/// A provider that has dropped its connection and is still there after this long is not dying.
const LONGEST_DELAY: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct CrashDelay {
    is_over: watch::Sender<bool>,
}

impl CrashDelay {
    /// Ends the delay when Terraform asks for a shutdown, so that an ordinary end waits for nothing.
    pub fn shutdown_detector(&self) -> impl Fn(Request<Body>) -> Request<Body> + Clone + use<> {
        let is_over = self.is_over.clone();
        move |request| {
            if Rpc::at(request.uri().path()) == Rpc::Shutdown {
                is_over.send_replace(true);
            }
            request
        }
    }

    /// For when the provider has exited, and all of its stderr has been passed on.
    pub async fn end_after_reading_time(&self) {
        if !*self.is_over.borrow() {
            sleep(READING_TIME).await;
            self.is_over.send_replace(true);
        }
    }

    pub async fn before_closing(self, ending: Abort) {
        if ending == PROVIDER_GONE {
            let _ = timeout(LONGEST_DELAY, self.is_over.subscribe().wait_for(|&is_over| is_over)).await;
        }
    }
}

//! Travels with a request, and lets the layers see the streams that carry it on both connections.

use std::sync::{Arc, OnceLock};

use http::Extensions;
use journal::event::{Abort, Traffic};

use super::wire::WireStream;

/// Either stream is absent if its connection is not HTTP/2, and the callee's also if the request was never forwarded.
#[derive(Clone, Default)]
pub struct CallStreams {
    pub caller: Option<Arc<WireStream>>,
    pub callee: Arc<OnceLock<Arc<WireStream>>>,
}

impl CallStreams {
    pub fn of(extensions: &Extensions) -> Self {
        extensions.get().cloned().unwrap_or_default()
    }

    /// Why the caller stopped listening, if it did.
    pub fn caller_abort(&self) -> Option<Abort> {
        self.caller.as_ref()?.abort()
    }

    pub fn request(&self) -> Traffic {
        traffic(self.caller.as_ref(), self.callee.get())
    }

    pub fn response(&self) -> Traffic {
        traffic(self.callee.get(), self.caller.as_ref())
    }
}

fn traffic(sender: Option<&Arc<WireStream>>, receiver: Option<&Arc<WireStream>>) -> Traffic {
    let stalled = receiver.map_or(0, |stream| stream.stalled());
    Traffic { stalled, ..sender.map(|stream| stream.received()).unwrap_or_default() }
}

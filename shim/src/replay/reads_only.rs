//! Lets a data source send the real API only requests that change nothing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use facts::api_exchange::Message;
use proxy::api::Gate;

#[derive(Default)]
pub struct ReadsOnly {
    /// A provider logs in with a POST, and its configuration is sent without any option.
    is_configuring: AtomicBool,
    has_held_back: AtomicBool,
}

impl ReadsOnly {
    pub fn begin_call(&self, is_configuration: bool) {
        self.is_configuring.store(is_configuration, Relaxed);
        self.has_held_back.store(false, Relaxed);
    }

    /// During the latest call.
    pub fn has_held_back(&self) -> bool {
        self.has_held_back.load(Relaxed)
    }
}

impl Gate for ReadsOnly {
    fn admits(&self, _: &str, _: u16, request: Option<&Message>) -> bool {
        let is_admitted = request.is_some_and(|request| request.head.only_reads() || self.is_configuring.load(Relaxed));
        self.has_held_back.fetch_or(!is_admitted, Relaxed);
        is_admitted
    }
}

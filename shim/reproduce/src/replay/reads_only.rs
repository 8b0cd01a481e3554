//! Lets a provider send the real API only requests that change nothing.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use journal::api_exchange::Message;
use proxy::api::Gate;

#[derive(Default)]
pub struct ReadsOnly {
    admits_unreadable: bool,
    /// A provider logs in with a POST, and its configuration is sent without any option.
    is_configuring: AtomicBool,
    has_held_back: AtomicBool,
}

impl ReadsOnly {
    pub fn new(admits_unreadable: bool) -> Self {
        Self { admits_unreadable, ..Self::default() }
    }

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
        let may_log_in = |request: &Message| request.head.method == "POST" && self.is_configuring.load(Relaxed);
        let is_admitted = request.map_or(self.admits_unreadable, |it| it.head.only_reads() || may_log_in(it));
        self.has_held_back.fetch_or(!is_admitted, Relaxed);
        is_admitted
    }
}

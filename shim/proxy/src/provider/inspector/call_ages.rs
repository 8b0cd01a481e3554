//! How long the open calls of a launch have been open.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use journal::ids::CallNumber;
use os::threads::lock;

#[derive(Clone, Default)]
pub struct CallAges(Arc<Mutex<BTreeMap<CallNumber, Instant>>>);

/// The call counts until this is dropped.
pub struct OpenCall {
    ages: CallAges,
    call: CallNumber,
}

impl CallAges {
    pub fn begin(&self, call: CallNumber) -> OpenCall {
        lock(&self.0).insert(call, Instant::now());
        OpenCall { ages: self.clone(), call }
    }

    pub fn oldest(&self) -> Option<Duration> {
        lock(&self.0).values().next().map(Instant::elapsed)
    }
}

impl Drop for OpenCall {
    fn drop(&mut self) {
        lock(&self.ages.0).remove(&self.call);
    }
}

//! Holds on to the bodies of calls, within a bound, in case a text comes to quote their values.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use journal::ids::CallNumber;
use journal::masking::Values;
use os::threads::lock;
use protocol::message::Side;
use protocol::{Rpc, framing};

const LARGEST_BODY: usize = 16 * 1024 * 1024;
/// Beyond this in all, only small bodies are held.
const MOST_BYTES_HELD: usize = 64 * 1024 * 1024;
const SMALL_BODY: usize = 256 * 1024;
/// Of the calls that have been answered.
const MOST_RECENT_BYTES: usize = 256 * 1024;
const MOST_CUT_OFF: usize = 256;

pub struct HeldCall {
    pub rpc: Rpc,
    pub protocol: u32,
    bodies: Mutex<[Vec<u8>; 2]>,
    /// A body was too large, so not all of its values are known.
    is_cut: AtomicBool,
    has_ended: AtomicBool,
    /// Once it has ended, and they have been asked for.
    pub values: OnceLock<Arc<Values>>,
    bytes_held: Arc<AtomicUsize>,
}

impl HeldCall {
    pub fn add(&self, side: Side, data: &[u8]) {
        if self.is_cut() {
            return;
        }
        let body = &mut lock(&self.bodies)[side as usize];
        let declared = framing::declared_length(if body.is_empty() { data } else { body }).unwrap_or(0);
        let size = declared.max(body.len() + data.len());
        let is_crowded = self.bytes_held.load(Ordering::Relaxed) > MOST_BYTES_HELD;
        if size > LARGEST_BODY || (size > SMALL_BODY && is_crowded) {
            return self.is_cut.store(true, Ordering::Relaxed);
        }
        if body.is_empty() {
            body.reserve_exact(size + framing::PREFIX);
        }
        body.extend_from_slice(data);
        self.bytes_held.fetch_add(data.len(), Ordering::Relaxed);
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Ordering::Relaxed)
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::Acquire)
    }

    /// A copy, so that the relay never waits for whoever reads them.
    pub fn bodies(&self) -> [Vec<u8>; 2] {
        lock(&self.bodies).clone()
    }

    fn bytes(&self) -> usize {
        lock(&self.bodies).iter().map(Vec::len).sum()
    }
}

impl Drop for HeldCall {
    fn drop(&mut self) {
        self.bytes_held.fetch_sub(self.bytes(), Ordering::Relaxed);
    }
}

#[derive(Default)]
pub struct HeldCalls {
    open: BTreeMap<CallNumber, Arc<HeldCall>>,
    /// The one that configured the provider, on whose values any later call may draw.
    configuration: Option<Arc<HeldCall>>,
    /// The report of the crash that cut these off comes after their end.
    cut_off: VecDeque<Arc<HeldCall>>,
    /// Each with its bytes, the newest first.
    recent: VecDeque<(Arc<HeldCall>, usize)>,
    recent_bytes: usize,
    bytes_held: Arc<AtomicUsize>,
}

impl HeldCalls {
    pub fn begin(&mut self, number: CallNumber, rpc: Rpc, protocol: u32) -> Arc<HeldCall> {
        let call = Arc::new(HeldCall {
            rpc,
            protocol,
            bodies: Mutex::default(),
            is_cut: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            values: OnceLock::new(),
            bytes_held: self.bytes_held.clone(),
        });
        if rpc == Rpc::ConfigureProvider {
            self.configuration = Some(call.clone());
        }
        self.open.insert(number, call.clone());
        call
    }

    pub fn end(&mut self, number: CallNumber, was_answered: bool) {
        let Some(call) = self.open.remove(&number) else { return };
        call.has_ended.store(true, Ordering::Release);
        if !was_answered {
            self.cut_off.push_front(call);
            return self.cut_off.truncate(MOST_CUT_OFF);
        }
        // An empty call takes memory too.
        let bytes = call.bytes() + size_of::<HeldCall>();
        if bytes > MOST_RECENT_BYTES {
            return;
        }
        self.recent_bytes += bytes;
        self.recent.push_front((call, bytes));
        while self.recent_bytes > MOST_RECENT_BYTES {
            self.recent_bytes -= self.recent.pop_back().map_or(self.recent_bytes, |(_, bytes)| bytes);
        }
    }

    pub fn open(&self, number: CallNumber) -> Option<Arc<HeldCall>> {
        self.open.get(&number).cloned()
    }

    pub fn all_open(&self) -> Vec<Arc<HeldCall>> {
        self.open.values().cloned().collect()
    }

    pub fn configuration(&self) -> Option<Arc<HeldCall>> {
        self.configuration.clone()
    }

    pub fn cut_off(&self) -> impl Iterator<Item = Arc<HeldCall>> {
        self.cut_off.iter().cloned()
    }

    pub fn recent(&self) -> impl Iterator<Item = Arc<HeldCall>> {
        self.recent.iter().map(|(call, _)| call.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_newest_answered_calls_stay_and_a_huge_body_is_never_held() {
        let mut calls = HeldCalls::default();
        for number in (0..1000).map(CallNumber) {
            calls.begin(number, Rpc::ReadResource, 6).add(Side::Request, &framing::frame(&[0; 1000]));
            calls.end(number, true);
        }
        let held = calls.bytes_held.load(Ordering::Relaxed);
        assert!((MOST_RECENT_BYTES / 2..MOST_RECENT_BYTES).contains(&held), "{held}");

        let huge = calls.begin(CallNumber(1000), Rpc::ReadResource, 6);
        huge.add(Side::Request, &[0, 2, 0, 0, 0, 1]);
        assert!(huge.is_cut() && calls.bytes_held.load(Ordering::Relaxed) == held);
    }
}

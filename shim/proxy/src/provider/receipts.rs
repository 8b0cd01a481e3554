//! Pairs each call with the line in which the provider logs that it has received it.
//!
//! That line has the id under which the provider logs the call's API requests, and nothing else of the call but its
//! RPC. So the two can be paired only while no other call of that RPC is on its way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use facts::ids::CallNumber;
use facts::protocol::Rpc;
use os::threads::lock;
use tokio::sync::Notify;

/// So many calls of each RPC are sent apart in any case, which shows whether they make API requests.
const TRIAL_CALLS: u32 = 24;
const LONGEST_WAIT: Duration = Duration::from_millis(250);

#[derive(Clone, Default)]
pub struct Receipts(Arc<Shared>);

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    line_came: Notify,
    /// Keeps the waiting calls in their order.
    queue: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    /// Known once the provider has logged a receipt.
    log_reader: Option<Thread>,
    is_call_waiting: bool,
    rpcs: HashMap<Rpc, Account>,
}

#[derive(Default)]
struct Account {
    sent: u32,
    /// Sent, with no line yet.
    on_their_way: u32,
    /// The call on its way, if there is one and it is known which.
    only: Option<CallNumber>,
    makes_requests: bool,
    /// A line did not come in time. Nothing waits until all have come.
    is_behind: bool,
    /// A line came with no call on its way, so they do not count calls.
    is_unreliable: bool,
}

impl Receipts {
    /// Waits, where that is of use, until the provider has logged the last call of this RPC.
    pub async fn before_sending(&self, rpc: Rpc, call: Option<CallNumber>) {
        let _first_in_line = self.0.queue.lock().await;
        let came_in_time = tokio::time::timeout(LONGEST_WAIT, self.way_is_clear(rpc)).await.is_ok();
        let mut state = lock(&self.0.state);
        state.is_call_waiting = false;
        let account = state.rpcs.entry(rpc).or_default();
        account.is_behind |= !came_in_time;
        account.sent = account.sent.saturating_add(1);
        account.on_their_way = account.on_their_way.saturating_add(1);
        account.only = call.filter(|_| account.on_their_way == 1);
    }

    async fn way_is_clear(&self, rpc: Rpc) {
        while self.must_wait(rpc) {
            self.0.line_came.notified().await;
        }
    }

    fn must_wait(&self, rpc: Rpc) -> bool {
        let mut state = lock(&self.0.state);
        let (Some(reader), Some(account)) = (&state.log_reader, state.rpcs.get(&rpc)) else { return false };
        let is_of_use = account.makes_requests || account.sent < TRIAL_CALLS;
        if account.on_their_way == 0 || !is_of_use || account.is_behind || account.is_unreliable {
            return false;
        }
        reader.unpark();
        state.is_call_waiting = true;
        true
    }

    /// While this holds, the log is to be read with no rest.
    pub fn is_call_waiting(&self) -> bool {
        lock(&self.0.state).is_call_waiting
    }

    /// For the thread that reads the log. Gives the call that the line is about, if that is certain.
    pub fn note_receipt(&self, rpc: Rpc) -> Option<CallNumber> {
        let mut state = lock(&self.0.state);
        state.log_reader.get_or_insert_with(thread::current);
        let is_call_waiting = state.is_call_waiting;
        let account = state.rpcs.get_mut(&rpc)?;
        account.is_unreliable |= account.on_their_way == 0;
        account.on_their_way = account.on_their_way.saturating_sub(1);
        account.is_behind &= account.on_their_way > 0;
        if is_call_waiting {
            self.0.line_came.notify_one();
        }
        account.only.take().filter(|_| !account.is_unreliable)
    }

    pub fn note_api_request(&self, rpc: Rpc) {
        if let Some(account) = lock(&self.0.state).rpcs.get_mut(&rpc) {
            account.makes_requests = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const READ: Rpc = Rpc::ReadResource;

    #[tokio::test(start_paused = true)]
    async fn a_call_waits_for_the_line_of_the_one_before() {
        let receipts = Receipts::default();
        receipts.note_receipt(Rpc::ConfigureProvider);
        receipts.before_sending(READ, Some(CallNumber(1))).await;
        let line = async {
            tokio::time::sleep(LONGEST_WAIT / 2).await;
            receipts.note_receipt(READ)
        };
        let ((), first) = tokio::join!(receipts.before_sending(READ, Some(CallNumber(2))), line);
        assert_eq!([first, receipts.note_receipt(READ)], [Some(CallNumber(1)), Some(CallNumber(2))]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_line_that_never_comes_costs_one_wait_and_pairs_nothing() {
        let receipts = Receipts::default();
        receipts.note_receipt(Rpc::ConfigureProvider);
        receipts.before_sending(READ, Some(CallNumber(1))).await;
        let started = tokio::time::Instant::now();
        for call in 2..10 {
            receipts.before_sending(READ, Some(CallNumber(call))).await;
            assert_eq!(receipts.note_receipt(READ), None);
        }
        assert_eq!(started.elapsed(), LONGEST_WAIT);
    }
}

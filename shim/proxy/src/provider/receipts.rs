//! Pairs each call with the line in which the provider logs that it has received it.
//!
//! That line has the id under which the provider logs the call's API requests, and nothing else of the call but its
//! RPC. So the two can be paired only while no other call of that RPC is on its way.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Duration;

use journal::ids::CallNumber;
use os::threads::lock;
use protocol::Rpc;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::WaitBudget;

/// So many calls of each RPC are sent apart in any case, which shows whether they make API requests.
const TRIAL_CALLS: u32 = 24;
/// With a budget, and with none.
const BRIEF_WAIT: Duration = Duration::from_millis(4);
const LONGEST_WAIT: Duration = Duration::from_millis(250);
/// A timer can be this late.
const TIMER_STEP: Duration = Duration::from_millis(1);

#[derive(Clone, Default)]
pub struct Receipts(Arc<Shared>);

#[derive(Default)]
struct Shared {
    budget: Option<WaitBudget>,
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
    pub fn within(budget: WaitBudget) -> Self {
        Self(Arc::new(Shared { budget: Some(budget), ..Shared::default() }))
    }

    /// Waits, where that is of use, until the provider has logged the last call of this RPC.
    pub async fn before_sending(&self, rpc: Rpc, call: Option<CallNumber>) {
        let arrived = Instant::now();
        // Those ahead in the line arrived earlier, so they give up before this one would.
        let _first_in_line = self.0.queue.lock().await;
        let came_in_time = !self.must_wait(rpc) || self.wait_for_line(rpc, arrived).await;
        let mut state = lock(&self.0.state);
        state.is_call_waiting = false;
        let account = state.rpcs.entry(rpc).or_default();
        account.is_behind |= !came_in_time;
        account.sent = account.sent.saturating_add(1);
        account.on_their_way = account.on_their_way.saturating_add(1);
        account.only = call.filter(|_| account.on_their_way == 1);
    }

    /// Says whether it came. Only the first in line waits here, so the budget counts each moment once.
    async fn wait_for_line(&self, rpc: Rpc, arrived: Instant) -> bool {
        let began = Instant::now();
        let deadline = match &self.0.budget {
            Some(budget) => (arrived + BRIEF_WAIT).min(began + budget.left().saturating_sub(TIMER_STEP)),
            None => arrived + LONGEST_WAIT,
        };
        if deadline <= began {
            return false;
        }
        let way_is_clear = async {
            while self.must_wait(rpc) {
                self.0.line_came.notified().await;
            }
        };
        let came = tokio::time::timeout_at(deadline, way_is_clear).await.is_ok();
        if let Some(budget) = &self.0.budget {
            budget.spend(began.elapsed());
        }
        came
    }

    fn must_wait(&self, rpc: Rpc) -> bool {
        let mut state = lock(&self.0.state);
        let (Some(reader), Some(account)) = (&state.log_reader, state.rpcs.get(&rpc)) else { return false };
        // Few plans make a request, and the budget is better spent on the applies that follow them.
        let is_on_trial = account.sent < TRIAL_CALLS && rpc != Rpc::PlanResourceChange;
        let is_of_use = account.makes_requests || is_on_trial;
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

    /// Rounds of ten calls at once, of which the provider logs one every 3 ms. Gives the longest wait in each.
    async fn waits_with_a_budget(command_age: Duration, rounds: usize) -> Vec<Duration> {
        let receipts = Receipts::within(WaitBudget::new().0);
        receipts.note_receipt(Rpc::ConfigureProvider);
        tokio::time::sleep(command_age).await;
        let mut waits = Vec::new();
        for _ in 0..rounds {
            let arrived = Instant::now();
            let mut calls = tokio::task::JoinSet::new();
            for receipts in vec![receipts.clone(); 10] {
                calls.spawn(async move {
                    receipts.before_sending(READ, None).await;
                    receipts.note_api_request(READ);
                    arrived.elapsed()
                });
            }
            for _ in 0..10 {
                tokio::time::sleep(Duration::from_millis(3)).await;
                receipts.note_receipt(READ);
            }
            waits.extend(calls.join_all().await.into_iter().max());
        }
        waits
    }

    #[tokio::test(start_paused = true)]
    async fn by_default_no_call_waits_long_however_many_are_ahead_of_it() {
        assert_eq!(waits_with_a_budget(Duration::from_secs(60), 3).await, [BRIEF_WAIT; 3]);
    }

    #[tokio::test(start_paused = true)]
    async fn by_default_all_waiting_stays_within_a_hundredth_of_the_command() {
        let started = Instant::now();
        let waited: Duration = waits_with_a_budget(Duration::ZERO, 200).await.into_iter().sum();
        assert!((started.elapsed() / 200..=started.elapsed() / 100).contains(&waited), "{waited:?}");
    }
}

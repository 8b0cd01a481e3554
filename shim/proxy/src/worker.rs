//! The one way in which a layer gets work done that may block or break: on another thread, behind a guard.
//!
//! The relay has a single thread, so whatever blocks it holds up every call. `clippy.toml` beside this crate's manifest
//! therefore forbids files, sleeping and bare threads, except in the modules that say why they may.
#![expect(clippy::disallowed_methods, reason = "this is where threads start")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::Thread;
use std::time::Duration;

use journal::Journal;
use tokio::sync::oneshot;

/// Does the work, and counts a panic in it as a loss. `owner` is the part of tfshim whose work it is.
pub fn guard<T>(owner: &str, journal: &Journal, work: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(work)).inspect_err(|_| journal.lose(&format!("a bug in tfshim's {owner}"))).ok()
}

/// `None` if the system has no thread to give.
pub fn spawn(owner: &'static str, journal: &Journal, work: impl FnOnce() + Send + 'static) -> Option<Thread> {
    let journal = journal.clone();
    let thread = os::threads::spawn(owner, move || guard(owner, &journal, work));
    Some(thread.ok()?.thread().clone())
}

type Job<State> = Box<dyn FnOnce(&mut State) + Send>;

/// Keeps a state on a thread of its own, and does jobs on it in order. After a panic it does none.
pub struct Worker<State> {
    jobs: mpsc::Sender<Job<State>>,
    owner: &'static str,
    journal: Journal,
    patience: Duration,
    /// Set while it is busy with a job that nobody waits for any more.
    is_stuck: Arc<AtomicBool>,
}

impl<State: Send + 'static> Worker<State> {
    /// `patience` is the longest that a call may wait for it.
    pub fn start(owner: &'static str, journal: &Journal, patience: Duration, mut state: State) -> Arc<Self> {
        let (jobs, inbox) = mpsc::channel::<Job<State>>();
        spawn(owner, journal, move || inbox.into_iter().for_each(|job| job(&mut state)));
        Arc::new(Self { jobs, owner, journal: journal.clone(), patience, is_stuck: Arc::default() })
    }

    pub fn tell(&self, job: impl FnOnce(&mut State) + Send + 'static) {
        let _ = self.jobs.send(Box::new(job));
    }

    /// `None` if the worker is broken or stuck. The caller then does without it.
    pub async fn ask<T: Send + 'static>(&self, job: impl FnOnce(&mut State) -> T + Send + 'static) -> Option<T> {
        if self.is_stuck.load(Ordering::Relaxed) {
            return None;
        }
        let Ok(answer) = tokio::time::timeout(self.patience, self.insist(job)).await else {
            self.is_stuck.store(true, Ordering::Relaxed);
            self.journal.lose(&format!("tfshim's {} did not answer in time", self.owner));
            let is_stuck = self.is_stuck.clone();
            self.tell(move |_| is_stuck.store(false, Ordering::Relaxed));
            return None;
        };
        answer
    }

    /// Waits with no limit, for where to do without would fail a call or let a harmful one through.
    pub async fn insist<T: Send + 'static>(&self, job: impl FnOnce(&mut State) -> T + Send + 'static) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.tell(|state| drop(reply.send(job(state))));
        answer.await.ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_worker_that_has_panicked_gives_no_answers() {
        let worker = Worker::start("test", &Journal::default(), Duration::from_secs(600), 1);
        worker.tell(|number| *number += 1);
        assert_eq!(worker.ask(|number| *number).await, Some(2));
        assert_eq!(worker.ask(|_| -> u8 { panic!() }).await, None);
        assert_eq!(worker.ask(|number| *number).await, None);
    }

    #[tokio::test]
    async fn a_stuck_worker_is_waited_for_once_and_asked_again_when_it_is_free() {
        let worker = Worker::start("test", &Journal::default(), Duration::from_millis(50), 0);
        let (release, blocked) = mpsc::channel::<()>();
        assert_eq!(worker.ask(move |_| blocked.recv().is_ok()).await, None);
        assert_eq!(worker.ask(|jobs| *jobs += 1).await, None);
        let (waited, ()) = tokio::join!(worker.insist(|jobs| *jobs), async {
            tokio::time::sleep(Duration::from_millis(100)).await;
            drop(release);
        });
        assert_eq!(waited, Some(0));
        assert!(!worker.is_stuck.load(Ordering::Relaxed));
    }
}

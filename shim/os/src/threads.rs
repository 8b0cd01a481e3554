//! Threads, locks and the async runtime.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

/// Locks a mutex even if a panic poisoned it: a broken observer must not take the relay down with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The thread stays in the caller's span of the debug log.
pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> io::Result<JoinHandle<T>> {
    let span = tracing::Span::current();
    thread::Builder::new().name(name.to_owned()).spawn(move || span.in_scope(work))
}

/// Does two pieces of work on two threads, or one after the other if the system has no thread to give.
pub fn side_by_side<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    thread::scope(|scope| {
        let beside = thread::Builder::new().spawn_scoped(scope, &second);
        let first_result = first();
        let second_result = match beside {
            Ok(thread) => thread.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload)),
            Err(_) => second(),
        };
        (first_result, second_result)
    })
}

/// A runtime on the calling thread. One is enough for a relay, and children are tied to the main thread.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

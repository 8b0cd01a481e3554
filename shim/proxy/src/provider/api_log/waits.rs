//! Reads the lines in which a provider says that it waits: for a state, for a lock, or to connect again.

use std::collections::HashMap;
use std::hash::{BuildHasher as _, RandomState};

use journal::event::Event;
use memchr::memmem;
use protocol::api_answer::is_name_of_state;
use protocol::dial_failure::{self, DialFailure};

use super::requests::MOST_UNANSWERED;

const WAITER: &str = "Waiting for state to become: [";
/// The plugin SDK's helper for retries waits for this, which is no state of the API's.
const RETRY_STATE: &str = "success";
const MOST_STATES: usize = 8;
/// The start of a line is enough, also for an error that quotes a URL.
const LONGEST_MESSAGE: usize = 4096;

#[derive(Default)]
pub struct WaitReader {
    /// By the hash of a lock's name, how many hold it or want it.
    locks: HashMap<u32, usize>,
    /// The same, for those that had to wait.
    waiting: HashMap<u32, usize>,
    hasher: RandomState,
}

impl WaitReader {
    pub fn read(&mut self, message: &str) -> Vec<Event> {
        let event = match message.strip_prefix(WAITER) {
            Some(states) => wanted_states(states),
            None => self.read_lock(message).or_else(|| dial_failure_in(message.as_bytes())),
        };
        event.into_iter().collect()
    }

    /// The lines of `MutexKV`, which many providers have copied. A lock that is free at once leaves no event.
    fn read_lock(&mut self, message: &str) -> Option<Event> {
        let (verb, name) = message.split_once(" \"")?;
        let lock = self.hasher.hash_one(name) as u32;
        match verb {
            "Locking" if self.locks.len() < MOST_UNANSWERED => {
                let users = self.locks.entry(lock).or_default();
                *users += 1;
                if *users == 1 {
                    return None;
                }
                *self.waiting.entry(lock).or_default() += 1;
                Some(Event::LockWait { lock, is_over: false })
            }
            "Locked" => take_one(&mut self.waiting, lock).then_some(Event::LockWait { lock, is_over: true }),
            "Unlocked" => {
                take_one(&mut self.locks, lock);
                None
            }
            _ => None,
        }
    }
}

/// Says whether there was one.
fn take_one(counts: &mut HashMap<u32, usize>, lock: u32) -> bool {
    let Some(count) = counts.remove(&lock) else { return false };
    if count > 1 {
        counts.insert(lock, count - 1);
    }
    true
}

fn wanted_states(list: &str) -> Option<Event> {
    let states = list.trim_end().strip_suffix(']')?.split(' ');
    let kept = states.filter(|&state| state != RETRY_STATE && is_name_of_state(state));
    let kept: Vec<_> = kept.take(MOST_STATES).map(String::from).collect();
    (!kept.is_empty()).then_some(Event::WaitsForState(kept))
}

pub fn begins_a_wait(message: &[u8]) -> bool {
    [WAITER, "Locking ", "Locked ", "Unlocked "].iter().any(|words| message.starts_with(words.as_bytes()))
}

pub fn dial_failure_in(message: &[u8]) -> Option<Event> {
    let message = &message[..message.len().min(LONGEST_MESSAGE)];
    memmem::find(message, dial_failure::MARKER.as_bytes())?;
    DialFailure::in_error(&String::from_utf8_lossy(message)).map(Event::DialFailed)
}

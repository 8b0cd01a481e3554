//! Small pieces with no knowledge of Terraform, used on both sides of the journal.

pub mod clock;
pub mod files;
pub mod inert_json;
pub mod lines;
pub mod pump;
pub mod scratch;
pub mod stored_path;
#[cfg(test)]
pub mod testing;
pub mod text;
pub mod token;
pub mod trace_context;
pub mod units;

use std::error::Error;
use std::io::Write as _;
use std::sync::{Mutex, MutexGuard, PoisonError};

use aws_lc_rs::digest;

/// Locks a mutex even if a panic poisoned it: a broken observer must not take the relay down with it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does two pieces of work on two threads, or one after the other if the system has no thread to give.
pub fn side_by_side<A, B: Send>(first: impl FnOnce() -> A, second: impl Fn() -> B + Sync) -> (A, B) {
    std::thread::scope(|scope| match std::thread::Builder::new().spawn_scoped(scope, &second) {
        Ok(beside) => (first(), beside.join().unwrap_or_else(|payload| std::panic::resume_unwind(payload))),
        Err(_) => (first(), second()),
    })
}

/// Tells the user something on stderr. A closed stderr is no reason to stop.
pub fn say(message: impl std::fmt::Display) {
    let line = format!("tfshim: {}\n", text::printable_lines(&message.to_string()));
    let _ = std::io::stderr().write_all(line.as_bytes());
}

/// An error followed by those of its causes that it does not already quote.
pub fn describe(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The first `bytes` bytes of a SHA-256 digest, in hexadecimal.
pub fn fingerprint(data: impl AsRef<[u8]>, bytes: usize) -> String {
    hex::encode(&digest::digest(&digest::SHA256, data.as_ref()).as_ref()[..bytes])
}

/// Random hexadecimal digits for names and trace ids. Not for keys.
pub fn random_hex(bytes: usize) -> String {
    // `RandomState` is seeded by the operating system, so processes that start together still differ.
    let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), clock::now());
    let mut random = fastrand::Rng::with_seed(seed);
    hex::encode((0..bytes).map(|_| random.u8(..)).collect::<Vec<_>>())
}

/// Hexadecimal digits that nobody can guess.
pub fn secret() -> std::io::Result<String> {
    let mut bytes = [0; 16];
    aws_lc_rs::rand::fill(&mut bytes).map_err(|_| std::io::Error::other("the system has no randomness to give"))?;
    Ok(hex::encode(bytes))
}

/// The candidate that `word` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&word, &candidate.to_lowercase()), candidate))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

/// The value of a variable, unless it is unset or empty.
pub fn variable(name: &str) -> Option<std::ffi::OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}

/// Like [`variable`], for values that are text.
pub fn text_variable(name: &str) -> Option<String> {
    variable(name).map(|value| value.to_string_lossy().trim().to_owned()).filter(|value| !value.is_empty())
}

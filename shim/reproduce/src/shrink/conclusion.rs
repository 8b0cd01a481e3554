//! How a search ends.

use os::signal::Signal;

use super::job::ShrinkError;

/// Why a search ended early.
#[derive(Debug)]
pub enum Stop {
    Interrupted(Signal),
    TooManyTries,
    /// An object could not be destroyed.
    Leftover,
    /// Nothing was learned from the tries that could be sent.
    Withheld,
    Trouble(ShrinkError),
}

#[derive(Debug)]
pub enum Conclusion {
    Shrunk,
    /// The recorded request itself did not fail so each time.
    DoesNotRepeat,
    /// A smaller request failed once, and not when it was sent again, or the other way round.
    Unsteady,
    NotTheRequest,
    Stopped(Stop),
}

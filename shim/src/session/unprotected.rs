//! Tells the user that `--protect` cannot keep its promise.

use journal::Journal;
use journal::event::Event;

use crate::messages::say;

pub fn warning(reason: &str) -> String {
    format!("this apply goes on unprotected, because {reason}")
}

pub fn warn(reason: String, journal: &Journal) {
    say(warning(&reason));
    // The CLI's own words may quote a value.
    journal.record(Event::Unprotected {
        reason: reason.lines().next().unwrap_or_default().trim_end_matches(':').to_owned(),
    });
}

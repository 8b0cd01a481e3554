//! The creates, updates and deletes of a command, and whether its log shows that they were saved.

use journal::Outcome;
use protocol::Rpc;

use super::{Call, Command, Run};

pub fn of<'a>(run: &'a Run, command: &'a Command) -> impl Iterator<Item = &'a Call> {
    let calls = run.launches_of(command).flat_map(|launch| run.calls_of(launch));
    calls.filter(|call| call.rpc == Rpc::ApplyResourceChange && call.subject.change.is_some())
}

/// Whether the CLI began to save its state after it had the answer. With no log, only a success shows that.
pub fn was_saved(command: &Command, call: &Call) -> bool {
    let answered_at = call.end.as_ref().and_then(|end| end.log);
    match answered_at.zip(command.last_save) {
        Some((answered_at, saved_at)) => answered_at <= saved_at,
        None => command.succeeded(),
    }
}

/// What the state may lack of a command, as far as its journal tells.
#[derive(Default)]
pub struct AtRisk<'a> {
    /// They succeeded after the last save.
    pub unsaved: Vec<&'a Call>,
    /// The provider never answered them, or was told to give them up.
    pub unanswered: Vec<&'a Call>,
}

impl<'a> AtRisk<'a> {
    pub fn add(&mut self, run: &'a Run, command: &'a Command) {
        for call in of(run, command) {
            match call.outcome {
                Outcome::Ok if was_saved(command, call) => {}
                Outcome::Ok => self.unsaved.push(call),
                Outcome::Diagnostics if !call.was_answered_at_deadline() && !run.was_interrupted(call) => {}
                _ => self.unanswered.push(call),
            }
        }
    }
}

//! The provider sleeps, with no request in between, in a function that is named for a rate limit.

use protocol::go_code;
use text::units::duration;

use super::inside;
use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Case;
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::inspection::{Wait, own_frames};

pub(in crate::findings) const RULE: Rule =
    Rule { name: NAME, severity: Level::Error, find: Finder::WhySlow(diagnose), cause: injection::never };

const NAME: &str = "api-throttled";
const ADVICE: &str = "wait for the limit to reset, or use credentials with a limit of their own.";

fn diagnose(case: &Case) -> Option<Diagnosis> {
    let stay = case.profile.0.iter().find(|stay| stay.wait == Wait::Pause && case.is_explained_by(stay.time))?;
    // Between the requests of a poll or a retry, there is a pause too.
    let last = case.last()?;
    let has_spoken = |flow: os::inspect::Flow| flow.since_sent < (last.at - case.call.from) / 2;
    if case.inspections.len() < 2 || last.connections().iter().any(|it| it.socket.flow.is_some_and(has_spoken)) {
        return None;
    }
    let frame = *own_frames(stay.stack).first().filter(|frame| go_code::is_named_for_a_rate_limit(&frame.function))?;
    let cause = format!("the provider sleeps until a rate limit resets, in {}", inside::frame(frame));
    let diagnosis = Diagnosis::new(cause, ADVICE).likely("run with --provider-log, which shows the API's last answer.");
    let evidence = format!("For {} it has been in a pause in {}.", duration(stay.time), inside::place(stay.stack));
    Some(diagnosis.because(evidence).may_be_healthy().certain_if(case.surely_waits(&[Wait::Pause])))
}

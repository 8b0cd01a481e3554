//! An earlier run created the object, and was killed before the state had it.
//! You see: `already exists`, on the retry of an apply that was killed.

use protocol::Change;

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Failure;
use crate::findings::{Finder, Level, Rule, injection};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "created-earlier",
    severity: Level::Error,
    find: Finder::WhyFailed(diagnose),
    cause: injection::by_status,
};

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let call = failure.call;
    if call.subject.change != Some(Change::Create) || !failure.says_that_it_exists() {
        return None;
    }
    let earlier = &failure.run.command_of(failure.launch)?.created_earlier;
    let addresses = Vec::from_iter(call.address.iter().chain(call.possible_addresses.iter()));
    let runs: Option<Vec<_>> = addresses.into_iter().map(|address| earlier.get(address)).collect();
    let run = *runs?.first()?;
    let diagnosis = Diagnosis::new(
        format!("run {run} created that object, and ended before the state had it"),
        format!("run `tfshim recover {run}`, which lists all that the state lacks and how to put it in."),
    );
    let diagnosis =
        diagnosis.because(format!("Run {run} sent a create for the same address, and did not end in order."));
    Some(diagnosis.likely("see at the service whether the object was made at the time of that run."))
}

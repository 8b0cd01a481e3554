//! A resource got another provider of the same name than the one that you configured, as a module does that has no
//! `required_providers`.
//! You see: Any error, in a module whose resources work elsewhere.

use journal::Outcome;

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Failure;
use crate::findings::{Finder, Level, Rule, account, injection};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "other-provider", severity: Level::Error, find: Finder::WhyFailed(diagnose), cause: injection::never };

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let (run, launch, company) = (failure.run, failure.launch, failure.company());
    let name = |address: &str| address.rsplit('/').next().map(String::from);
    let namesakes = run.launches.iter().filter(|other| other.start.command == launch.start.command);
    let mut namesakes = namesakes
        .filter(|other| other.provider() != launch.provider() && name(other.provider()) == name(launch.provider()));
    let (configured, arguments) =
        namesakes.find_map(|other| Some((other, company.arguments_of(other).filter(|set| !set.is_empty())?)))?;
    // One that has changed something is set up by its environment.
    let has_worked = run.calls_of(launch).any(|call| call.rpc.changes_things() && call.outcome == Outcome::Ok);
    if !company.arguments_of(launch)?.is_empty() || has_worked || !failure.may_have_asked_its_api() {
        return None;
    }
    let cause = format!("it got {} with no configuration, and not {}", launch.provider(), configured.provider());
    let advice =
        format!("add `source = \"{}\"` to `required_providers` in that resource's module.", configured.provider());
    let set = format!(
        "Only {} has a provider block, which sets {}.",
        configured.provider(),
        account::names(&Vec::from_iter(arguments.keys()))
    );
    Some(
        Diagnosis::new(cause, advice)
            .because(set)
            .likely("run `terraform providers`, which shows what each module gets."),
    )
}

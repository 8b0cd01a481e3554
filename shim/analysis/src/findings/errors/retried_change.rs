//! The answer to a change was lost, so the provider sent it again, and ran into what the first attempt had made.
//! You see: `already exists`, for an object that did not.

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Failure;
use crate::findings::{Finder, Level, Rule, account, injection};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "retried-change",
    severity: Level::Error,
    find: Finder::WhyFailed(diagnose),
    cause: injection::by_cut,
};

const ADVICE: &str = "import the object, or delete it and apply again. Look at what dropped the first answer, such as a \
    proxy's timeout.";

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let requests: Vec<_> = failure.run.requests_of(failure.call).collect();
    let [.., before, last] = requests[..] else { return None };
    let exists = last.is_error() && failure.says_that_it_exists();
    let is_the_same = before.name() == last.name() && before.start.path == last.start.path && !last.is_a_read();
    // Any answer below 500 says that the attempt was refused.
    let may_have_worked = before.status().is_none_or(|status| status >= 500) && !before.is_throttled();
    if !exists || !is_the_same || !may_have_worked || !failure.call.rpc.changes_things() {
        return None;
    }
    let cause = format!(
        "the first attempt at {} worked though the provider was not told so, and its retry found the object there",
        last.name()
    );
    Some(
        Diagnosis::new(cause, ADVICE)
            .because(account::steps(&requests))
            .likely("see whether the object was created during this run."),
    )
}

//! A replacement is created before the old object is destroyed, and the API allows only one of that name.
//! You see: `already exists`, for a resource with `create_before_destroy`.

use protocol::Change;

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::Failure;
use crate::findings::{Finder, Level, Rule, injection};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "replacement-collides",
    severity: Level::Error,
    find: Finder::WhyFailed(diagnose),
    cause: injection::by_status,
};

const ADVICE: &str = "give the replacement a name of its own, or remove `create_before_destroy` from this resource and \
    from those that depend on it, since it inherits that from them.";

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let is_a_create = failure.call.subject.change == Some(Change::Create);
    if !is_a_create || !failure.says_that_it_exists() || !failure.company().is_replacing_a_live_object() {
        return None;
    }
    let diagnosis = Diagnosis::new("it creates a replacement while the old object is still there", ADVICE)
        .because("The CLI planned it against an existing object, and had not deleted that.".to_owned());
    Some(diagnosis.likely("see in the plan whether the replacement keeps the name that the error is about."))
}

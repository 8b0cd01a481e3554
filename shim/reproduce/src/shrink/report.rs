//! What a search found, as text and as JSON.

use std::path::Path;

use serde::Serialize;
use text::units::count;
use text::{describe, printable, printable_lines};

use super::ledger::{Fate, Status};
use super::needs::{Need, NeedJson, Reason};
use super::tester::MOST_TRIES;
use super::{Conclusion, Shrunk, Stop};

#[derive(Serialize)]
pub struct Json<'a> {
    format: u32,
    call: String,
    failure: String,
    result: &'static str,
    summary: String,
    tries: usize,
    attributes: Vec<NeedJson<'a>>,
    /// What was or may have been created, and was not destroyed.
    left: Vec<&'a Fate>,
    left_file: Option<&'a Path>,
}

pub fn json<'a>(shrunk: &'a Shrunk) -> Json<'a> {
    let left = shrunk.ledger.fates();
    Json {
        format: 1,
        call: shrunk.subject.call.id.to_string(),
        failure: shrunk.subject.failure.to_string(),
        result: match shrunk.conclusion {
            Conclusion::Shrunk => "shrunk",
            Conclusion::DoesNotRepeat | Conclusion::Unsteady => "does_not_repeat",
            Conclusion::NotTheRequest => "not_the_request",
            Conclusion::Stopped(_) => "stopped",
        },
        summary: summary(shrunk),
        tries: shrunk.tries,
        attributes: causes(shrunk).iter().map(Need::json).collect(),
        left_file: (!left.is_empty()).then_some(&shrunk.ledger.path),
        left,
    }
}

pub fn text(shrunk: &Shrunk) -> String {
    let call = shrunk.subject.call;
    let mut lines =
        vec![format!("{} {} failed with: {}", call.id, call.title(), shrunk.subject.failure), String::new()];
    lines.extend(leftovers(shrunk));
    lines.push(summary(shrunk));
    lines.extend(causes(shrunk).iter().map(|need| format!("  {}", printable(&need.to_string()))));
    let is_withheld = shrunk.needs.iter().any(|need| need.reason == Reason::Destination);
    if shrunk.could_reach_further && (is_withheld || matches!(shrunk.conclusion, Conclusion::Stopped(Stop::Withheld))) {
        lines.push("With --throwaway-account, tries may leave out or alter more, and change anything.".to_owned());
    }
    printable_lines(&lines.join("\n")) + "\n"
}

fn causes<'a>(shrunk: &'a Shrunk) -> &'a [Need] {
    if shrunk.has_request() { &shrunk.needs } else { &[] }
}

fn summary(shrunk: &Shrunk) -> String {
    let tries = count(shrunk.tries, "try");
    match &shrunk.conclusion {
        Conclusion::Shrunk if shrunk.needs.is_empty() => format!("After {tries}, it fails with no attribute set."),
        Conclusion::Shrunk => format!("After {tries}, the smallest request that fails the same way has:"),
        Conclusion::DoesNotRepeat => {
            format!("The failure does not repeat. With the recorded request, try {} {}.", shrunk.tries, shrunk.last_try)
        }
        Conclusion::Unsteady => format!(
            "The failure does not repeat steadily. Try {} had the same request as an earlier one, and another result, \
             so none of the {tries} can be trusted.",
            shrunk.tries
        ),
        Conclusion::NotTheRequest => {
            let left: Vec<_> = shrunk.needs.iter().map(|need| format!("`{}`", need.path)).collect();
            let doubt = if left.is_empty() {
                String::new()
            } else {
                format!(", unless of {}, which no try could leave out", left.join(" or "))
            };
            format!(
                "The failure is not a matter of the request{doubt}. It was the same in {tries}. Look at the server, the \
                 network and the credentials."
            )
        }
        Conclusion::Stopped(stop) if shrunk.has_request() => {
            format!("Stopped after {tries}, as {}. The smallest request so far has:", cause(stop))
        }
        Conclusion::Stopped(stop) => format!("Stopped before any try had failed the same way, as {}.", cause(stop)),
    }
}

fn cause(stop: &Stop) -> String {
    match stop {
        Stop::Interrupted(_) => "it was interrupted".to_owned(),
        Stop::TooManyTries => format!("{MOST_TRIES} is the most that one search makes"),
        Stop::Leftover => "an object could not be destroyed".to_owned(),
        Stop::Withheld => "any other could act on something that the recorded call did not".to_owned(),
        Stop::Trouble(error) => describe(error),
    }
}

fn leftovers(shrunk: &Shrunk) -> Vec<String> {
    let type_name = shrunk.subject.call.type_name().unwrap_or_default();
    let (existing, uncertain): (Vec<_>, Vec<_>) =
        shrunk.ledger.fates().into_iter().partition(|it| it.status == Status::Exists);
    let mut lines = Vec::new();
    for entry in existing {
        let id = entry.id.as_ref().map(|id| format!(" with the id {id}")).unwrap_or_default();
        let reason = entry.error.as_deref().unwrap_or("tfshim was stopped first");
        lines.push(format!("Not destroyed: the {type_name}{id} of try {}: {reason}", entry.try_number));
    }
    if !uncertain.is_empty() {
        let numbers: Vec<_> = uncertain.iter().map(|entry| entry.try_number.to_string()).collect();
        lines.push(format!(
            "Not known: whether a {type_name} was created by these tries, which failed with no object to \
             destroy: {}.",
            numbers.join(", ")
        ));
    }
    if !lines.is_empty() {
        lines.push(format!(
            "Their arguments are in {}. Remove it once you have looked.\n",
            shrunk.ledger.path.display()
        ));
    }
    lines
}

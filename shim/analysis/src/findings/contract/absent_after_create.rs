//! The API accepted the create, and the read after it found nothing. The finding has both answers.
//! You see: `Root object was present, but now absent`, or `not found` in a create.

use journal::Outcome;
use protocol::Change;
use text::units::{count, duration};

use super::resources;
use crate::findings::finding::Slowness;
use crate::findings::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call, Run};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "absent-after-create", severity: Level::Error, rank: 58, find, cause: injection::by_status };

const MOST_ANSWERS: usize = 6;
const READING_VERBS: [&str; 4] = ["Get", "Describe", "List", "Head"];
const ADVICE: &str = "look for the object before you apply again, and import it if it is there. The API may show new \
    objects late, or the provider may read it back under another id, region or account.";

/// A write that the API accepted, and the reads after it.
struct Exchanges<'a> {
    write: &'a ApiRequest,
    reads: Vec<&'a ApiRequest>,
}

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    let run = unexplained.run;
    let absent = unexplained.calls().filter(|call| call.rpc.changes_things() && call.checked().is_absent);
    let failed = unexplained.provider_errors().filter(|call| failed_to_find_its_object(run, call));
    let alike = group_by(absent.chain(failed), |&call| (call.type_name(), call.subject.change, call.failed()));
    alike.values().map(|calls| explain(run, calls)).collect()
}

fn failed_to_find_its_object(run: &Run, call: &Call) -> bool {
    if call.subject.change != Some(Change::Create) {
        return false;
    }
    let Some(Exchanges { write, reads }) = exchanges(run, call) else { return false };
    // Any other write may have been a sign-in.
    let has_an_id = call.end.as_ref().is_some_and(|end| end.result_id.is_some());
    let has_created = has_an_id || write.status() == Some(201) || write.name().contains("/Create");
    has_created && reads.iter().all(|read| is_not_found(read))
}

fn exchanges<'a>(run: &'a Run, call: &'a Call) -> Option<Exchanges<'a>> {
    let mut requests: Vec<_> = run.requests_of(call).collect();
    let last_write = requests.iter().rposition(|request| !is_a_read(request))?;
    let reads = requests.split_off(last_write + 1);
    let write = requests[last_write];
    let was_accepted = matches!(write.status(), Some(200..300));
    (was_accepted && !reads.is_empty()).then_some(Exchanges { write, reads })
}

fn is_a_read(request: &ApiRequest) -> bool {
    let operation = request.start.operation.as_deref().and_then(|name| name.rsplit('/').next()).unwrap_or_default();
    ["GET", "HEAD"].contains(&request.start.method.as_str())
        || READING_VERBS.iter().any(|verb| operation.starts_with(verb))
}

fn is_not_found(request: &ApiRequest) -> bool {
    request.status() == Some(404) || request.has_code_with(&["notfound", "nosuch", "doesnotexist", "nonexistent"])
}

fn explain(run: &Run, calls: &[&Call]) -> Finding {
    let call = calls.iter().copied().find(|call| exchanges(run, call).is_some()).unwrap_or(calls[0]);
    let change = if call.subject.change == Some(Change::Update) { "update" } else { "create" };
    let subject = resources(calls);
    let summary = match exchanges(run, call) {
        Some(Exchanges { write, reads }) => {
            let read = reads.iter().find(|read| read.is_error()).unwrap_or(&reads[reads.len() - 1]);
            let unseen = if read.is_error() { "" } else { ", in which the provider did not find it" };
            format!(
                "{subject} was absent just after its {change}: the API accepted the write with {}, and answered the \
                 read {} later with {}{unseen}.",
                write.result(),
                duration(read.from - write.until),
                read.result()
            )
        }
        None => format!("The provider gave no object and no error for the {change} of {subject}."),
    };
    let is_left_out = call.outcome == Outcome::Ok;
    let requests: Vec<_> = run.requests_of(call).collect();
    Finding::new(summary)
        .because(answers(&requests).unwrap_or_else(|| evidence::api_activity(run, call)))
        .because_if(is_left_out, "The object may exist all the same, and the state does not have it.")
        .because(evidence::said(call))
        .because(evidence::affected(calls))
        .advising(ADVICE)
        .about_requests(&requests)
        .explaining(calls)
        .with_slowness(Slowness::Explained)
}

fn answers(requests: &[&ApiRequest]) -> Option<String> {
    let mut lines = Vec::new();
    for alike in requests.chunk_by(|one, next| one.name() == next.name() && one.result() == next.result()) {
        let times = if alike.len() > 1 { format!(", {}", count(alike.len(), "time")) } else { String::new() };
        lines.push(format!("{} ({}{times})", alike[0].name(), alike[0].result()));
    }
    let last = &lines[lines.len().saturating_sub(MOST_ANSWERS)..];
    (!last.is_empty()).then(|| format!("Its last API requests: {}.", last.join(", then ")))
}

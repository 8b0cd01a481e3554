//! The API accepted the create, and the read after it found nothing. The finding has both answers.
//! You see: `Root object was present, but now absent`, or `not found` in a create.

use journal::Outcome;
use protocol::Change;
use text::units::duration;

use super::resources;
use crate::findings::finding::Slowness;
use crate::findings::signals::Code;
use crate::findings::{Finder, Finding, Level, Rule, Unexplained, account, evidence, injection};
use crate::model::stats::group_by;
use crate::model::{ApiRequest, Call, Run};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "absent-after-create",
    severity: Level::Error,
    find: Finder::InRun(find),
    cause: injection::by_status,
};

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
    let last_write = requests.iter().rposition(|request| !request.is_a_read())?;
    let reads = requests.split_off(last_write + 1);
    let write = requests[last_write];
    let was_accepted = matches!(write.status(), Some(200..300));
    (was_accepted && !reads.is_empty()).then_some(Exchanges { write, reads })
}

fn is_not_found(request: &ApiRequest) -> bool {
    request.status() == Some(404) || Code::NotFound.is_in(request)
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
        .because(account::steps(&requests).unwrap_or_else(|| evidence::api_activity(run, call)))
        .because_if(is_left_out, "The object may exist all the same, and the state does not have it.")
        .because(evidence::said(call))
        .because(evidence::affected(calls))
        .advising(ADVICE)
        .about_requests(&requests)
        .explaining(calls)
        .with_slowness(Slowness::Explained)
}

//! Each call asks far more than it needs. What shows it is one operation 15 times or more for each call, with no
//! pauses.
//! You see: `Still creating...`.

use std::collections::HashSet;

use os::clock::{Micros, SECOND};
use text::units::{count, duration};

use super::finding::Slowness;
use super::{Finding, Level, Rule, Unexplained, evidence, injection, stuck};
use crate::findings::Finder;
use crate::model::stats::{covered, group_by, total};
use crate::model::{ApiRequest, Call, Run};

pub(super) const RULE: Rule =
    Rule { name: "many-requests", severity: Level::Warning, find: Finder::InRun(find), cause: injection::never };

/// Of one operation, for each call. A resource with many parts has many operations, and asks each once.
const MANY: usize = 15;
const LARGE_BODY: u64 = 256 * 1024;
const FEWEST_IN_ALL: usize = 60;
const NOTICEABLE: Micros = 10 * SECOND;
const ADVICE: &str = "the provider may be listing a whole collection for each object. Narrow any filter, look for a newer \
    version or a resource that manages them all at once, or plan with -refresh=false.";

fn find<'a>(unexplained: &Unexplained<'a>) -> Vec<Finding> {
    let run = unexplained.run;
    let answered = run.api().filter(|request| request.status().is_some() && !request.is_error());
    // A large upload has many parts.
    let answered = answered.filter(|request| request.request_bytes() < Some(LARGE_BODY));
    let purpose = |&request: &&'a ApiRequest| {
        let call = request.call.map(|call| &run.calls[call]);
        (request.launch, call.map(|call| (call.rpc_name(), call.type_name())).or(logged_kind(request)), request.name())
    };
    let groups = group_by(answered, purpose).into_values().filter(|requests| requests.len() >= FEWEST_IN_ALL);
    groups.filter_map(|requests| explain(run, &requests)).collect()
}

/// The RPC and the type that the provider's log gives, also where it is not known which call that was.
fn logged_kind(request: &ApiRequest) -> Option<(&str, Option<&str>)> {
    request.start.serving.as_ref().map(|serving| (serving.rpc.as_str(), serving.type_name.as_deref()))
}

fn explain(run: &Run, requests: &[&ApiRequest]) -> Option<Finding> {
    let calls = callers(run, requests);
    let labels: Option<HashSet<_>> = requests.iter().map(|it| Some(&it.start.serving.as_ref()?.group)).collect();
    let call_count = labels.map_or(calls.len(), |labels| labels.len());
    let first = calls.first()?;
    let each = requests.len().checked_div(call_count).filter(|&each| each >= MANY)?;
    let in_calls = total(calls.iter().map(|call| call.duration()));
    // A poll has pauses between its requests, and these have none to speak of.
    let is_polling = in_calls / requests.len() as u64 >= SECOND / 2
        && total(requests.iter().map(|request| request.duration())) < in_calls / 2;
    if is_polling {
        return None;
    }
    let time = covered(calls.iter().map(|call| call.interval()));
    let subject = first.type_name().map_or(String::new(), |name| format!(" of {name}"));
    let summary = format!("Each {}{subject} sends {} about {each} times.", first.rpc_name(), requests[0].name());
    let figures = format!(
        "That is {} for {}, in {}.",
        count(requests.len(), "request"),
        count(call_count, "call"),
        duration(time)
    );
    let finding = Finding::new(summary)
        .only_a_note_if(time < NOTICEABLE.min(run.start.thresholds.long_call) || time < run.life.duration() / 4)
        .only_a_note_if(calls.len() < 3 && calls.iter().all(|call| stuck::succeeded(run, call)))
        .because(figures)
        .because(evidence::affected(&calls))
        .advising(ADVICE);
    Some(finding.about(&calls).with_slowness(Slowness::Explained))
}

/// Where they are not known, all the calls for resources that were open when one of the requests began.
fn callers<'a>(run: &'a Run, requests: &[&ApiRequest]) -> Vec<&'a Call> {
    if requests.iter().all(|request| request.call.is_some()) {
        return evidence::calls_of_requests(run, requests);
    }
    let mut starts: Vec<_> = requests.iter().map(|request| request.from).collect();
    starts.sort_unstable();
    let saw_one =
        |call: &&Call| starts.get(starts.partition_point(|&at| at < call.from)).is_some_and(|&at| at <= call.until);
    let calls = run.provider_calls_of(&run.launches[requests[0].launch]);
    let may_be_one = |call: &&Call| match logged_kind(requests[0]) {
        Some((rpc, type_name)) => call.rpc_name() == rpc && (type_name.is_none() || call.type_name() == type_name),
        None => call.duration() >= SECOND / 10 && call.rpc.reaches_outside(),
    };
    calls.filter(may_be_one).filter(saw_one).collect()
}

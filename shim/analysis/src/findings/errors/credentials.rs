//! The API refuses the provider's credentials: from the start, from some time on, or for one operation.
//! You see: `401`, `403`, `ExpiredToken`, `AccessDenied`.

use std::sync::LazyLock;

use journal::Outcome;
use os::clock::{Timestamp, rfc3339};
use regex_lite::Regex;
use text::pattern;
use text::units::{count, duration};

use super::{Failure, Reason};
use crate::findings::{Finding, Level, Rule, Unexplained, evidence, injection};
use crate::model::{ApiRequest, Call, Launch, Run};

pub(in crate::findings) const RULE: Rule =
    Rule { name: "credentials-refused", severity: Level::Error, rank: 57, find, cause: injection::by_status };

/// Parts of error codes.
const BAD_CREDENTIALS: [&str; 10] = [
    "expiredtoken",
    "tokenexpired",
    "invalidtoken",
    "invalidclient",
    "invalidgrant",
    "invalidaccesskey",
    "unrecognizedclient",
    "authfailure",
    "authentication",
    "signaturedoesnotmatch",
];
const NO_PERMISSION: [&str; 5] = ["denied", "forbidden", "unauthorizedoperation", "authorization", "insufficientpr"];

/// What became of the provider's requests or, where none is seen, of its calls.
struct History {
    unit: &'static str,
    /// When each was begun.
    accepted: Vec<Timestamp>,
    /// When each was refused.
    refused: Vec<Timestamp>,
}

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    super::explain(unexplained.run, unexplained.provider_errors(), reason_for)
}

fn reason_for(failure: &Failure) -> Option<Reason> {
    let run = failure.run;
    match failure.last_request {
        Some(request) if is_refusal(request) => Some(reason_from_requests(run, request)),
        None if speaks_of_credentials(failure.call) => {
            let history = History::of_calls(run, failure.launch);
            let server = failure.server_or_the_api();
            history.refusal_of_all(run, &server)
        }
        _ => None,
    }
}

fn is_refusal(request: &ApiRequest) -> bool {
    let is_for_another_reason =
        request.is_throttled() || request.has_code_with(&["quota", "limit", "billing", "disabled"]);
    let says_so = request.has_code_with(&BAD_CREDENTIALS) || request.has_code_with(&NO_PERMISSION);
    (matches!(request.status(), Some(401 | 403)) || says_so) && !is_for_another_reason
}

fn speaks_of_credentials(call: &Call) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?i)(status|code|error|http|response)\W{0,4}401\b|\bunauthori[sz]ed\b|unauthenticated|authentication failed",
            r"|(bad|invalid) (api |access )?(token|credentials)|expired ?token|(token|credentials|session)\b.{0,40}expired"
        ))
    });
    WORDS.is_match(&evidence::error_text(call))
}

fn reason_from_requests(run: &Run, refusal: &ApiRequest) -> Reason {
    let history = History::of_requests(run, refusal);
    let server = refusal.server();
    let lacks_permission = refusal.has_code_with(&NO_PERMISSION) && refusal.status() != Some(401);
    let of_all =
        if lacks_permission && !history.accepted.is_empty() { None } else { history.refusal_of_all(run, &server) };
    let Some(reason) = of_all else {
        let cause =
            format!("{server} accepts its credentials, and refuses them for {} ({})", refusal.name(), refusal.result());
        return Reason::new(cause, "grant that operation to the identity that the provider uses.").because(format!(
            "It accepted {} in this run, so they are valid.",
            count(history.accepted.len(), "other request")
        ));
    };
    reason.because(format!("This call's last request was {} ({}).", refusal.name(), refusal.result()))
}

/// For a call that retries in silence.
pub fn since_when(run: &Run, request: &ApiRequest) -> Option<String> {
    if !is_refusal(request) || request.has_code_with(&NO_PERMISSION) {
        return None;
    }
    let reason = History::of_requests(run, request).refusal_of_all(run, "The API")?;
    Some(format!("{}.", reason.cause))
}

impl History {
    fn of_requests(run: &Run, refusal: &ApiRequest) -> Self {
        let launches = with_same_credentials(run, &run.launches[refusal.launch]);
        // Another host may only have issued the token. But what has expired was good for them all.
        let is_comparable = |other: &&ApiRequest| {
            (other.start.host == refusal.start.host || refusal.has_code_with(&["expired"]))
                && launches.iter().any(|launch| launch.index == other.launch)
        };
        let mut history = Self { unit: "request", accepted: Vec::new(), refused: Vec::new() };
        for request in run.api().filter(is_comparable) {
            if is_refusal(request) {
                history.refused.push(request.until);
            } else if matches!(request.status(), Some(200..300 | 404)) {
                history.accepted.push(request.from);
            }
        }
        history
    }

    fn of_calls(run: &Run, launch: &Launch) -> Self {
        let mut history = Self { unit: "call", accepted: Vec::new(), refused: Vec::new() };
        for call in with_same_credentials(run, launch).into_iter().flat_map(|launch| run.calls_of(launch)) {
            if call.outcome == Outcome::Ok && call.rpc.reaches_outside() && call.type_name().is_some() {
                history.accepted.push(call.from);
            } else if call.failed() && speaks_of_credentials(call) {
                history.refused.push(call.until);
            }
        }
        history
    }

    /// Absent if they are still accepted for something.
    fn refusal_of_all(&self, run: &Run, server: &str) -> Option<Reason> {
        let Some(&last_accepted) = self.accepted.iter().max() else {
            let advice = "check which credentials the provider picks up, and that they are valid for this account and \
                endpoint.";
            let reason = Reason::new(format!("{server} refused its credentials from the start"), advice);
            return Some(
                reason.because(format!("It refused {}, and accepted none.", count(self.refused.len(), self.unit))),
            );
        };
        let first_refused = *self.refused.iter().min()?;
        // A request that was on its way at the time may have gone either way.
        if last_accepted > first_refused {
            return None;
        }
        let cause = format!(
            "{server} accepted its credentials until {}, {} into the run, and refused them after that",
            rfc3339(last_accepted),
            duration(run.offset(last_accepted))
        );
        let advice = "they have likely expired or been revoked: use credentials that outlast the run, or that the \
            provider can renew by itself.";
        Some(Reason::new(cause, advice).because(format!(
            "It accepted {}. From {} into the run it refused {}, and accepted no more.",
            count(self.accepted.len(), self.unit),
            duration(run.offset(first_refused)),
            count(self.refused.len(), self.unit)
        )))
    }
}

/// The launch, and the earlier ones of its provider. With aliases, it is not known which of those was like it.
fn with_same_credentials<'a>(run: &'a Run, launch: &'a Launch) -> Vec<&'a Launch> {
    let is_alike =
        |other: &&Launch| other.start.command == launch.start.command && other.provider() == launch.provider();
    let alike: Vec<_> =
        run.launches.iter().filter(is_alike).filter(|other| other.life.from <= launch.life.until).collect();
    let runs_beside = |other: &&Launch| other.index != launch.index && other.life.until > launch.life.from;
    if alike.iter().any(runs_beside) { vec![launch] } else { alike }
}

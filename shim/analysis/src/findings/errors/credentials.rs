//! The API refuses the provider's credentials: from the start, from some time on, or for one operation.
//! You see: `401`, `403`, `ExpiredToken`, `AccessDenied`.

use os::clock::rfc3339;
use text::units::{count, duration};

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::{Code, Failure, Phrase};
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::{ApiRequest, Launch, Run};

pub(in crate::findings) const RULE: Rule = Rule {
    name: "credentials-refused",
    severity: Level::Error,
    find: Finder::WhyFailed(diagnose),
    cause: injection::by_status,
};

const ADVICE: &str =
    "check which credentials the provider picks up, and that they are valid for this account and endpoint.";
const BY_HAND: &str = "send one request to that API by hand, with the same credentials.";

/// What became of the provider's requests.
struct History<'a> {
    accepted: Vec<&'a ApiRequest>,
    refused: Vec<&'a ApiRequest>,
}

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let Some(request) = failure.last_request else { return worded(failure) };
    let server = request.server();
    let history = || History::around(failure.run, request);
    let last = format!("This call's last request was {} ({}).", request.name(), request.result());
    if is_refusal(request) {
        return Some(history().refusal(failure.run, &server, request).because(last));
    }
    // A 403 has many other reasons, such as a quota, a policy or an object that is being deleted.
    let is_reported = Code::NoPermission.is_in(request) && !is_for_another_reason(request);
    let is_forbidden = request.status() == Some(403) && !is_for_another_reason(request);
    if is_forbidden && !is_reported && failure.words.has(Phrase::Credentials) {
        return Some(Diagnosis::new(format!("{server} refuses its credentials"), ADVICE).because(last).likely(BY_HAND));
    }
    let is_worded = is_forbidden && failure.words.has(Phrase::Permission);
    if !is_reported && !is_worded {
        return None;
    }
    let cause = format!("{server} does not allow its credentials to send {} ({})", request.name(), request.result());
    let others = format!("It accepted {} in this run.", count(history().accepted.len(), "other request"));
    let diagnosis =
        Diagnosis::new(cause, "grant that operation to the identity that the provider uses.").because(others);
    Some(diagnosis.likely_unless(is_reported, BY_HAND))
}

fn worded(failure: &Failure) -> Option<Diagnosis> {
    let is_refusal = match failure.words.status() {
        Some(401) => true,
        Some(403) | None => failure.words.has(Phrase::Credentials),
        Some(_) => false,
    };
    let cause = || format!("{} refuses its credentials", failure.server_or_the_api());
    (is_refusal && failure.may_have_asked_its_api()).then(|| Diagnosis::new(cause(), ADVICE).likely(BY_HAND))
}

fn is_for_another_reason(request: &ApiRequest) -> bool {
    request.is_throttled() || Code::Quota.is_in(request)
}

fn is_refusal(request: &ApiRequest) -> bool {
    (request.status() == Some(401) || Code::BadCredentials.is_in(request)) && !is_for_another_reason(request)
}

/// For a call that retries in silence.
pub fn since_when(run: &Run, request: &ApiRequest) -> Option<String> {
    is_refusal(request).then(|| format!("{}.", History::around(run, request).refusal(run, "The API", request).cause))
}

impl<'a> History<'a> {
    fn around(run: &'a Run, refusal: &ApiRequest) -> Self {
        let launches = with_same_credentials(run, &run.launches[refusal.launch]);
        // Another host may only have issued the token. But what has expired was good for them all.
        let is_comparable = |other: &&ApiRequest| {
            (other.start.host == refusal.start.host || Code::Expired.is_in(refusal))
                && launches.iter().any(|launch| launch.index == other.launch)
        };
        let comparable = || run.api().filter(is_comparable);
        Self {
            accepted: comparable().filter(|request| matches!(request.status(), Some(200..300))).collect(),
            refused: comparable().filter(|request| is_refusal(request)).collect(),
        }
    }

    fn refusal(&self, run: &Run, server: &str, refusal: &ApiRequest) -> Diagnosis {
        let refused = count(self.refused.len(), "request");
        // A read that passed may be one that needs no credentials.
        let shows_them_valid = |request: &&&ApiRequest| {
            !request.is_a_read() || request.start.operation.is_some() || Code::Expired.is_in(refusal)
        };
        let last_accepted = self.accepted.iter().filter(shows_them_valid).map(|request| request.from).max();
        let first_refused = self.refused.iter().map(|request| request.until).min();
        match last_accepted.zip(first_refused) {
            _ if self.accepted.is_empty() => {
                Diagnosis::new(format!("{server} refused its credentials from the start"), ADVICE)
                    .because(format!("It refused {refused}, and accepted none."))
            }
            // A request that was on its way at the time may have gone either way.
            Some((accepted, first_refused)) if accepted <= first_refused => {
                let (moment, offset) = (rfc3339(accepted), duration(run.offset(accepted)));
                let cause = format!(
                    "{server} accepted its credentials until {moment}, {offset} into the run, and refused them after that"
                );
                let advice = "they have likely expired or been revoked: use credentials that outlast the run, or that the \
                    provider can renew by itself.";
                let before = count(self.accepted.len(), "request");
                Diagnosis::new(cause, advice)
                    .because(format!("It accepted {before}, then refused {refused}, and accepted no more."))
            }
            _ => Diagnosis::new(format!("{server} refused its credentials for {}", refusal.name()), ADVICE),
        }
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

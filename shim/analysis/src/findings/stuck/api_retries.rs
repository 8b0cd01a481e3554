//! The provider retries one error in silence. What shows it is the same request with the same status and code, three
//! times or more.
//! You see: `Still creating...`.

use text::units::{count, duration};

use crate::findings::diagnosis::Diagnosis;
use crate::findings::errors::{clock_skew, credentials};
use crate::findings::signals::{Case, Code};
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::ApiRequest;

pub(in crate::findings) const RULE: Rule =
    Rule { name: "api-retries", severity: Level::Error, find: Finder::WhySlow(diagnose), cause: injection::by_status };

const ADVICE_BY_CODE: [(Code, &str); 4] = [
    (Code::Expired, "renew the credentials, and check this machine's clock. No retry can succeed until then."),
    (Code::NoCapacity, "choose another zone, region or size."),
    (Code::InUse, "find what still uses this object. It may be something that Terraform does not manage."),
    (Code::Quota, "free some of this quota, or ask for a higher one."),
];

fn diagnose(case: &Case) -> Option<Diagnosis> {
    let series = case.series(ApiRequest::is_error)?;
    let last = series.last();
    let sent = format!(
        "The provider has sent that request to {} {} in {}, with the same result each time.",
        last.server(),
        count(series.requests.len(), "time"),
        duration(series.duration())
    );
    let mut diagnosis = Diagnosis::new(format!("the API answers {} with {}", last.name(), last.result()), advice(last));
    // Many providers wait in this way for a new object to become visible, or for an old one to come free.
    let is_going_on = case.call.end.is_none() && case.launch.life.live;
    diagnosis.may_be_healthy = is_going_on || last.status() == Some(404);
    if let Some(offset) = clock_skew::large_offset(last).filter(|_| matches!(last.status(), Some(400 | 401 | 403))) {
        diagnosis.cause += &format!(", and {offset}");
        diagnosis.advice = clock_skew::ADVICE.to_owned();
    }
    let diagnosis = diagnosis.because(sent).because(credentials::since_when(case.run, last));
    Some(diagnosis.shown_by(&series.requests).certain_if(case.requests_are_its_own))
}

fn advice(request: &ApiRequest) -> &'static str {
    let by_code = ADVICE_BY_CODE.iter().find(|(code, _)| code.is_in(request));
    match (by_code, request.status()) {
        (Some((_, advice)), _) => advice,
        (None, Some(401 | 403)) => "check the credentials, and that they are allowed this operation.",
        (None, Some(404)) => "check that the object exists, in this account and region.",
        (None, Some(409 | 423)) => "look for another operation on the same object, or for what else it conflicts with.",
        (None, Some(500..) | None) => "look at the service's status, and at any proxy or gateway in front of it.",
        (None, Some(_)) => "look the error up in the API's reference. The provider will retry until its timeout.",
    }
}

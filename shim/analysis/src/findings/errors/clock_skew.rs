//! This machine's clock is off. The finding has its offset from the API's `Date`.
//! You see: `Signature expired`, `RequestTimeTooSkewed`, `token used before issued`.

use os::clock::SECOND;
use text::units::duration;

use crate::findings::diagnosis::Diagnosis;
use crate::findings::signals::{Code, Failure, Phrase};
use crate::findings::{Finder, Level, Rule, injection};
use crate::model::ApiRequest;

pub(in crate::findings) const RULE: Rule =
    Rule { name: "clock-skew", severity: Level::Error, find: Finder::WhyFailed(diagnose), cause: injection::by_status };

/// In seconds. Most APIs allow five minutes.
const BEYOND_THE_USUAL: u64 = 290;
pub const ADVICE: &str =
    "set this machine's clock by NTP. That of a virtual machine or a container falls behind while its host sleeps.";

fn diagnose(failure: &Failure) -> Option<Diagnosis> {
    let request = failure.last_request.filter(|request| matches!(request.status(), Some(400 | 401 | 403)))?;
    let is_far_off = request.clock_ahead()?.unsigned_abs() >= BEYOND_THE_USUAL;
    let is_reported = failure.has_code(Code::ClockSkew) || (is_far_off && failure.has_code(Code::Expired));
    let is_worded = failure.words.has(Phrase::Clock) || (is_far_off && failure.words.has(Phrase::Time));
    let may_have_aged_its_token = is_far_off && request.status() == Some(401);
    if !(is_reported || is_worded || may_have_aged_its_token) {
        return None;
    }
    let measured = format!("That is by the Date header of the answer to {} ({}).", request.name(), request.result());
    let diagnosis = Diagnosis::new(offset(request)?, ADVICE).under("the clock").because(measured);
    Some(diagnosis.likely_unless(is_reported || (is_far_off && is_worded), "run again once the clock is right."))
}

/// As a clause, if the offset alone is enough for an API to refuse a request.
pub fn large_offset(request: &ApiRequest) -> Option<String> {
    if request.clock_ahead()?.unsigned_abs() >= BEYOND_THE_USUAL { offset(request) } else { None }
}

fn offset(request: &ApiRequest) -> Option<String> {
    let ahead = request.clock_ahead()?;
    let side = if ahead > 0 { "behind" } else { "ahead of" };
    // A `Date` is cut to the second, so the last digit means nothing.
    let seconds = ahead.unsigned_abs().saturating_add(5) / 10 * 10;
    Some(format!(
        "this machine's clock is {} {side} that of {}",
        duration(seconds.saturating_mul(SECOND)),
        request.server()
    ))
}

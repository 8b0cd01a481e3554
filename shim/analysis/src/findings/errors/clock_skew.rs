//! This machine's clock is off. The finding has its offset from the API's `Date`.
//! You see: `Signature expired`, `RequestTimeTooSkewed`, `token used before issued`.

use os::clock::SECOND;
use text::units::duration;

use super::{Failure, Reason};
use crate::findings::{Finding, Level, Rule, Unexplained, injection};
use crate::model::ApiRequest;

pub(in crate::findings) const RULE: Rule =
    Rule { name: "clock-skew", severity: Level::Error, rank: 52, find, cause: injection::by_status };

/// In seconds. Most APIs allow five minutes.
const BEYOND_THE_USUAL: u64 = 290;
/// With these, any offset counts.
const WORDS_OF_A_CLOCK: [&str; 8] =
    ["skew", "clock", "not yet valid", "not yet current", "in the future", "before issued", "timestamp", "nbf"];
const WORDS_OF_TIME: [&str; 4] = ["expired", "too old", "timeframe", "request time"];
pub const ADVICE: &str =
    "set this machine's clock by NTP. That of a virtual machine or a container falls behind while its host sleeps.";

fn find(unexplained: &Unexplained) -> Vec<Finding> {
    super::explain(unexplained.run, unexplained.provider_errors(), reason_for)
}

fn reason_for(failure: &Failure) -> Option<Reason> {
    let request = failure.last_request.filter(|request| matches!(request.status(), Some(400 | 401 | 403)))?;
    let is_far_off = request.clock_ahead()?.unsigned_abs() >= BEYOND_THE_USUAL;
    let speaks_of_time = failure.says(&WORDS_OF_TIME) || request.has_code_with(&["expired", "skew"]);
    let cause = if failure.says(&WORDS_OF_A_CLOCK) || (is_far_off && speaks_of_time) {
        offset(request)?
    } else if is_far_off && request.status() == Some(401) {
        format!("{}, which likely makes its credentials look out of date", offset(request)?)
    } else {
        return None;
    };
    let measured = format!("That is by the Date header of the answer to {} ({}).", request.name(), request.result());
    Some(Reason::new(cause, ADVICE).under("the clock").because(measured))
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

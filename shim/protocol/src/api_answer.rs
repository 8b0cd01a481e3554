//! The little that may be kept of an API's answer: the code of an error, the name of a state, and the like.
//!
//! A log may have cut the body short, so it is searched and not parsed. Text counts only if it has the shape of a name.

use std::sync::LazyLock;

use os::clock::{SECOND, Timestamp};
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use text::pattern;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc2822;

/// No more of a body is searched.
pub const LONGEST_BODY: usize = 8 * 1024;
/// In seconds. A `Date` is cut to the second, and a slow answer is read long after it was dated.
const LEAST_CLOCK_OFFSET: i64 = 30;
/// In lower case, the most exact first.
const CODE_FIELDS: [&str; 8] = ["code", "__type", "errorcode", "error_code", "reason", "status", "error", "type"];
const MOST_STATES: usize = 4;
const LONGEST_ENDING: usize = 7;
/// Each word of a state's name must begin with one of these.
const STATE_STEMS: &str = "accept activ alloc approv associat attach availab backing block bound build busy cancel \
    complet config creat degrad delet deploy deregist destroy detach disabl disassociat done down drain enabl error \
    execut expir fail finish health impair inactiv incompat init insync issued launch maint migrat modif offline online \
    open optimiz pend prepar process progress provision queue ready reboot reconcil regist reject remov repair requir \
    resiz restart restor roll run scal schedul service shut stabl stag start stop succe suspend sync terminat timed \
    unavailab unhealth unknown updat upgrad valid verif wait";
/// Or else be one of these.
const SMALL_WORDS: [&str; 10] = ["back", "for", "in", "not", "of", "ok", "out", "to", "up", "use"];
/// Under these, an API keeps what its user stored or sent.
const USERS_FIELDS: [&str; 3] = ["\"data\"", "\"input\"", "\"stringData\""];

/// Each field of JSON or XML whose value is one word or a number. EC2 nests a state's name.
fn fields(body: &str) -> impl Iterator<Item = (&str, &str)> {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| {
        let json = r#""(\w+)"\s*:\s*(?:"([\w.#-]+)"|(\d+))"#;
        let xml = r"<(\w+)>\s*(?:<code>\d+</code>\s*<name>)?([\w.-]+)<";
        pattern(&format!("{json}|{xml}"))
    });
    FIELD.captures_iter(&body[..body.floor_char_boundary(LONGEST_BODY)]).filter_map(|found| {
        let mut parts = found.iter().skip(1).flatten();
        Some((parts.next()?.as_str(), parts.next()?.as_str()))
    })
}

/// For the body of an answer whose status is 400 or more.
pub fn error_code(body: &str) -> Option<String> {
    let before_users_data = USERS_FIELDS.iter().filter_map(|name| body.find(name)).min();
    let fields: Vec<_> = fields(&body[..before_users_data.unwrap_or(body.len())]).collect();
    let values_of = |wanted: &'static str| {
        fields.iter().filter(move |(name, _)| name.eq_ignore_ascii_case(wanted)).map(|&(_, value)| value)
    };
    let named = CODE_FIELDS.into_iter().flat_map(values_of).find_map(plain_code);
    // A shorter number only repeats the status.
    let is_numbered = |value: &&str| (4..=6).contains(&value.len()) && value.bytes().all(|byte| byte.is_ascii_digit());
    named.or_else(|| values_of("code").find(is_numbered).map(String::from))
}

/// Without the namespace that some APIs put before or after it.
pub fn plain_code(text: &str) -> Option<String> {
    let code = text.trim().split(':').next()?.rsplit('#').next()?;
    let is_a_name = code.starts_with(|c: char| c.is_ascii_alphabetic())
        && code.chars().all(|c| c.is_ascii_alphanumeric() || "._".contains(c))
        && code.chars().filter(char::is_ascii_digit).count() <= 2;
    let says_nothing = ["error", "failure", "failed", "sender", "receiver"].contains(&code.to_lowercase().as_str());
    (is_a_name && !says_nothing && (3..=64).contains(&code.len())).then(|| code.to_owned())
}

/// Each once, in the body's order.
pub fn states(body: &str) -> Vec<String> {
    let mut states = Vec::new();
    for (name, value) in fields(body) {
        let is_a_status = ["status", "state", "phase"].iter().any(|ending| name.to_lowercase().ends_with(ending));
        if is_a_status && is_name_of_state(value) && !states.iter().any(|known| known == value) {
            states.push(value.to_owned());
        }
    }
    states.truncate(MOST_STATES);
    states
}

/// A field named `state` may also hold part of a postal address, or a secret.
pub fn is_name_of_state(text: &str) -> bool {
    static WORD: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]?[a-z]+|[A-Z]+"));
    let is_known = |word: regex_lite::Match| {
        let word = word.as_str().to_lowercase();
        let has_stem = |stem: &str| word.strip_prefix(stem).is_some_and(|ending| ending.len() <= LONGEST_ENDING);
        SMALL_WORDS.contains(&word.as_str()) || STATE_STEMS.split(' ').any(has_stem)
    };
    let is_words = text.len() <= 48 && text.chars().all(|c| c.is_ascii_alphabetic() || "_-".contains(c));
    is_words && WORD.is_match(text) && WORD.find_iter(text).all(is_known)
}

/// What keeps a Kubernetes object from getting on.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct KubernetesObject {
    /// Those of its conditions.
    pub reasons: Vec<String>,
    pub finalizers: Vec<String>,
}

/// It is parsed and not searched, since its `data` and its annotations may have any key.
pub fn kubernetes_object(body: &str) -> Option<KubernetesObject> {
    const MOST_NAMES: usize = 6;
    let json = body.get(body.find('{')?..).filter(|json| json.contains("\"apiVersion\""))?;
    let object = serde_json::Deserializer::from_str(json).into_iter::<serde_json::Value>().next()?.ok()?;
    let list = |path| object.pointer(path).and_then(|list| list.as_array()).into_iter().flatten();
    let is_a_finalizer =
        |name: &&str| name.len() <= 128 && name.chars().all(|c| c.is_ascii_alphanumeric() || "./-_".contains(c));
    let reasons = list("/status/conditions").filter_map(|condition| plain_code(condition["reason"].as_str()?));
    let finalizers = list("/metadata/finalizers").chain(list("/spec/finalizers")).filter_map(|name| name.as_str());
    let found = KubernetesObject {
        reasons: reasons.take(MOST_NAMES).collect(),
        finalizers: finalizers.filter(is_a_finalizer).take(MOST_NAMES).map(String::from).collect(),
    };
    (found != KubernetesObject::default()).then_some(found)
}

/// In seconds, for a `Date` header that arrived at this time.
pub fn clock_ahead(date: &str, at: Timestamp) -> Option<i64> {
    let theirs = OffsetDateTime::parse(date, &Rfc2822).ok()?.unix_timestamp();
    let ahead = theirs - i64::try_from(at.0 / SECOND).ok()?;
    (ahead.abs() >= LEAST_CLOCK_OFFSET).then_some(ahead)
}

/// An answer that is meant for a browser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Page {
    Ordinary,
    SignIn,
}

pub fn page(body: &str) -> Option<Page> {
    static HTML: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)<(!doctype html|html|head|body)[ >\r\n]"));
    static SIGN_IN: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b((sign|log)[ -]?(in|on)|password|sso)\b|saml"));
    let body = body[..body.floor_char_boundary(LONGEST_BODY)].trim_start();
    if !body.starts_with('<') || !HTML.is_match(&body[..body.floor_char_boundary(256)]) {
        return None;
    }
    Some(if SIGN_IN.is_match(body) { Page::SignIn } else { Page::Ordinary })
}

/// Whether an error has some API's code or words for "too many requests". A resource may be named `rate_limiter`.
pub fn names_throttling(error: &str) -> bool {
    const CODES: [&str; 14] = [
        "BandwidthLimitExceeded",
        "PriorRequestNotComplete",
        "ProvisionedThroughputExceeded",
        "RATE_LIMIT_EXCEEDED",
        "RateLimitExceeded",
        "RequestLimitExceeded",
        "RequestRateTooLarge",
        "SlowDown",
        "Throttling.User",
        "TooManyRequests",
        "rateLimitExceeded",
        "rate_limit_exceeded",
        "too_many_requests",
        "userRateLimitExceeded",
    ];
    const PHRASES: [&str; 5] = [
        "rate exceeded",
        "rate limit exceeded",
        "secondary rate limit",
        "quota exceeded for quota metric",
        "quota exceeded for quota group",
    ];
    let is_a_code = |word: &str| {
        let code = word.trim_end_matches('.').trim_end_matches("Exception");
        CODES.contains(&code) || code.ends_with("Throttling") || code.ends_with("Throttled")
    };
    let mut words = error.split(|c: char| !c.is_alphanumeric() && !"_-/.".contains(c));
    let lower_case = error.to_lowercase();
    words.any(is_a_code) || PHRASES.iter().any(|phrase| lower_case.contains(phrase))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_objects_own_reasons_and_finalizers_are_kept() {
        let users = r#""data": {"reason": "Secret", "finalizers": ["secret"]}"#;
        let own =
            r#""spec": {"finalizers": ["a.test/b"]}, "status": {"conditions": [{"reason": "Held", "message": "m"}]}"#;
        let found = kubernetes_object(&format!(r#"{{"apiVersion": "v1", {users}, {own}}}"#));
        assert_eq!(found, Some(KubernetesObject { reasons: vec!["Held".into()], finalizers: vec!["a.test/b".into()] }));
        assert_eq!(kubernetes_object(&format!(r#"{{"apiVersion": "v1", {users}}}"#)), None);
        assert_eq!(kubernetes_object(&format!("{{{own}}}")), None);
    }

    #[test]
    fn each_apis_error_gives_its_code() {
        for (body, code) in [
            ("<Error><Type>Sender</Type><Code>InvalidGroup.NotFound</Code></Error>", Some("InvalidGroup.NotFound")),
            (r#"{"__type":"com.amazon.coral#ExpiredTokenException"}"#, Some("ExpiredTokenException")),
            (r#"{"error":{"code":403,"status":"DENIED","errors":[{"reason":"forbidden"}]}}"#, Some("forbidden")),
            (r#"{"error": {"code": "AnotherOperationInProgress", "message": "x"#, Some("AnotherOperationInProgress")),
            (r#"{"kind":"Status","status":"Failure","reason":"Conflict","code":409}"#, Some("Conflict")),
            (r#"{"errors":[{"code":10013}]}"#, Some("10013")),
            (r#"{"input":{"code":"CorrectHorse"}}"#, None),
            (r#"{"error":"no user named jo","code":"s3cr3t-9f8e7d","reason":"a1b2c3d4"}"#, None),
        ] {
            assert_eq!(error_code(body).as_deref(), code, "{body}");
        }
    }

    #[test]
    fn only_the_name_of_a_state_is_kept() {
        assert_eq!(states("<instanceState><code>0</code><name>pending</name></instanceState>"), ["pending"]);
        assert_eq!(
            states(r#"{"properties":{"provisioningState":"Updating"},"status":"in-use"}"#),
            ["Updating", "in-use"]
        );
        assert_eq!(states(r#"{"oauth_state":"brunch-horse-running","state":"WYOMING"}"#), [""; 0]);
        let values = r#"{"state":"Wyoming","status":"xQzRunKpLmAbC","name":"running","phase":"run4711"}"#;
        assert_eq!(states(values), [""; 0]);
    }

    #[test]
    fn only_a_clock_that_is_far_off_is_noted() {
        let ahead = |now: u64| clock_ahead("Thu, 01 Jan 1970 01:00:00 GMT", Timestamp(now * SECOND));
        assert_eq!([ahead(0), ahead(3590), ahead(3700)], [Some(3600), None, Some(-100)]);
    }

    #[test]
    fn a_page_is_told_from_xml_and_from_json_that_quotes_one() {
        assert_eq!(page("\n<!DOCTYPE html><title>Sign in</title>"), Some(Page::SignIn));
        assert_eq!(page("<html><h1>502 Bad Gateway</h1>"), Some(Page::Ordinary));
        assert_eq!([page("<Error><Code>Login</Code>"), page(r#"{"a":"<html>"}"#)], [None, None]);
    }

    #[test]
    fn throttling_is_known_in_every_spelling() {
        for error in [
            "api error ProvisionedThroughputExceededException: no",
            "<Code>PriorRequestNotComplete</Code>",
            "googleapi: Error 403: Quota exceeded for quota metric 'Queries'",
            r#"{"code":"SubscriptionRequestsThrottled"}"#,
        ] {
            assert!(names_throttling(error), "{error}");
        }
        assert!(!names_throttling("Quota 'CPUS' exceeded in aws_x.rate_limiter: throttling_rate_limit"));
    }
}

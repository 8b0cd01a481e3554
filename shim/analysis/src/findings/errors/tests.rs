//! Errors that look alike and have different causes. The end-to-end tests have the plain case of each kind.

use crate::findings::testing::*;
use crate::model::Run;

fn failing(words: &str) -> Run {
    Story::launched().call(APPLY, 11..20, error(words)).shuts_down(30).finish_with(1)
}

fn answers(story: Story, at: u64, operation: &str, status: u16, code: Option<&str>) -> Story {
    let start = ApiStart { operation: Some(operation.into()), source: ApiSource::Log, ..ApiStart::default() };
    story.api(at..at + 1, start, ApiEnd { error_code: code.map(String::from), ..answered(status) })
}

fn ends(story: Story, words: &str) -> Run {
    story.call(APPLY, 11..90, error(words)).shuts_down(99).finish_with(1)
}

#[test]
fn gos_own_words_give_the_cause_in_whatever_they_are_wrapped() {
    for (words, kind, phrase) in [
        (
            "dial tcp: lookup a.test on 10.0.0.2:53: no such host",
            "cannot-connect",
            "10.0.0.2 answered that there is no",
        ),
        (
            "dial tcp: lookup a.test on 10.0.0.2:53: server misbehaving",
            "cannot-connect",
            "the name itself may be right",
        ),
        (
            "x509: certificate has expired or is not yet valid: current time 2030-01-11T00:00:00Z is after \
             2030-01-01T00:00:00Z",
            "certificate-refused",
            "the certificate of a.test expired 10 days ago",
        ),
        (
            "x509: certificate has expired or is not yet valid: current time 2030-01-01T00:00:00Z is before \
             2030-01-05T00:00:00Z",
            "certificate-refused",
            "is not valid for another 4 days",
        ),
        ("remote error: tls: certificate required", "certificate-refused", "wants a client certificate"),
        ("http: server gave HTTP response to HTTPS client", "unexpected-answer", "a.test does not speak TLS"),
        (
            "invalid character '<' looking for beginning of value",
            "unexpected-answer",
            "likely because a.test answered with an HTML page",
        ),
    ] {
        assert_found(&failing(&format!("Error making thing: Post \"https://a.test/x\": {words}")), &[kind], &[phrase]);
    }
}

#[test]
fn words_with_no_measured_fact_behind_them_stay_the_providers_error() {
    for words in ["Post \"https://a.test/x\": Forbidden", "the server has too many open files", "the lease expired"] {
        assert_found(&failing(words), &["provider-error"], &[]);
    }
}

#[test]
fn a_missing_permission_is_not_taken_for_credentials_that_expired() {
    let accepted = || answers(Story::launched(), 20, "S3/ListBuckets", 200, None);
    let denied = ends(answers(accepted(), 30, "S3/CreateBucket", 403, Some("AccessDenied")), "no");
    assert_found(&denied, &["credentials-refused"], &["does not allow its credentials to send S3/CreateBucket"]);
    let expired = ends(answers(accepted(), 30, "S3/CreateBucket", 400, Some("ExpiredToken")), "no");
    assert_found(&expired, &["credentials-refused"], &["accepted its credentials until"]);
    let over_quota = ends(answers(accepted(), 30, "S3/CreateBucket", 403, Some("BillingDisabled")), "no");
    assert_found(&over_quota, &["provider-error"], &["BillingDisabled"]);
}

#[test]
fn an_expired_token_is_the_clock_only_if_the_clock_is_far_off() {
    let with_offset = |seconds| {
        let end = ApiEnd { clock_ahead: Some(seconds), ..answered(401) };
        ends(Story::launched().api(20..21, ApiStart::default(), end), "the token has expired")
    };
    assert_found(&with_offset(-3601), &["clock-skew"], &["ahead of that of api.test"]);
    assert_found(&with_offset(40), &["credentials-refused"], &["from the start"]);
}

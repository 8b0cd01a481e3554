//! For each hypothesis about an error: the case in which it holds, and those that only resemble it.

use os::inspect::{Connects, Flow, OpenFiles, Socket, SocketState};
use proptest::prelude::*;
use protocol::Change;
use text::testing::seeded;

use super::signals::every_phrase;
use super::testing::*;
use crate::model::Run;

const NO_CAUSE: &[&str] = &["provider-error"];

/// Each is enough for its kind, where the provider's own client says it.
const WORDED: [(&str, &str); 10] = [
    ("dial tcp 10.0.0.1:443: connect: connection refused", "cannot-connect"),
    ("dial tcp: lookup a.test on 10.0.0.2:53: no such host", "cannot-connect"),
    ("proxyconnect tcp: dial tcp 10.0.0.1:3128: i/o timeout", "proxy-refused"),
    ("x509: certificate signed by unknown authority", "certificate-refused"),
    ("http: server gave HTTP response to HTTPS client", "unexpected-answer"),
    ("invalid character '<' looking for beginning of value", "unexpected-answer"),
    ("stream error: stream ID 5; INTERNAL_ERROR", "api-stream-reset"),
    ("status 401: Unauthorized", "credentials-refused"),
    ("status 429: Too Many Requests", "api-throttled"),
    ("received message larger than max (9 vs. 4)", "message-too-large"),
];

fn ends(story: Story, end: CallEnd) -> Story {
    story.call(APPLY, 11..90, end)
}

fn failing(words: &str) -> Run {
    over(ends(Story::launched(), error(words)))
}

fn over(story: Story) -> Run {
    story.shuts_down(99).finish_with(1)
}

fn sends(story: Story, at: u64, method: &str, status: Option<u16>, code: Option<&str>) -> Story {
    let start = ApiStart { method: method.into(), source: ApiSource::Log, ..ApiStart::default() };
    story.api(at..at + 1, start, ApiEnd { status, error_code: code.map(String::from), ..ApiEnd::default() })
}

#[test]
fn words_alone_make_only_a_likely_cause() {
    for (words, kind) in WORDED {
        assert_found(&failing(&format!("creating it: {words}")), &[kind], &["Likely"]);
    }
}

#[test]
fn the_output_of_a_program_makes_none() {
    for (words, _) in WORDED {
        assert_found(&failing(&format!("Program: /bin/sh Error Message: {words} State: exit status 1")), NO_CAUSE, &[]);
    }
}

#[test]
fn what_a_server_passes_on_from_a_third_party_makes_none() {
    for (words, _) in WORDED.iter().filter(|(_, kind)| *kind != "message-too-large") {
        for before in [
            "URL: PUT http://a.test/v1 Code: 502. Errors:",
            "googleapi: Error 500:",
            "POST http://a.test: 503 Unavailable:",
        ] {
            assert_found(&failing(&format!("{before} verifying the connection: {words}")), NO_CAUSE, &[]);
        }
    }
}

#[test]
fn a_request_that_was_answered_refutes_the_words_of_a_failed_connection() {
    for (words, _) in &WORDED[..6] {
        assert_found(&over(ends(sends(Story::launched(), 20, "PUT", Some(400), None), error(words))), NO_CAUSE, &[]);
    }
}

#[test]
fn the_systems_count_of_failed_connects_settles_a_refusal() {
    let with = |failed| {
        let seen =
            AtFailure { call: CallNumber(1), connects: Some(Connects { begun: 1, failed }), ..AtFailure::default() };
        let check = Check { server_source: Some(ServerSource::Argument("url".into())), ..Check::default() };
        over(ends(Story::launched(), error(WORDED[0].0)).checked(check).then(91, Event::AtFailure(Box::new(seen))))
    };
    assert_found(&with(1), &["cannot-connect"], &["Measured"]);
    assert_found(&with(0), NO_CAUSE, &[]);
}

#[test]
fn a_server_that_has_just_answered_is_the_one_that_could_not_connect() {
    let flow = Some(Flow { sent_bytes: 9, received_bytes: 9, since_sent: 5000, since_received: 2000 });
    let peer = "10.0.0.9:443".parse().unwrap();
    let socket = Socket { inode: 1, peer, state: SocketState::Open, unsent_bytes: 0, unread_bytes: 0, flow };
    let connections = vec![Connection { socket, is_to_proxy: false }];
    let seen = AtFailure { call: CallNumber(1), connections, connects: None };
    let check = Check { server_source: Some(ServerSource::Elsewhere), ..Check::default() };
    let story = ends(Story::launched(), error(WORDED[1].0)).checked(check).then(91, Event::AtFailure(Box::new(seen)));
    assert_found(&over(story), NO_CAUSE, &["heard from 10.0.0.9:443"]);
}

#[test]
fn a_403_is_about_credentials_only_if_something_says_so() {
    let refused = |code, words| over(ends(sends(Story::launched(), 20, "POST", Some(403), code), error(words)));
    assert_found(&refused(Some("Forbidden"), "is forbidden: exceeded quota: small"), NO_CAUSE, &[]);
    assert_found(&refused(Some("Forbidden"), "is forbidden: the namespace is being terminated"), NO_CAUSE, &[]);
    assert_found(&refused(None, "permission denied"), &["credentials-refused"], &["Likely"]);
}

#[test]
fn a_429_is_throttling_only_if_something_passes_or_says_so() {
    let after = |first, words| {
        over(ends(
            sends(sends(Story::launched(), 20, "GET", Some(first), None), 30, "GET", Some(429), None),
            error(words),
        ))
    };
    assert_found(&after(200, "no"), &["api-throttled"], &[]);
    assert_found(&after(429, "Too Many Requests"), &["api-throttled"], &[]);
    assert_found(&after(429, "Code: 429. standby"), NO_CAUSE, &["(HTTP 429, 2 times)"]);
    assert_found(&failing("Code: 429. standby"), NO_CAUSE, &[]);
}

#[test]
fn a_name_that_a_server_echoes_is_no_throttling() {
    let with = |words| {
        let end = ApiEnd { names_throttling: true, ..answered(403) };
        over(ends(Story::launched().api(20..21, ApiStart::default(), end), error(words)))
    };
    assert_found(&with("API rate limit exceeded for this user"), &["api-throttled"], &[]);
    assert_found(&with(r#"the map "rate limit exceeded" lacks a label"#), NO_CAUSE, &[]);
}

#[test]
fn a_handshake_with_a_proxy_is_not_blamed_on_the_server() {
    let through = |words| failing(&format!(r#"Get "https://a.test": proxyconnect tcp: tls: {words}"#));
    assert_found(
        &through("first record does not look like a TLS handshake"),
        &["unexpected-answer"],
        &["its proxy does not"],
    );
    let unknown = "failed to verify certificate: x509: certificate signed by unknown authority";
    assert_found(&through(unknown), &["certificate-refused"], &["the certificate of its proxy"]);
}

#[test]
fn a_refusal_that_the_provider_swallowed_is_in_the_account() {
    let after = |status| {
        let story = sends(Story::launched().call("ConfigureProvider", 11..30, ok()), 20, "GET", Some(status), None);
        over(story.call(APPLY, 40..50, error("it is a user")))
    };
    assert_found(&after(401), NO_CAUSE, &["When its provider was configured, GET api.test ended with HTTP 401"]);
    assert!(super::of(&after(200))[0].is_minor);
}

#[test]
fn a_read_that_passed_does_not_show_that_the_credentials_were_ever_valid() {
    let after = |method| {
        let story = sends(sends(Story::launched(), 20, method, Some(200), None), 30, "POST", Some(401), None);
        over(ends(story, error("no")))
    };
    assert_found(&after("POST"), &["credentials-refused"], &["accepted its credentials until"]);
    assert_found(&after("GET"), &["credentials-refused"], &["refused its credentials for POST"]);
}

#[test]
fn a_create_ran_into_itself_only_if_an_earlier_attempt_may_have_worked() {
    let after = |first: &[Option<u16>], code| {
        let story = first.iter().fold(Story::launched(), |story, &status| sends(story, 20, "POST", status, None));
        over(ends(sends(story, 30, "POST", Some(400), Some(code)), error("no")))
    };
    assert_found(&after(&[None], "AlreadyExists"), &["retried-change"], &["(no answer), then POST"]);
    assert_found(&after(&[Some(504)], "AlreadyExists"), &["retried-change"], &[]);
    assert_found(&after(&[], "AlreadyExists"), NO_CAUSE, &[]);
    assert_found(&after(&[Some(401)], "AlreadyExists"), NO_CAUSE, &["(HTTP 401), then POST"]);
    assert_found(&after(&[None], "InvalidName"), NO_CAUSE, &[]);
}

#[test]
fn a_race_needs_a_conflict_and_a_rival_that_overlapped_shared_a_value_and_won() {
    let story = |words: &str, time, end, shared: &[&str]| {
        let shared = shared.iter().map(|&name| name.to_owned()).collect();
        let compared = Compared { call: CallNumber(2), other: CallNumber(1), shared, different: vec!["role".into()] };
        over(
            Story::launched()
                .call(APPLY, time, end)
                .call(APPLY, 50..90, error(words))
                .then(91, Event::Compared(Box::new(compared))),
        )
    };
    let conflict = "tuple concurrently updated";
    assert_found(&story(conflict, 11..60, ok(), &["schema"]), &["race"], &["the same value for schema"]);
    assert_found(&story(conflict, 11..40, ok(), &["schema"]), NO_CAUSE, &["had ended 10 ms before"]);
    assert_found(&story(conflict, 11..60, ok(), &[]), NO_CAUSE, &["It differs in role"]);
    assert_found(&story(conflict, 11..60, error(conflict), &["schema"]), NO_CAUSE, &[]);
    assert_found(&story("status 409: already exists", 11..60, ok(), &["schema"]), NO_CAUSE, &[]);
    assert_found(&story("no such role", 11..60, ok(), &["schema"]), NO_CAUSE, &["ran at the same time"]);
}

#[test]
fn a_provider_is_the_wrong_one_only_if_its_namesake_alone_is_configured() {
    let with = |address: &str, own: &[&str]| {
        let set = |names: &[&str]| Check {
            set_arguments: Some(names.iter().map(|&name| (name.into(), name.into())).collect()),
            ..Check::default()
        };
        let first = Story::launched().call("ConfigureProvider", 11..12, ok()).checked(set(&["owner"])).call(
            APPLY,
            13..14,
            ok(),
        );
        let second = first.shuts_down(15).launch(20).call("ConfigureProvider", 31..32, ok()).checked(set(own));
        let mut run = over(second.call(APPLY, 40..50, error("404 Not Found")));
        run.launches[1].start.provider = address.into();
        run
    };
    assert_found(
        &with("r.test/other/demo", &[]),
        &["other-provider"],
        &["got other/demo with no configuration, and not acme/demo"],
    );
    assert_found(&with("r.test/other/demo", &["token"]), NO_CAUSE, &["does not set token, and sets owner"]);
    assert_found(&with("r.test/acme/demo", &[]), NO_CAUSE, &["passed under another launch"]);
}

#[test]
fn an_unknown_argument_is_not_blamed_for_what_a_server_answered() {
    let with = |words| {
        let check = Check { unknown_arguments: vec!["tags".into()], ..Check::default() };
        over(Story::launched().call("ConfigureProvider", 11..12, ok()).checked(check).call(
            "ReadDataSource",
            13..20,
            error(words),
        ))
    };
    assert_found(&with("no client config"), &["unknown-provider-config"], &["Likely"]);
    assert_found(&with("StatusCode: 404, no such thing"), NO_CAUSE, &["while tags was unknown"]);
}

#[test]
fn files_ran_out_only_if_the_provider_itself_was_near_its_limit() {
    let with = |count, words| {
        let open = OpenFiles { count, limit: Some(256) };
        let held = FilesHeld { open, kinds: Default::default(), commonest_peer: None };
        over(ends(Story::launched(), error(words)).then(91, Event::FilesHeld(Box::new(held))))
    };
    assert_found(&with(250, "socket: too many open files"), &["open-files"], &["only 256 files"]);
    assert_found(&with(9, "socket: too many open files"), NO_CAUSE, &[]);
    assert_found(&with(250, "status 500: too many open files"), NO_CAUSE, &[]);
    assert_found(&with(250, "no such role"), NO_CAUSE, &[]);
}

#[test]
fn a_clock_that_is_off_is_not_blamed_for_other_refusals() {
    let with = |status, clock_ahead, words| {
        let end = ApiEnd { clock_ahead, ..answered(status) };
        over(ends(Story::launched().api(20..21, ApiStart::default(), end), error(words)))
    };
    assert_found(&with(403, Some(900), "the signature has expired"), &["clock-skew"], &["Measured"]);
    assert_found(&with(400, Some(900), "the name is not allowed"), NO_CAUSE, &[]);
    assert_found(&with(400, None, "the timestamp is in the future"), NO_CAUSE, &[]);
    assert_found(&with(500, Some(900), "the clock of the replica is off"), NO_CAUSE, &[]);
}

#[test]
fn a_replacement_collides_only_with_an_object_of_its_own_that_is_still_there() {
    let with = |proposed, is_deleted, words| {
        let story = Story::launched().call("PlanResourceChange", 11..12, ok()).call(APPLY, 13..14, ok());
        let mut run = over(story.call(APPLY, 20..30, error(words)));
        run.calls[0].subject.proposed = Some(proposed);
        run.calls[1].subject.change = Some(Change::Delete);
        for (call, is_its_own) in run.calls.iter_mut().zip([true, is_deleted, true]) {
            call.address = is_its_own.then(|| "demo_thing.a".into());
        }
        run
    };
    assert_found(&with(Change::Update, false, "it already exists"), &["replacement-collides"], &["Likely"]);
    assert_found(&with(Change::Create, false, "it already exists"), NO_CAUSE, &[]);
    assert_found(&with(Change::Update, true, "it already exists"), NO_CAUSE, &[]);
    assert_found(&with(Change::Update, false, "it is over its quota"), NO_CAUSE, &[]);
}

#[test]
fn a_run_with_the_proxy_is_never_told_to_use_it() {
    for (words, _) in WORDED {
        let mut run = failing(&format!("creating it: {words}"));
        run.start.intercepts_api = true;
        assert!(!super::of(&run)[0].advice.contains("with --api"), "{words}");
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn no_phrase_in_a_name_a_path_or_a_quotation_changes_a_finding(
        phrase in prop::sample::select(Vec::from_iter(every_phrase().chain(WORDED.map(|(words, _)| words)))),
        real in prop::sample::select([&WORDED[..], &[("it went wrong", "provider-error")]].concat()),
        form in 0..6,
    ) {
        let joined = phrase.replace(|c: char| !c.is_alphanumeric(), "-");
        let (users, quoted) = match form {
            0 => (format!("{phrase:?}"), None),
            1 => (format!("`{phrase}`"), None),
            2 => (format!("errors/{joined}.html"), None),
            3 => (format!("my-{joined}-bucket"), None),
            4 => (format!("(open {phrase}: no such file or directory)"), None),
            _ => (format!("the {phrase} page"), Some(format!("the {phrase} page"))),
        };
        let end = CallEnd { quoted: Vec::from_iter(quoted), ..error(&format!("reading {users} failed; {}", real.0)) };
        prop_assert_eq!(kinds(&over(ends(Story::launched(), end))), [real.1]);
    }
}

//! Everyday errors, and the measured fact that turns each into a cause.

use std::sync::atomic::{AtomicUsize, Ordering};

use tfshim_tests::free_addresses;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{TERRAFORM, TOFU};
use tfshim_tests::server::{API_HOST, Reply, Server, Speaks};

use crate::privacy::assert_no_canary;
use crate::{assert_only, lab, using_api};

const OBJECT: &str = r#"resource "legacy_object" "a" { text = "CANARY" }"#;

fn created() -> Reply {
    Reply::With(201, r#"{"id":"CANARY"}"#.into())
}

fn fetching(url: &str) -> Lab {
    lab().with(&["http"], &format!("data \"http\" \"a\" {{ url = \"{url}\" }}"))
}

#[track_caller]
fn assert_fails_of(lab: &Lab, options: &str, kind: &str, phrases: &[&str]) {
    lab.apply(options).exits(1);
    assert_only(lab, kind, phrases);
    assert_no_canary(lab);
}

#[test]
fn a_refusal_by_an_api_whose_date_is_far_off_is_the_clock() {
    let api = Server::start(Speaks::Plain, |_| {
        let date = ("date", "Sat, 01 Jan 2000 00:00:00 GMT".to_owned());
        Reply::WithHeader(401, date, r#"{"error":{"code":"TokenExpired","message":"CANARY"}}"#.into())
    });
    let phrases = [&format!("days ahead of that of {}", api.address), "by the Date header"];
    assert_fails_of(&using_api(TERRAFORM, &api, OBJECT), "", "clock-skew", &phrases);
}

#[test]
fn credentials_are_refused_from_the_start_or_from_some_time_on() {
    let accepting = |most: usize| {
        let requests = AtomicUsize::new(0);
        Server::start(Speaks::Plain, move |_| match requests.fetch_add(1, Ordering::Relaxed) < most {
            true => created(),
            false => Reply::With(401, r#"{"message":"CANARY is no good"}"#.into()),
        })
    };
    let two = format!("{OBJECT}\nresource \"legacy_object\" \"b\" {{ depends_on = [legacy_object.a] }}");
    let api = accepting(0);
    assert_fails_of(&using_api(TOFU, &api, &two), "", "credentials-refused", &["its credentials from the start"]);
    let api = accepting(1);
    let phrases = ["legacy_object.b failed", "accepted its credentials until 20", "refused them after that"];
    assert_fails_of(&using_api(TERRAFORM, &api, &two), "", "credentials-refused", &phrases);
}

#[test]
#[ignore = "heavy"]
fn a_certificate_is_named_with_its_host_and_its_fault() {
    let api = Server::start(Speaks::Http2, |_| created());
    let mut lab = fetching(&format!("https://{}/?CANARY", api.address));
    lab.set("SSL_CERT_DIR", lab.path("tmp"));
    lab.set("SSL_CERT_FILE", lab.write("empty.pem", ""));
    let empty = format!("the certificate of {} cannot be trusted: the trust store that SSL_CERT_FILE", api.address);
    assert_fails_of(&lab, "", "certificate-refused", &[&empty]);

    lab.trust(&tfshim_tests::pki::Pki::generate());
    assert_fails_of(
        &lab,
        "",
        "certificate-refused",
        &["an authority that the provider does not trust", "1 certificate"],
    );

    let mut lab = fetching(&format!("https://{}", api.address.replace("127.0.0.1", "localhost")));
    lab.trust(&api.pki);
    assert_fails_of(&lab, "", "certificate-refused", &["the certificate of localhost:", "is not for that name"]);
}

#[test]
#[ignore = "heavy"]
fn a_provider_at_its_limit_of_files_says_how_many_and_to_what() {
    let api = Server::start(Speaks::Plain, |_| Reply::Never);
    let configuration = format!(
        "data \"http\" \"a\" {{\n count = 40\n url = \"http://{}\"\n request_timeout_ms = 2000\n}}",
        api.address
    );
    let lab = lab().with(&["http"], &configuration);
    let limited =
        lab.script("limited", &format!("ulimit -n 32\nexec {}", tfshim_tests::programs::provider("http").display()));
    lab.traced(&format!("--provider http={}", limited.display()), "plan -parallelism=40").run().exits(1);
    let report = lab.report();
    assert_eq!(report.problems()[0], "open-files");
    report.finding("open-files", &["may have only 32 files open", "sockets", &format!("went to {}", api.address)]);
}

#[test]
#[ignore = "heavy"]
fn a_sign_in_page_in_place_of_the_api_is_named() {
    const PAGE: &str = r#"<!DOCTYPE html><title>CANARY</title><form><input type="password"></form>"#;
    let api = Server::start(Speaks::Plain, |seen| match seen.target.as_str() {
        "/CANARY" => Reply::With(200, PAGE.into()),
        _ => Reply::WithHeader(302, ("location", "/CANARY".into()), String::new()),
    });
    let phrases = ["answered with an HTML sign-in page (HTTP 200)", "had redirected the request there (HTTP 302)"];
    assert_fails_of(&using_api(TERRAFORM, &api, OBJECT), "", "unexpected-answer", &phrases);
}

#[test]
#[ignore = "heavy"]
fn an_address_that_cannot_be_reached_is_traced_to_its_argument() {
    // Go refuses a name under `.onion` without asking any server.
    let configuration = format!("provider \"legacy\" {{ endpoint = \"http://api.onion\" }}\n{OBJECT}");
    let phrases = ["api.onion", "does not resolve", "the provider's argument endpoint"];
    assert_fails_of(&lab().with(&["legacy"], &configuration), "", "cannot-connect", &phrases);

    let [closed] = free_addresses();
    let phrases = [&format!("its connections to {closed} are refused"), "its argument url"];
    assert_fails_of(&fetching(&format!("http://{closed}")), "", "cannot-connect", &phrases);
}

#[test]
fn a_proxy_that_refuses_is_told_from_the_api() {
    let mut lab = fetching(&format!("https://{API_HOST}"));
    for (status, cause) in [(403, "refuses to connect it to api.example.test"), (407, "refuses its user name and")] {
        let proxy = Server::start(Speaks::Plain, move |_| Reply::With(status, "CANARY".into()));
        lab.set("HTTPS_PROXY", format!("http://CANARY:CANARY@{}", proxy.address));
        let cause = format!("the proxy {} {cause}", proxy.address);
        assert_fails_of(&lab, "", "proxy-refused", &[&cause, "set by HTTPS_PROXY"]);
    }
    let [closed] = free_addresses();
    lab.set("HTTPS_PROXY", format!("http://{closed}"));
    assert_fails_of(&lab, "", "proxy-refused", &[&format!("the proxy {closed} refuses connections")]);
}

#[test]
#[ignore = "heavy"]
fn a_size_limit_has_its_attribute_both_sizes_and_every_resource() {
    let api = Server::start(Speaks::Plain, |seen| match seen.body.len() {
        0..10_000 => created(),
        _ => Reply::With(413, "{}".into()),
    });
    let configuration = r#"
        resource "legacy_object" "a" {
          for_each = { tiny = 1, small = 7000, one = 12000, two = 13000, three = 14000, four = 15000 }
          text     = format("%${each.value}s", "")
          password = "CANARY"
        }"#;
    let lab = using_api(TERRAFORM, &api, configuration);
    let sizes = [
        "because text is too large",
        "The smallest that failed has 12000 bytes",
        "The largest that passed has 7000 bytes (6.8 KiB), in legacy_object.a",
    ];
    assert_fails_of(&lab, "", "size-threshold", &sizes);
    lab.report().finding("size-threshold", &[r#"a["one"]"#, r#"a["two"]"#, r#"a["three"]"#, r#"a["four"]"#]);

    // This API gives every object the same id, so only turns tell those apart that passed.
    let lab = using_api(TERRAFORM, &api, configuration);
    assert_fails_of(
        &lab,
        "--exact-addresses",
        "size-threshold",
        &[r#"7000 bytes (6.8 KiB), in legacy_object.a["small"]"#],
    );
}

#[test]
fn an_error_of_which_no_more_is_known_names_only_its_call() {
    let lab = lab().with(&["tls"], crate::findings::BAD_KEY);
    lab.apply("").exits(1);
    let report = lab.report();
    let finding = report.finding("provider-error", &["ReadDataSource of data.tls_public_key.a failed"]);
    assert_eq!((&finding["evidence"], &finding["advice"]), (&serde_json::json!([]), &"".into()));
    lab.tfshim("report").ok().never_says("Try:");
}

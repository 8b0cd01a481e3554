//! A provider logs more only under `--provider-log`, and the CLI never sees what that adds.

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs;
use tfshim_tests::server::{Reply, Server, Speaks};

use crate::{lab, pet};

/// Runs `script` in the provider's place, with the real one as `$REAL`.
fn wrapping(lab: &Lab, script: &str) -> String {
    let body = format!("REAL={}\n{script}", programs::provider("random").display());
    format!("--provider random={}", lab.script(lab.path("wrapped/terraform-provider-random"), &body).display())
}

#[test]
fn the_level_is_raised_only_on_request() {
    let lab = pet();
    let provider = wrapping(&lab, "echo \"${TF_LOG-unset}\" > level\nexec $REAL");
    for (options, level) in [("", "unset\n"), ("--provider-log", "debug\n"), ("--api", "debug\n")] {
        lab.traced(&format!("{provider} {options}"), "validate").ok();
        assert_eq!(lab.read("level"), level, "{options}");
    }
    lab.traced(&format!("{provider} --provider-log"), "validate").env("TF_LOG", "error").ok();
    assert_eq!(lab.read("level"), "error\n");
}

#[test]
fn a_logged_line_that_looks_like_a_crash_stays_from_the_cli() {
    let lab = lab().with(&["random"], "resource \"random_integer\" \"a\" {\n min = 2\n max = 1\n}");
    let body = r"panic: CANARY\n\ngoroutine 1 [running]:\nmain.main()\n\t/a/main.go:1 +0x1\nfatal error: CANARY\n";
    let provider = wrapping(&lab, &format!("[ -z \"$TF_LOG\" ] || printf '{body}' >&2\nexec $REAL"));
    lab.apply(&format!("{provider} --provider-log")).exits(1).never_says("CANARY").never_says("crashed");
    crate::privacy::assert_no_canary(&lab);
}

#[test]
fn a_real_crash_is_printed_whole() {
    let api = Server::start(Speaks::Plain, |_| Reply::With(200, "{}".into()));
    let lab = crate::using_api(programs::TERRAFORM, &api, "resource \"modern_object\" \"a\" {}");
    let [plain, traced] =
        [lab.plain("apply -auto-approve"), lab.traced("--provider-log", "apply -auto-approve")].map(|mut it| {
            let stderr = it.run().exits(1).says("plugin crashed").stderr;
            let crash = &stderr[stderr.find("panic: ").unwrap()..stderr.find("plugin crashed").unwrap()];
            regex_lite::Regex::new(r"0x[\da-f]+|goroutine \d+").unwrap().replace_all(crash, "").into_owned()
        });
    assert_eq!(traced, plain);
}

#[test]
fn an_upload_to_google_with_a_line_of_panic_prints_no_crash_and_no_secret() {
    let storage = Server::start(Speaks::Plain, |seen| match String::from_utf8_lossy(&seen.body).contains("CANARY") {
        true => Reply::With(403, r#"{"error": {"code": 403, "message": "denied"}}"#.into()),
        false => Reply::With(200, r#"{"name": "first", "bucket": "b", "generation": "1"}"#.into()),
    });
    let configuration = r#"
        provider "google" {
          project                 = "p"
          access_token            = "token"
          storage_custom_endpoint = "URL/storage/v1/"
        }
        resource "google_storage_bucket_object" "first" {
          name    = "first"
          bucket  = "b"
          content = "a log\npanic: in an uploaded file\n"
        }
        resource "google_storage_bucket_object" "second" {
          name       = "second"
          bucket     = "b"
          content    = sensitive("CANARY")
          depends_on = [google_storage_bucket_object.first]
        }"#;
    // The provider also asks who its user is, at a host that cannot be configured.
    let proxy = Server::start(Speaks::Plain, |_| Reply::With(403, String::new()));
    for options in ["", "--provider-log"] {
        let mut lab =
            lab().with(&["google@7.33.0"], &configuration.replace("URL", &format!("http://{}", storage.address)));
        lab.set("HTTPS_PROXY", format!("http://{}", proxy.address));
        lab.apply(options)
            .exits(1)
            .says("first: Creation complete")
            .says("403")
            .never_says("CANARY")
            .never_says("crashed");
        crate::privacy::assert_no_canary(&lab);
    }
}

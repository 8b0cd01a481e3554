//! Causes that rest on what went on around a call, and the account that is given where none is known.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tfshim_tests::process::Run as _;
use tfshim_tests::programs::TERRAFORM;
use tfshim_tests::server::{Reply, Server, Speaks};

use crate::privacy::assert_no_canary;
use crate::{assert_only, lab, using_api};

const TWO_ALIKE: &str = r#"
    resource "legacy_object" "a" {
      for_each = toset(["one", "two"])
      text     = "CANARY"
      password = "CANARY-${each.key}"
    }"#;

/// It takes its time over the first create, and gives this answer to the second.
fn refusing_the_second(status: u16, message: &'static str) -> Server {
    let creates = AtomicUsize::new(0);
    Server::start(Speaks::Plain, move |seen| {
        if !seen.body.is_empty() && creates.fetch_add(1, Ordering::Relaxed) > 0 {
            return Reply::With(status, format!(r#"{{"message":"{message}"}}"#));
        }
        std::thread::sleep(Duration::from_secs(2));
        Reply::With(201, r#"{"id":"CANARY"}"#.into())
    })
}

#[test]
fn a_conflict_with_a_change_beside_it_is_a_race_and_another_error_gets_an_account() {
    let api = refusing_the_second(409, "try later");
    let lab = using_api(TERRAFORM, &api, TWO_ALIKE);
    lab.apply("").exits(1).says("-parallelism=1");
    assert_only(&lab, "race", &["likely because it raced with legacy_object.a[", "the same value for text."]);
    assert_eq!(lab.report()["findings"][0]["confidence"], "likely");
    assert_no_canary(&lab);

    let api = refusing_the_second(400, "no");
    let lab = using_api(TERRAFORM, &api, TWO_ALIKE);
    lab.apply("").exits(1).says("tfshim knows no cause");
    assert_only(&lab, "provider-error", &["ran at the same time", "It differs in password."]);
    assert!(lab.report()["findings"][0]["confidence"].is_null());
    assert_no_canary(&lab);
}

#[test]
fn a_file_with_a_telling_name_gets_no_cause_and_its_error_is_not_repeated() {
    for name in ["errors/unauthorized.html", "dial tcp 10.0.0.1:1: connect: connection refused"] {
        let lab = lab().with(&["local"], &format!(r#"data "local_file" "a" {{ filename = "{name}" }}"#));
        lab.apply("").exits(1).never_says("ReadDataSource of");
        assert_only(&lab, "provider-error", &["no such file"]);
        lab.tfshim("report --fail-on error").run().exits(1).never_says("[provider-error]");
    }
}

#[test]
#[ignore = "heavy"]
fn a_provisioner_is_held_up_by_what_it_left_behind_only_if_that_has_its_output() {
    let with = |command: &str| {
        let provisioner = format!("provisioner \"local-exec\" {{ command = \"{command}\" }}");
        let lab = lab().with(&["random"], &format!("resource \"random_pet\" \"a\" {{\n{provisioner}\n}}"));
        lab.apply("--long-call 3s").exits(0);
        lab.report().finding("slow-provisioner", &[]).to_string()
    };
    assert!(with("sleep 6 &").contains("left `sleep` in the background, which holds its output pipe open"));
    let at_work = with("(tail -f /dev/null --pid=$$ >/dev/null 2>&1 &); sleep 6");
    assert!(at_work.contains("`sleep` (for ") && !at_work.contains("`tail`"), "{at_work}");
}

#[test]
fn what_the_provider_warned_of_is_in_the_account_with_no_id_and_no_value() {
    for (seconds, options) in [(0, ""), (3, "--long-call 2s")] {
        let api = Server::start(Speaks::Plain, move |_| {
            Reply::With(201, format!(r#"{{"id":"qzkxcanary","pending":{seconds}}}"#))
        });
        let lab = using_api(TERRAFORM, &api, r#"resource "legacy_object" "a" { text = "connection" }"#);
        lab.apply(options).exits(1);
        let findings = lab.report()["findings"].to_string();
        assert!(findings.contains("warned: object … with the text <text> has no capacity yet"), "{findings}");
        lab.command("grep").args(["-rl", "qzkxcanary"]).arg(lab.path("store")).run().exits(1);
    }
}

#[test]
#[ignore = "heavy"]
fn a_failed_call_is_compared_with_deletes_and_with_other_commands() {
    let refusing = |method: &'static str| {
        Server::start(Speaks::Plain, move |seen| match seen.method == method && !seen.target.ends_with("one") {
            true => Reply::With(400, "{}".into()),
            false => {
                let id = if String::from_utf8_lossy(&seen.body).contains("CANARY-one") { "one" } else { "two" };
                Reply::With(200, format!(r#"{{"id":"{id}"}}"#))
            }
        })
    };
    let (good, bad) = (refusing("DELETE"), refusing("POST"));
    let mut lab = using_api(TERRAFORM, &good, TWO_ALIKE);
    lab.set("SENDS_DELETES", "1");
    lab.plain("apply -auto-approve").ok();
    lab.traced("", "destroy -auto-approve").run().exits(1);
    assert_only(&lab, "provider-error", &["1 call like it passed. It differs in id, password."]);

    let apply = "terraform apply -auto-approve -state";
    lab.script("both", &format!("{apply}=a\nFALLBACK_ENDPOINT=http://{} {apply}=b", bad.address));
    lab.tfshim("run -- ./both").run().exits(1);
    assert_only(&lab, "provider-error", &["which unlike its own has another $FALLBACK_ENDPOINT."]);
    assert_no_canary(&lab);
}

//! The smallest request with which a real provider still fails.

use std::os::unix::process::ExitStatusExt as _;
use std::sync::atomic::{AtomicUsize, Ordering};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{API_HOST, Reply, Seen, Server, Speaks};
use tfshim_tests::{eventually, list, scenarios};

use crate::api::{FAULT, echo, resets_large};
use crate::findings::BAD_KEY;
use crate::{lab, pet};

pub const SHRINK: &str = "shrink --allow-changes";
pub const THROWAWAY: &str = "--throwaway-account";

pub fn shrunk(lab: &Lab, options: &str, code: i32) -> Value {
    lab.tfshim(&format!("{SHRINK} {options} --format json")).run().exits(code).json()
}

/// Each attribute that is left, with its reason.
pub fn reasons(shrunk: &Value) -> Vec<String> {
    let describe = |it: &Value| format!("{} {}", it["path"].as_str().unwrap(), it["reason"].as_str().unwrap());
    list(&shrunk["attributes"]).iter().map(describe).collect()
}

fn use_written_configuration(lab: &mut Lab) {
    lab.work = lab.work.join("repro");
    lab.plain("init").ok();
}

/// A lab in which an upload with these further arguments has failed, and has been recorded.
pub fn failed_upload(api: &Server, options: &str, arguments: &str, body: &str) -> Lab {
    let upload = format!(
        "data \"http\" \"a\" {{\n url = \"https://{API_HOST}/scripts\"\n method = \"POST\"\n \
         request_body = file(\"script\")\n{arguments}\n}}"
    );
    let mut lab = lab().with(&["http"], &upload);
    lab.write("script", body);
    let route = lab.use_api(api);
    lab.traced(&format!("--record {route} {options}"), "plan").run().exits(1);
    lab
}

pub fn script(bytes: usize) -> String {
    "echo \"one ${line}\"\n".repeat(bytes)[..bytes].to_owned()
}

#[test]
#[ignore = "heavy"]
fn the_limit_of_an_api_is_exact_within_40_tries() {
    let api = Server::start(Speaks::Http2, resets_large);
    let arguments = "request_timeout_ms = 60000\nrequest_headers = { Accept = \"a/b\", X-Team = \"a\" }";
    let mut lab = failed_upload(&api, "", arguments, &script(50_000));
    let sent = api.seen().len();
    lab.tfshim("shrink").run().exits(2).says("add --allow-changes");
    assert_eq!(api.seen().len(), sent);

    let ran = lab.tfshim(&format!("{SHRINK} -o repro/main.tf")).ok();
    let ran = ran.says("`request_body` passes at 16,384 bytes and fails at 16,385").says("try 3, without");
    let ran = ran.says("`request_headers` may choose what a request acts on");
    assert!(!ran.stdout.contains("request_timeout_ms") && !ran.stdout.contains("try 3"), "{}", ran.stdout);
    assert!(api.seen().iter().all(|seen| seen.method == "POST" && seen.headers["x-team"] == "a"));
    let tries = api.seen().len() - sent;
    assert!(tries <= 40 && ran.stdout.contains(&format!("After {tries} tries")), "{tries}: {}", ran.stdout);
    lab.assert_nothing_is_left();

    use_written_configuration(&mut lab);
    lab.write("main.tf", lab.read("main.tf").replace(&format!("//{API_HOST}"), &format!("//{}", api.address)));
    lab.plain("plan").run().exits(1).says("INTERNAL_ERROR");
    assert_eq!(api.seen().pop().unwrap().body.len(), 16_385);
}

#[test]
#[ignore = "heavy"]
fn a_panic_is_cut_down_to_the_attributes_that_cause_it() {
    let resource = "resource \"random_integer\" \"a\" {\n min = 0\n max = 9223372036854775807\n seed = \"a\"\n \
                    keepers = { a = \"1\", b = \"2\" }\n}";
    let mut lab = lab().with(&["random"], resource);
    lab.apply("--record").exits(1);
    let found = shrunk(&lab, "-o repro/main.tf", 0);
    assert_eq!(reasons(&found), ["max required", "min required"]);
    assert!(found["failure"].as_str().unwrap().starts_with("panic: invalid argument to Intn"), "{found}");
    assert!(list(&found["left"]).is_empty(), "no try could act: {found}");
    // A real create that crashes gives no answer, so each may have left something.
    let found = shrunk(&lab, THROWAWAY, 0);
    assert_eq!(list(&found["left"]).len(), found["tries"]);
    assert!(list(&found["left"]).iter().all(|entry| entry["status"] == "may_exist"));
    use_written_configuration(&mut lab);
    lab.plain("apply -auto-approve").run().exits(1).says("panic: invalid argument to Intn");
}

#[test]
fn a_sensitive_value_becomes_a_variable_and_a_bundle_needs_a_binary() {
    let mut lab = lab().with(&["tls@2.0.1"], &BAD_KEY.replace("nope", "CANARY"));
    lab.apply("--record").exits(1);
    lab.tfshim("bundle -o b.tfshim").ok();
    lab.tfshim(&format!("{SHRINK} b.tfshim")).run().exits(2).says("name the provider's binary with --against");
    let from_bundle = shrunk(&lab, &format!("b.tfshim {}", crate::replay::against("tls@2.0.1")), 0);
    assert_eq!(reasons(&from_bundle), ["private_key_pem required"]);
    assert_eq!(shrunk(&lab, &crate::replay::against("tls"), 1)["result"], "does_not_repeat");

    lab.tfshim(&format!("{SHRINK} -o main.tf")).run().exits(2).says("shrink did not write it");
    lab.tfshim(&format!("{SHRINK} -o repro/main.tf")).ok().says("variables: private_key_pem").never_says("CANARY");
    use_written_configuration(&mut lab);
    assert!(!lab.read("main.tf").contains("CANARY"));
    lab.plain("plan -var private_key_pem=CANARY").run().exits(1).says("data_source_public_key.go:52");
}

#[test]
fn what_only_terraform_knew_to_be_sensitive_becomes_a_variable_too() {
    let api = Server::start(Speaks::Http2, |seen| {
        let has_both = seen.headers.contains_key("x-team") && seen.headers.contains_key("x-user");
        if has_both { resets_large(seen) } else { echo(seen) }
    });
    let sources = "variable \"team\" { sensitive = true }\nresource \"random_password\" \"a\" { length = 20 }\n";
    let headers = "request_headers = { X-Team = \"of ${var.team}\", X-User = random_password.a.result }\n  method";
    let upload = scenarios::uploads(&[("a", 18_432)]).replace("  method", headers);
    let mut lab = lab().with(&["http", "random"], &format!("{sources}{upload}"));
    lab.write("terraform.tfvars", "team = \"CANARY-team\"");
    let route = lab.use_api(&api);
    lab.apply(&format!("--record {route}")).exits(1);
    let ran = lab.tfshim(&format!("shrink {THROWAWAY} -o repro/main.tf")).ok().never_says("CANARY");
    ran.says("variables: request_headers_x_team, request_headers_x_user, url");
    let written = lab.read("repro/main.tf");
    let password = api.seen()[0].headers["x-user"].to_str().unwrap().to_owned();
    assert!(!written.contains("CANARY") && !written.contains(&password) && written.contains("%16385s"), "{written}");
}

#[test]
fn a_variable_from_a_saved_plan_is_not_written_though_its_value_is_unknown() {
    let file = "resource \"local_file\" \"a\" {\n filename = \"/dev/null/${var.name}\"\n content = \"public\"\n}";
    let lab = lab().with(&["local"], &format!("variable \"name\" {{ sensitive = true }}\n{file}"));
    lab.plain("plan -var name=CANARY -out saved").ok();
    lab.traced("--record", "apply saved").run().exits(1);
    lab.tfshim(&format!("{SHRINK} -o repro/main.tf")).ok().says("variables: filename");
    let written = lab.read("repro/main.tf");
    assert!(!written.contains("CANARY") && written.contains("\"public\""), "{written}");
}

#[test]
#[ignore = "heavy"]
fn a_block_is_dropped_unless_the_failure_needs_it_and_a_validation_needs_no_permission() {
    let api = Server::start(Speaks::Http2, resets_large);
    let lab = failed_upload(&api, "", "retry { attempts = 0 }", &script(18_432));
    assert_eq!(reasons(&shrunk(&lab, "", 0)), ["request_body size", "method destination", "url required"]);
    assert_eq!(reasons(&shrunk(&lab, THROWAWAY, 0)), ["request_body size", "url required"]);

    let mut lab = failed_upload(&api, "", "retry {\n attempts = -1\n min_delay_ms = 1\n}", "a");
    let found = lab.tfshim("shrink -o repro/main.tf --format json").ok().json();
    assert_eq!(reasons(&found), ["retry.attempts needed", "url required"]);
    use_written_configuration(&mut lab);
    lab.plain("validate").run().exits(1).says("retry.attempts value must be at least 0");
}

#[test]
#[ignore = "heavy"]
fn a_message_limit_is_exact_under_plain_terraform() {
    let file = "resource \"local_file\" \"a\" {\n filename = \"a\"\n content = file(\"script\")\n file_permission = \"0600\"\n}";
    let mut lab = lab().with(&["local@2.1.0"], file);
    lab.write("script", script(3_000_000));
    lab.apply("--record").exits(1).says("larger than max");
    let found = shrunk(&lab, "-o repro/main.tf", 0);
    assert_eq!(reasons(&found), ["content size", "filename required"]);
    let [passes, fails] = ["passes_bytes", "fails_bytes"].map(|key| found["attributes"][0][key].as_u64().unwrap());
    assert_eq!(fails, passes + 1);

    use_written_configuration(&mut lab);
    lab.plain("plan").run().exits(1).says("larger than max");
    lab.write("main.tf", lab.read("main.tf").replace(&format!("%{fails}s"), &format!("%{passes}s")));
    lab.plain("plan").ok();
}

#[test]
#[ignore = "heavy"]
fn an_injected_limit_is_found_too() {
    let api = Server::start(Speaks::Http2, echo);
    let lab = failed_upload(&api, FAULT, "", &script(18_432));
    let found = shrunk(&lab, "-o repro/main.tf", 0);
    assert_eq!(
        json!([found["attributes"][0]["passes_bytes"], found["attributes"][0]["fails_bytes"]]),
        json!([16_384, 16_385])
    );
    assert!(lab.read("repro/main.tf").contains("--fault reset=INTERNAL_ERROR,on=api,over=16KiB,at=headers"));
}

#[test]
#[ignore = "heavy"]
fn text_that_causes_a_failure_is_found_and_written_as_text() {
    const CAUSE: &str = "${a}%{b}$${c}\"\\\n\té\u{1b}";
    let is_hit = |seen: &Seen| String::from_utf8_lossy(&seen.body).contains(CAUSE);
    let api = Server::start(Speaks::Http2, move |seen| if is_hit(seen) { Reply::Reset } else { echo(seen) });
    let body = format!("{0}{CAUSE}{0}", script(900));
    let mut lab = failed_upload(&api, "", "", &body);
    assert!(reasons(&shrunk(&lab, "", 0)).contains(&"request_body needed".to_owned()));
    assert!(api.seen().iter().all(|seen| seen.body == body || seen.body.iter().all(|&byte| byte == b'x')));

    let literal = serde_json::to_string(&body).unwrap().replace('$', "\\u0024").replace('%', "\\u0025");
    lab.write("main.tf", lab.read("main.tf").replace("file(\"script\")", &literal));
    let route = lab.use_api(&api);
    lab.traced(&format!("--record {route}"), "plan").run().exits(1);
    let found = shrunk(&lab, &format!("{THROWAWAY} -o repro/main.tf"), 0);
    assert!(reasons(&found).contains(&"request_body needed".to_owned()));
    use_written_configuration(&mut lab);
    lab.write("main.tf", lab.read("main.tf").replace(&format!("//{API_HOST}"), &format!("//{}", api.address)));
    lab.plain("plan").run().exits(1).says("INTERNAL_ERROR");
    assert_eq!(api.seen().pop().unwrap().body, CAUSE);
}

#[test]
#[ignore = "heavy"]
fn a_failure_that_passes_or_always_comes_is_not_blamed_on_the_request() {
    for (failures, result, words) in
        [(1, "does_not_repeat", "try 1 passes"), (usize::MAX, "not_the_request", "not a matter of the request")]
    {
        let requests = AtomicUsize::new(0);
        let api = Server::start(Speaks::Http2, move |seen| {
            if requests.fetch_add(1, Ordering::Relaxed) < failures { Reply::Reset } else { echo(seen) }
        });
        let lab = failed_upload(&api, "", "", &script(2000));
        let found = shrunk(&lab, "-o repro/main.tf", 1);
        assert!(found["result"] == result && found["summary"].as_str().unwrap().contains(words), "{found}");
        assert!(reasons(&found).is_empty() && !lab.work.join("repro/main.tf").exists());
    }
}

#[test]
#[ignore = "heavy"]
fn ctrl_c_gives_the_best_so_far() {
    let api = Server::start(Speaks::Http2, |seen| match seen.body.len() {
        1..30_000 => Reply::Never,
        _ => resets_large(seen),
    });
    let lab = failed_upload(&api, "", "request_timeout_ms = 600000", &script(50_000));
    let search = lab.tfshim(&format!("{SHRINK} -o repro/main.tf")).start();
    eventually("a shorter body", || api.seen().iter().any(|seen| (1..30_000).contains(&seen.body.len())).then_some(()));
    search.signal_group(Signal::SIGINT);
    let ran = search.wait().says("it was interrupted. The smallest request so far has:").says("`request_body` has not");
    assert_eq!(ran.status.signal(), Some(Signal::SIGINT as i32));
    let written = lab.read("repro/main.tf");
    assert!(written.contains("%50000s") && !written.contains("request_timeout_ms"), "{written}");
    lab.assert_nothing_is_left();
}

#[test]
fn a_run_with_no_recorded_failure_is_refused() {
    let lab = pet();
    lab.traced("", "plan").ok();
    lab.tfshim(SHRINK).run().exits(2).says("has no recording");
    lab.traced("--record", "plan").ok();
    lab.tfshim(SHRINK).run().exits(2).says("no call failed");
    lab.tfshim(&format!("{SHRINK} --call L1.1")).run().exits(2).says("it did not fail");
}

//! Real providers that are stuck, and the cause that the user is told while they still are.

use std::net::{TcpListener, TcpStream};
use std::process::Command;

use nix::sys::signal::Signal;
use nix::sys::socket::{Backlog, listen};
use tfshim_tests::lab::{Lab, Report};
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::TERRAFORM;
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{free_addresses, list};

use crate::lab;

/// Waits for a notice with these words, and then kills the run as CI would. The cause must be left behind.
#[track_caller]
fn stuck(lab: &Lab, options: &str, kind: &str, notice: &str) -> Report {
    stuck_in(lab, lab.traced(&format!("--long-call 2s {options}"), "apply -auto-approve"), kind, notice)
}

#[track_caller]
fn stuck_in(lab: &Lab, mut command: Command, kind: &str, notice: &str) -> Report {
    let run = command.start();
    run.wait_for(notice);
    // A journal that is cut off may lack its last second.
    let age = |report: &Report| report["run"]["duration_ms"].as_f64().unwrap();
    let noticed_at = age(&lab.report());
    lab.report_when(|report| age(report) > noticed_at + 1500.0);
    run.signal_group(Signal::SIGKILL);
    run.wait();
    let report = lab.report_when(|report| report["run"]["running"] == false);
    assert_eq!(report.problems()[0], kind, "{:#}", report["findings"]);
    report.finding(kind, &[notice]);
    crate::privacy::assert_absent(lab, "CANARY");
    report
}

fn fetching(address: &str, more: &str) -> Lab {
    lab().with(&["http"], &format!("data \"http\" \"a\" {{\n url = \"http://{address}/?CANARY\"\n {more}\n}}"))
}

#[test]
#[ignore = "heavy"]
fn a_server_that_never_answers_is_named_with_the_function_that_waits() {
    let server = Server::start(Speaks::Plain, |_| Reply::Never);
    let lab = fetching(&server.address, "");
    let notice = format!("it is connected to {}, and gets no answer", server.address);
    stuck(&lab, "", "no-answer", &notice).finding("no-answer", &["(*httpDataSource).Read (data_source_http.go:"]);
    lab.tfshim("stacks").ok().says("these are the last stacks").says("waiting for an answer from the network");
}

#[test]
#[ignore = "heavy"]
fn a_provider_built_with_go_1_27_has_the_same_stack() {
    let server = Server::start(Speaks::Plain, |_| Reply::Never);
    let [usual, newest] = [None, Some("go1.27.3")].map(|toolchain| {
        let lab = legacy(&server, r#"resource "legacy_relocking" "a" {}"#);
        let program = tfshim_tests::programs::our_providers(toolchain).join("legacy");
        stuck(&lab, &format!("--provider legacy={}", program.display()), "deadlock", "it waits for a lock");
        let readings = lab.tfshim("stacks --format json").ok().json();
        let serving = list(&readings[0]["goroutines"]).iter().find(|stack| stack["rpc"] == "ApplyResourceChange");
        let functions = list(&serving.unwrap()["frames"]).iter().map(|frame| frame["function"].to_string());
        // The compilers name a closure differently.
        functions.filter(|function| !function.contains("creating.func")).collect::<Vec<_>>()
    });
    // This one is inlined, and is known only through the field that has moved.
    assert!(newest.iter().any(|function| function.contains("sync.(*Mutex).Lock")), "{newest:?}");
    assert_eq!(newest, usual);
}

#[test]
#[ignore = "heavy"]
fn stacks_are_read_on_request_before_any_call_is_slow() {
    let lab = crate::sleeper("1h");
    let run = lab.traced("", "apply -auto-approve").start();
    lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    let serves = |stack: &&serde_json::Value| stack["rpc"] == "ApplyResourceChange" && stack["waits_for"] == "event";
    let frames = tfshim_tests::eventually("the call to wait", || {
        let readings = lab.tfshim("stacks --format json").ok().json();
        Some(list(&readings[0]["goroutines"]).iter().find(serves)?["frames"].to_string())
    });
    assert!(frames.contains("(*timeSleepResource).Create") && frames.contains("resource_time_sleep.go"), "{frames}");
    lab.tfshim("stacks").ok().says("ApplyResourceChange of time_sleep.slow, open for");
    run.signal_group(Signal::SIGINT);
    run.wait();
}

#[test]
#[ignore = "heavy"]
fn connects_that_are_dropped_or_refused_are_told_apart() {
    let full = TcpListener::bind("127.0.0.1:0").unwrap();
    listen(&full, Backlog::new(0).unwrap()).unwrap();
    let address = full.local_addr().unwrap().to_string();
    let _filler = TcpStream::connect(&address).unwrap();
    let notice = format!("its attempts to connect to {address} get no answer");
    stuck(&fetching(&address, ""), "", "cannot-connect", &notice);

    let through_us = format!("--api --connect-to api.example.test={address}");
    let report = stuck(&fetching("api.example.test", ""), &through_us, "cannot-connect", "get no answer");
    assert_eq!(report["api_requests"][0]["host"], "api.example.test");

    let [closed] = free_addresses();
    let lab = fetching(&closed, "retry {\n attempts = 99\n max_delay_ms = 1000\n}");
    stuck(&lab, "", "cannot-connect", &format!("its connections to {closed} are refused"));
}

#[test]
#[ignore = "heavy"]
fn a_database_that_never_answers_is_named() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap();
    let configuration = format!(
        r#"provider "postgresql" {{
             host     = "127.0.0.1"
             port     = {}
             password = "CANARY"
           }}
           resource "postgresql_database" "a" {{ name = "a" }}"#,
        address.port()
    );
    let lab = lab().with(&["postgresql@1.26.0"], &configuration);
    let notice = format!("it is connected to {address}, and gets no answer");
    stuck(&lab, "", "no-answer", &notice).finding("no-answer", &["nothing received"]);
}

#[test]
#[ignore = "heavy"]
fn a_child_and_a_provisioner_that_hang_are_named() {
    let child =
        lab().with(&["external"], r#"data "external" "a" { program = ["sh", "-c", "sleep 999; echo CANARY"] }"#);
    stuck(&child, "", "child-process", "it waits for the program `sleep`, which was started by `sh`");

    let configuration = "resource \"random_pet\" \"a\" {\n provisioner \"local-exec\" { command = \"sleep 999\" }\n}";
    stuck(&lab().with(&["random"], configuration), "", "slow-provisioner", "A provisioner of random_pet.a");
}

#[test]
#[ignore = "heavy"]
fn a_rate_limiter_in_the_provider_is_named() {
    let server = Server::start(Speaks::Plain, |_| Reply::With(200, r#"{"id":"a"}"#.into()));
    let configuration = format!(
        r#"provider "restapi" {{
             uri        = "http://{}"
             rate_limit = 2
           }}
           resource "restapi_object" "a" {{
             count = 8
             path  = "/a"
             data  = jsonencode({{ id = "a" }})
           }}"#,
        server.address
    );
    let lab = lab().with(&["restapi"], &configuration);
    lab.apply("--long-call 2s").exits(0);
    lab.report().finding("one-at-a-time", &["a rate limiter in the provider"]);
}

#[test]
#[ignore = "heavy"]
fn a_dense_graph_is_named_as_the_clis_own_time() {
    let configuration = r#"
        resource "random_pet" "first" { count = 300 }
        resource "terraform_data" "second" {
          count      = 400
          depends_on = [random_pet.first]
        }"#;
    let lab = lab().with(&["random"], configuration);
    lab.apply("").exits(0);
    lab.report().finding("cli-bound", &["went in the CLI itself", "120000 edges"]);
}

fn legacy(server: &Server, configuration: &str) -> Lab {
    crate::using_api(TERRAFORM, server, configuration)
}

fn accepting() -> Server {
    Server::start(Speaks::Plain, |_| Reply::With(200, "{}".into()))
}

#[test]
#[ignore = "heavy"]
fn a_lock_that_one_call_takes_twice_is_a_deadlock() {
    let lab = legacy(&accepting(), r#"resource "legacy_relocking" "a" {}"#);
    stuck(&lab, "", "deadlock", "it waits for a lock in main.inSession (slow.go:").finding("deadlock", &["lockTwice"]);
}

#[test]
#[ignore = "heavy"]
fn a_queue_and_needless_requests_are_named_though_the_run_succeeds() {
    let server = accepting();
    let lab = legacy(&server, r#"resource "legacy_queued" "a" { count = 6 }"#);
    lab.apply("--long-call 2s").exits(0);
    lab.report().finding("one-at-a-time", &["6 calls side by side", "main.waitInLine"]);

    let lab = legacy(&server, r#"resource "legacy_searching" "a" { count = 5 }"#);
    lab.apply("").exits(0);
    lab.report().finding("many-requests", &["sends GET 127.0.0.1 about 40 times", "200 requests for 5 calls"]);
}

#[test]
#[ignore = "heavy"]
fn a_provider_that_shares_its_core_with_much_else_is_starved() {
    let lab = legacy(&accepting(), r#"resource "legacy_computing" "a" {}"#);
    let job = "for other in 1 2 3 4 5 6; do (while :; do :; done) & done\n\
        exec tfshim run --long-call 4s -- terraform apply -auto-approve";
    let mut on_one_core = lab.command("taskset");
    on_one_core.args(["--cpu-list", &first_core()]).arg(lab.script("job", job));
    stuck_in(&lab, on_one_core, "cpu-starved", "the provider is starved of CPU: other work takes the cores");
}

fn first_core() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let (_, cores) = status.split_once("Cpus_allowed_list:\t").unwrap();
    cores.chars().take_while(char::is_ascii_digit).collect()
}

#[test]
#[ignore = "heavy"]
fn the_events_of_azures_sdk_give_the_state_that_stays_and_the_error_that_is_retried() {
    let configuration = r#"resource "legacy_long_azure" "a" {}"#;
    let building = r#"{"properties":{"provisioningState":"Provisioning","name":"CANARY"}}"#;
    let server = Server::start(Speaks::Plain, move |_| Reply::With(200, building.into()));
    stuck(&legacy(&server, configuration), "", "polling", "to leave the state Provisioning");
    let server = Server::start(Speaks::Plain, |_| Reply::WithHeader(503, ("retry-after", "1".into()), "{}".into()));
    let lab = legacy(&server, configuration);
    lab.apply("--long-call 2s").exits(1);
    lab.report().finding("api-retries", &["the API answers PUT 127.0.0.1 with HTTP 503", "4 times"]);
}

#[test]
#[ignore = "heavy"]
fn a_cli_that_waits_for_the_state_lock_or_its_backend_is_named() {
    for (slow_method, cause) in [("LOCK", "waiting for the state lock"), ("GET", "waiting for its backend")] {
        let is_slow = std::sync::Arc::new(std::sync::atomic::AtomicBool::new(false));
        let switch = is_slow.clone();
        let backend = Server::start(Speaks::Plain, move |seen| {
            let hangs = seen.method == slow_method && switch.load(std::sync::atomic::Ordering::Relaxed);
            if hangs { Reply::Never } else { Reply::With(200, String::new()) }
        });
        let addresses = format!("address = \"http://{0}\"\n lock_address = \"http://{0}\"", backend.address);
        let configuration = format!("terraform {{\n backend \"http\" {{\n {addresses}\n }}\n}}\n{}", crate::PET);
        let lab = lab().with(&["random"], &configuration);
        is_slow.store(true, std::sync::atomic::Ordering::Relaxed);
        stuck(&lab, "", "cli-stuck", cause);
    }
}

/// Each provider's own way of logging: its configuration, the API's answer, and what the user is told.
const LOGGED: [(&str, &str, u16, &str, &str, &str); 4] = [
    (
        "aws@3.9.0",
        r#"provider "aws" {
             region                      = "us-east-1"
             access_key                  = "a"
             secret_key                  = "CANARY"
             skip_credentials_validation = true
             skip_get_ec2_platforms      = true
             skip_metadata_api_check     = true
             skip_requesting_account_id  = true
             endpoints { ssm = "URL" }
           }
           data "aws_ssm_parameter" "a" { name = "a" }"#,
        500,
        r#"{"__type":"InternalServerError","message":"CANARY"}"#,
        "api-retries",
        "ssm/GetParameter with HTTP 500 InternalServerError",
    ),
    (
        "google@7.33.0",
        r#"provider "google" {
             project                = "p"
             access_token           = "CANARY"
             pubsub_custom_endpoint = "URL/v1/"
           }
           resource "google_pubsub_topic" "a" { name = "topic" }"#,
        403,
        r#"{"error":{"code":403,"errors":[{"reason":"rateLimitExceeded"}],"message":
            "Quota exceeded for quota metric 'CANARY' and limit 'Queries per minute' of service"}}"#,
        "api-throttled",
        "with HTTP 403 rateLimitExceeded",
    ),
    (
        "kubernetes@3.1.0",
        r#"provider "kubernetes" { host = "URL" }
           resource "kubernetes_pod_v1" "a" {
             metadata { name = "a" }
             spec {
               container { name = "a" }
             }
           }"#,
        200,
        r#"{"kind":"Pod","apiVersion":"v1","metadata":{"name":"a","namespace":"CANARY"},"status":{"phase":"Pending"}}"#,
        "polling",
        "it waits for the state Running, and the API keeps saying Pending",
    ),
    (
        "vault@5.9.0",
        r#"provider "vault" {
             address     = "URL"
             token       = "CANARY"
             max_retries = 99
           }
           data "vault_generic_secret" "a" { path = "a/b" }"#,
        503,
        r#"{"errors":["CANARY"]}"#,
        "api-retries",
        "GET 127.0.0.1 with HTTP 503",
    ),
];

#[test]
#[ignore = "heavy"]
fn the_logs_of_the_large_providers_give_the_cause_or_are_advised() {
    // Google's provider also asks who its user is, at a host that cannot be configured.
    let proxy = Server::start(Speaks::Plain, |_| Reply::With(403, String::new()));
    for (provider, configuration, status, answer, kind, notice) in LOGGED {
        let server = Server::start(Speaks::Plain, move |_| Reply::With(status, answer.into()));
        let mut lab = lab().with(&[provider], &configuration.replace("URL", &format!("http://{}", server.address)));
        lab.set("HTTPS_PROXY", format!("http://{}", proxy.address));
        stuck(&lab, "--provider-log", kind, notice);

        let run = lab.traced("--long-call 2s", "apply -auto-approve -lock=false").start();
        let is_old =
            |call: &serde_json::Value| call["outcome"] == "open" && call["duration_ms"].as_f64() > Some(6000.0);
        let report =
            lab.report_when(|report| report["run"]["running"] == true && list(&report["calls"]).iter().any(is_old));
        run.signal_group(Signal::SIGKILL);
        run.wait();
        let has_advice = report["findings"].to_string().contains("run with --provider-log");
        assert_eq!(has_advice, list(&report["api_requests"]).is_empty(), "{provider}: {:#}", report["findings"]);
    }
}

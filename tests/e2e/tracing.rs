//! Real CLIs and real providers, from `run` to the report.

use serde_json::json;
use tfshim_tests::list;
use tfshim_tests::moto::{self, Moto};
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, Cli, TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};

use crate::{lab, lab_for, pet, sleeper};

fn plan_apply_and_destroy(cli: Cli) {
    let api = Server::start(Speaks::Plain, |_| Reply::With(200, r#"{"id": "one"}"#.into()));
    let restapi = format!(
        r#"
        provider "restapi" {{ uri = "http://{}" }}
        resource "restapi_object" "thing" {{
          path = "/things"
          data = jsonencode({{ id = "one" }})
        }}"#,
        api.address
    );
    let configuration = include_str!("../scenarios/demo.tf").replace("1s", "300ms") + &restapi;
    let lab = lab_for(cli).with(&["random", "local", "time", "restapi"], &configuration);

    lab.tfshim(&format!("{} plan -detailed-exitcode", cli.program)).run().exits(2).says("6 to add");
    assert_eq!(lab.report().healthy().calls("PlanResourceChange").len(), 6);

    let applied = lab.apply("").exits(0).says("Apply complete! Resources: 6 added").says("tfshim: 16 launches");
    assert!(!applied.stdout.contains("inside providers"), "the summary belongs on stderr");
    lab.tfshim("report")
        .ok()
        .says("Provider Launches Calls Total p50 p95 Max")
        .says("Call kind")
        .says("Slowest")
        .says("Largest");
    assert_eq!(lab.read("inventory.txt").lines().count(), 3);
    let report = lab.report().healthy();
    for launch in report.launches() {
        let provider = launch["provider"].as_str().unwrap().rsplit('/').next().unwrap();
        assert_eq!(launch["version"], tfshim_tests::programs::pinned(provider).1);
        assert_eq!(
            (&launch["protocol"], &launch["tls"]),
            (&json!(if provider == "restapi" { 6 } else { 5 }), &json!(true))
        );
        assert!(
            ["handshake_ms", "cpu_ms", "peak_rss_bytes"].iter().all(|key| launch[key].as_f64() > Some(0.0)),
            "{launch}"
        );
    }
    let applies = report.calls("ApplyResourceChange");
    let sleep = applies.iter().find(|call| call["type"] == "time_sleep").unwrap();
    assert_eq!((applies.len(), &sleep["change"], &sleep["grpc_status"]), (6, &json!("create"), &json!("OK")));
    assert!(sleep["first_byte_ms"].as_f64() >= Some(300.0));
    assert_eq!(sleep["request"]["bytes"].as_u64(), sleep["request"]["largest_message"].as_u64().map(|bytes| bytes + 5));
    assert_eq!(report.calls("StreamStdio").len(), 16);

    lab.traced("", "destroy -auto-approve").ok().says("6 destroyed");
    assert!(lab.report().healthy().calls("ApplyResourceChange").iter().all(|call| call["change"] == "delete"));
    assert_eq!(list(&lab.tfshim("runs --format json").ok().json()).len(), 3);
    lab.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn terraform_plans_applies_and_destroys() {
    plan_apply_and_destroy(TERRAFORM);
}

#[test]
#[ignore = "heavy"]
fn opentofu_plans_applies_and_destroys() {
    plan_apply_and_destroy(TOFU);
}

#[test]
#[ignore = "heavy"]
fn older_terraforms_plan_apply_and_destroy() {
    for version in ["1.5.7", "1.9.8", "1.11.2"] {
        plan_apply_and_destroy(Cli { program: "terraform", version });
    }
}

#[test]
#[ignore = "heavy"]
fn the_aws_provider_applies_plans_and_destroys() {
    let moto = Moto::start();
    let lab = lab().with(&["aws"], &moto::configuration(&format!("http://{}", moto.address), 10));
    for (options, command, words) in [
        ("", "apply -auto-approve", "10 added"),
        ("", "plan", "No changes"),
        ("--exact-addresses", "destroy -auto-approve", "10 destroyed"),
    ] {
        let before = moto.requests();
        lab.traced(options, command).ok().says(words);
        let report = lab.report().healthy();
        let requests = list(&report["api_requests"]);
        assert_eq!(requests.len(), moto.requests() - before, "moto's own log has another count");
        for request in requests {
            assert!(
                request["operation"].as_str().unwrap().starts_with("SSM/")
                    && request["status"].is_u64()
                    && request["attempt"] == 1,
                "{request}"
            );
        }
        let paired = requests.iter().filter(|request| request["call"].is_string()).count();
        assert!(if options.is_empty() { paired > 0 } else { paired == requests.len() }, "{requests:#?}");
        let named = report.calls(if command.starts_with("plan") { "ReadResource" } else { "ApplyResourceChange" });
        assert_eq!(named.iter().filter(|call| call["address"].is_string()).count(), 10);
        assert!(report.calls("GetProviderSchema")[0]["response"]["frames"].as_u64() > Some(400));
    }
    crate::privacy::assert_no_canary(&lab);
}

#[test]
fn tls_is_off_when_terraform_turns_it_off() {
    let mut lab = pet();
    lab.set("TF_DISABLE_PLUGIN_TLS", "1");
    lab.apply("").exits(0);
    assert!(lab.report().healthy().launches().iter().all(|launch| launch["tls"] == false));
}

#[test]
fn a_failed_create_is_grpc_ok_with_diagnostics() {
    let lab =
        lab().with(&["local"], "resource \"local_file\" \"a\" {\n filename = \"/dev/null/a\"\n content = \"a\"\n}");
    lab.apply("").exits(1).says("Create local file error");
    let report = lab.report();
    let call = report.call("ApplyResourceChange");
    assert_eq!((&call["outcome"], &call["grpc_status"]), (&json!("diagnostics"), &json!("OK")));
    assert_eq!(
        (&call["diagnostics"][0]["summary"], &report["run"]["exit_code"]),
        (&json!("Create local file error"), &json!(1))
    );
}

pub const OVERFLOW: &str = "resource \"random_integer\" \"a\" {\n min = 0\n max = 9223372036854775807\n}";

#[test]
fn a_crash_reaches_terraform_and_the_journal() {
    let lab = lab().with(&["random"], OVERFLOW);
    lab.apply("").exits(1).says("The terraform-provider-random_v3.9.0 plugin crashed").says("goroutine");
    let report = lab.report();
    let crashed = report.launches().last().unwrap();
    assert!(crashed["crash"].as_str().unwrap().starts_with("panic: invalid argument to Intn"));
    assert_eq!((&crashed["exit"]["code"], &report.call("ApplyResourceChange")["outcome"]), (&json!(2), &json!("lost")));
}

/// Terraform prints only as much of a crash as it has read by the time it has given up on the call.
#[test]
fn a_crash_reaches_terraform_before_the_loss_of_the_connection() {
    let lab = lab().with(&["random"], OVERFLOW);
    let late =
        format!("{} 2> held\ncode=$?\nsleep 0.1\ncat held >&2\nexit $code", programs::provider("random").display());
    let option = format!("--quiet --provider hashicorp/random={}", lab.script("late", &late).display());
    lab.apply(&option).exits(1).says("plugin crashed").says("panic: invalid argument to Intn");
}

#[test]
fn provider_logs_reach_terraform() {
    let lab = pet();
    let served = |mut command: std::process::Command| {
        command.env("TF_LOG", "trace").ok().stderr.matches("Served request").count()
    };
    let plain = served(lab.plain("plan"));
    assert!(plain > 3);
    assert_eq!(served(lab.traced("", "plan")), plain);
}

#[test]
fn a_killed_run_shows_its_open_calls() {
    let lab = sleeper("10m");
    let run = lab.traced("", "apply -auto-approve").start();
    assert_eq!(lab.report_when(|report| report.open("ApplyResourceChange") == 1)["run"]["running"], true);
    lab.tfshim("report").ok().says("still running").says("Open now");
    run.signal_group(nix::sys::signal::Signal::SIGKILL);
    run.wait();
    let report = lab.report_when(|report| report["run"]["running"] == false);
    assert_eq!((report.open("ApplyResourceChange"), &report["run"]["complete"]), (1, &json!(false)));
    lab.tfshim("report").ok().says("killed before its end").says("Open at the end Call Id Time time_sleep");
}

#[test]
#[ignore = "heavy"]
fn runs_are_listed_found_and_pruned() {
    let lab = pet();
    lab.tfshim("report").run().exits(2).says("there are no runs");
    lab.traced("", "validate").ok();
    let first = lab.report()["run"]["id"].as_str().unwrap().to_owned();
    lab.traced("--quiet", "plan").ok().never_says("tfshim:");
    lab.tfshim("runs").ok().says(&first).says("terraform plan");
    lab.tfshim(&format!("report {}", &first[..8])).ok().says("terraform validate");
    lab.tfshim("runs --prune --keep 1").ok().says("removed 1 run").never_says(&first);
    lab.tfshim(&format!("report {first}")).run().exits(2).says("`tfshim runs` lists them");
}

//! `tfshim calls`, `tfshim show --address`, and what else helps in a terminal.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{Server, Speaks};
use tfshim_tests::{list, scenarios, synthetic};

use crate::{PET, lab, pet, sleeper};

#[test]
#[ignore = "heavy"]
fn calls_are_filtered_and_a_resource_is_told_by_phase() {
    let api = Server::start(Speaks::Http2, crate::api::echo);
    let lab = lab();
    lab.write("m/main.tf", r#"resource "random_pet" "a" { for_each = toset(["x", "y"]) }"#);
    let configuration = scenarios::uploads(&crate::api::SIZES)
        .replace("[data.http.small]", "[data.http.small, module.m]")
        .replace("[]", "[module.m]")
        + r#"module "m" { source = "./m" }"#;
    let mut lab = lab.with(&["http", "random"], &configuration);
    let options = format!("{} {} --exact-addresses", lab.use_api(&api), crate::api::FAULT);
    lab.apply(&options).exits(1);
    let report = lab.report();

    let lines =
        |words: &str| lab.tfshim(&format!("calls {words}")).ok().stdout.lines().map(String::from).collect::<Vec<_>>();
    let as_json: Vec<Value> = lines("--format json").iter().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(as_json, list(&report["calls"]));
    let [failed] = &lines("--failed")[..] else { panic!("one call failed") };
    let fields: Vec<_> = failed.split('\t').collect();
    assert_eq!(
        [fields[2], fields[3], fields[6], fields[7]],
        ["apply", "ReadDataSource", "diagnostics", "data.http.large"]
    );
    assert_eq!(lines("--rpc apply* --address module.m.*").len(), 2);
    assert_eq!(lines("--rpc apply* --address module.m.random_pet.a").len(), 2);
    assert_eq!(lines(r#"--rpc apply* --address *["x"]"#).len(), 1);
    lab.tfshim("calls --address data.http.lrage").ok().says("did you mean data.http.large?");
    let on_terminal = lab.command("script").args(["-qec", "tfshim calls", "/dev/null"]).env("TERM", "xterm").ok();
    assert!(on_terminal.stdout.contains('\x1b') && on_terminal.flowing().starts_with("Start Id Phase Call"));

    let shown = lab.tfshim("show --address data.http.large").ok().says("validate: data.http.large");
    let shown = shown.says("apply: data.http.large, read (failed)").says("→ POST api.example.test");
    shown.says("[api-stream-reset]").never_says("L4.A1");
    let pet = lab.tfshim(r#"show --address module.m.random_pet.a["x"] --format json"#).ok().json();
    let phases: Vec<_> = list(&pet["phases"]).iter().map(|each| json!([each["phase"], each["work"][0]])).collect();
    assert_eq!(json!(phases), json!([["validate", "validate"], ["plan", "plan"], ["apply", "create"]]));
    for typed in ["module.m.random_pet.a[x]", r#"random_pet.a["x"]"#, r#"module.m.randmo_pet.a["x"]"#] {
        lab.tfshim(&format!("show --address {typed}"))
            .run()
            .exits(2)
            .says(r#"did you mean 'module.m.random_pet.a["x"]'?"#);
    }

    let operation = json!({ "provider": "hashicorp/http", "kind": "data", "type": "http", "operation": "POST api.example.test", "count": 2, "failed": 1 });
    assert_eq!(report["api_operations"], json!([operation]));
    lab.tfshim("report").ok().says("data.http POST api.example.test (2)");
}

#[test]
#[ignore = "heavy"]
fn a_live_run_is_followed_to_its_end() {
    let lab = sleeper("10m");
    let run = lab.traced("", "apply -auto-approve").start();
    lab.report_when(|report| !report.launches().is_empty());
    let following = lab.tfshim("calls --follow --address time_sleep.slow --rpc Apply*").start();
    following.wait_for("open time_sleep.slow");
    let unread = lab.command("bash").args(["-o", "pipefail", "-c", "tfshim calls --follow | head -n 1"]).start();
    unread.wait_for("L1.");
    run.signal(Signal::SIGINT);
    run.wait();
    assert_eq!(unread.wait().exits(0).stderr, "");
    let listed = following.wait().exits(0).stdout;
    let outcomes: Vec<_> = listed.lines().map(|line| line.split('\t').nth(6).unwrap()).collect();
    assert_eq!(outcomes, ["open", "interrupted"], "{listed}");
}

#[test]
fn a_closed_pipe_ends_a_list_quietly() {
    let lab = lab();
    synthetic::store_run(&lab, "long", 4000);
    let ran = lab.command("bash").args(["-o", "pipefail", "-c", "tfshim calls | head -n 1"]).ok();
    assert_eq!((ran.stdout.lines().count(), &*ran.stderr), (1, ""));
}

#[test]
#[ignore = "heavy"]
fn a_mistyped_provider_is_said_even_when_quiet_or_beside_a_right_one() {
    let lab = pet();
    lab.traced("--quiet --provider rnadom", "plan")
        .ok()
        .says("--provider rnadom matches none")
        .says("did you mean random?");
    lab.traced("--provider random --provider azure", "plan").ok().says("--provider azure matches none");

    let lab = crate::lab().with(&["random", "time"], &format!("{PET}\nresource \"time_static\" \"a\" {{}}"));
    assert_eq!(lab.traced("--quiet --provider time", "plan").ok().stderr, "");
}

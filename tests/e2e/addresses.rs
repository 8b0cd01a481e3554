//! Calls carry the address of their resource, and never another's.

use std::collections::BTreeMap;

use serde_json::Value;
use tfshim_tests::lab::{Lab, Report};
use tfshim_tests::list;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};

use crate::{lab, lab_for, pet};

/// Each resource has a size of its own, so the size of a request tells whose it really is. All have the same id, which
/// is the hash of their content.
const MODULE: &str = r#"
    resource "local_file" "f" {
      for_each = { for n in range(30) : "k \"${n}" => n }
      filename = "out/${join("", [for _ in range(each.value * 10) : "./"])}${each.value + 100}"
      content  = var.same_id ? "same" : each.value + 100
    }
    variable "same_id" {}"#;

fn module_lab(cli: Cli, same_id: bool) -> Lab {
    let lab = lab_for(cli);
    lab.write("m/main.tf", MODULE);
    lab.with(&["local"], &format!("module \"m\" {{\n source = \"./m\"\n count = 1\n same_id = {same_id}\n}}"))
}

/// No call has a wrong address, and each of those of these RPCs has one.
#[track_caller]
fn assert_named(lab: &Lab, rpcs: &[&str]) {
    let report = lab.report().healthy();
    let mut by_phase = BTreeMap::<_, Vec<_>>::new();
    for call in list(&report["calls"]) {
        assert!(call["phase"].is_string(), "{call:#}");
        if call["type"].is_string() {
            assert_eq!(call["resource"], "module.m.local_file.f", "{call:#}");
            let has_begun = |phase: &&Value| phase["start_ms"].as_f64() <= call["start_ms"].as_f64();
            let phase = list(&report["phases"]).iter().filter(has_begun).count();
            by_phase.entry((call["rpc"].as_str().unwrap(), phase)).or_default().push(call);
        }
    }
    assert!(rpcs.iter().all(|rpc| by_phase.keys().any(|(seen, _)| seen == rpc)), "{:?}", by_phase.keys());
    for ((rpc, _), mut calls) in by_phase {
        calls.sort_by_key(|call| call["request"]["bytes"].as_u64());
        for (n, call) in calls.into_iter().enumerate() {
            if call["phase"] == "validate" {
                assert!(call["address"].is_null(), "{call:#}");
            } else if call["address"].is_string() || rpcs.contains(&rpc) {
                assert_eq!(call["address"], format!(r#"module.m[0].local_file.f["k \"{n}"]"#), "{call:#}");
            }
        }
    }
}

const APPLY: &str = "ApplyResourceChange";
const READ: &str = "ReadResource";
const PLAN: &str = "PlanResourceChange";

fn assert_whole_life_is_named(cli: Cli, format: &str, same_id: bool, [of_apply, of_destroy]: [&[&str]; 2]) {
    let lab = module_lab(cli, same_id);
    lab.traced("", &format!("apply -auto-approve {format}")).ok();
    assert_named(&lab, of_apply);
    let id = lab.state()["resources"][0]["instances"][0]["attributes"]["id"].as_str().unwrap().to_owned();
    lab.traced("", &format!("destroy -auto-approve {format}")).ok();
    assert_named(&lab, of_destroy);
    crate::privacy::assert_absent(&lab, &id);
}

const BY_ID: [&[&str]; 2] = [&[APPLY], &[READ, APPLY]];

#[test]
#[ignore = "heavy"]
fn applies_and_refreshes_are_named_by_their_ids() {
    assert_whole_life_is_named(TERRAFORM, "", false, BY_ID);
}

#[test]
fn resources_that_share_an_id_never_get_each_others_address() {
    assert_whole_life_is_named(TERRAFORM, "", true, [&[], &[]]);
}

#[test]
#[ignore = "heavy"]
fn they_are_named_in_every_output_format_that_has_ids() {
    assert_whole_life_is_named(TERRAFORM, "-json", false, BY_ID);
    assert_whole_life_is_named(TOFU, "", false, BY_ID);
    assert_whole_life_is_named(TOFU, "-json", false, BY_ID);
    assert_whole_life_is_named(TOFU, "-concise", false, [&[], &[]]);
}

#[test]
#[ignore = "heavy"]
fn they_are_named_in_a_test() {
    for cli in [TERRAFORM, TOFU] {
        let lab = module_lab(cli, false);
        // With a `provider` block in the test, one launch of Terraform's serves all the phases.
        for provider in ["", "provider \"local\" {}\n"] {
            lab.write("a.tftest.hcl", format!("{provider}run \"first\" {{}}\nrun \"second\" {{ command = plan }}"));
            lab.traced("", "test").ok();
            assert_named(&lab, &[]);
            // A test prints no ids.
            lab.traced("--exact-addresses", "test").ok();
            assert_named(&lab, &[READ, APPLY]);
            assert!(lab.report().calls(APPLY).iter().all(|call| call["phase"] == "apply"));
        }
    }
}

#[test]
#[ignore = "heavy"]
fn a_run_after_parallel_tests_has_its_phases() {
    let lab = pet();
    let parallel = |name| format!("run \"{name}\" {{\n parallel = true\n state_key = \"{name}\"\n}}\n");
    lab.write("a.tftest.hcl", parallel("a") + &parallel("b") + "run \"alone\" {}");
    lab.traced("", "test").ok();
    let report = lab.report().healthy();
    let creates: Vec<_> = report.calls(APPLY).into_iter().filter(|call| call["change"] == "create").collect();
    assert_eq!((&creates[2]["phase"], &creates[2]["address"]), (&"apply".into(), &"random_pet.a".into()));
}

#[test]
#[ignore = "heavy"]
fn turns_go_on_through_replacements_with_no_refresh_and_through_mocks() {
    const STOPPED: &str = "may lack their address";
    let ids = |length| format!("resource \"random_id\" \"a\" {{\n count = 12\n byte_length = {length}\n}}");
    for cli in [TERRAFORM, TOFU] {
        let lab = lab_for(cli).with(&["random"], &ids(2));
        lab.plain("apply -auto-approve").ok();
        lab.write("main.tf", ids(3));
        lab.traced("--exact-addresses", "plan -refresh=false").ok().never_says(STOPPED);
        lab.write("a.tftest.hcl", "mock_provider \"random\" {}\nrun \"a\" {}\nrun \"b\" { command = plan }");
        lab.traced("--exact-addresses", "test").ok().never_says(STOPPED);
    }
}

fn assert_every_call_is_named(cli: Cli) {
    let lab = module_lab(cli, true);
    lab.apply("--exact-addresses").exits(0);
    assert_named(&lab, &["ValidateResourceConfig", PLAN, APPLY]);
    lab.traced("--exact-addresses", "destroy -auto-approve").ok();
    assert_named(&lab, &["UpgradeResourceState", READ, "ValidateResourceConfig", PLAN, APPLY]);
}

#[test]
#[ignore = "heavy"]
fn exact_addresses_names_every_call() {
    assert_every_call_is_named(TOFU);
}

#[test]
#[ignore = "heavy"]
fn exact_addresses_names_every_call_of_each_terraform() {
    for version in ["1.5.7", "1.9.8", "1.11.2", TERRAFORM.version] {
        assert_every_call_is_named(Cli { program: "terraform", version });
    }
}

#[test]
#[ignore = "heavy"]
fn exact_addresses_names_replacements_imports_data_sources_and_aliases() {
    const BEFORE: &str = r#"
        provider "random" { alias = "other" }
        resource "random_id" "replaced" {
          count       = 6
          byte_length = 2
        }
        resource "random_id" "deposed" {
          provider    = random.other
          count       = 6
          byte_length = 2
          lifecycle { create_before_destroy = true }
        }
        resource "random_pet" "removed" { count = 6 }"#;
    const ADDED: &str = r#"
        import {
          for_each = toset(["1", "2", "3"])
          to       = random_integer.imported[each.key]
          id       = "${each.key},1,5"
        }
        resource "random_integer" "imported" {
          for_each = toset(["1", "2", "3"])
          min      = 1
          max      = 5
        }
        data "local_file" "read" {
          count    = 6
          filename = "main.tf"
        }"#;
    for cli in [TERRAFORM, TOFU] {
        let lab = lab_for(cli).with(&["random", "local"], &format!("{BEFORE}\nprovider \"local\" {{}}"));
        lab.plain("apply -auto-approve").ok();
        lab.write("main.tf", BEFORE.replace("= 2", "= 3").replace("{ count = 6", "{ count = 1") + ADDED);
        lab.apply("--exact-addresses").exits(0).says("3 imported, 12 added, 0 changed, 17 destroyed");
        let report = lab.report().healthy();
        for call in list(&report["calls"]).iter().filter(|call| call["type"].is_string()) {
            assert!(call["resource"].is_string(), "{call:#}");
            assert_eq!(call["address"].is_string(), call["phase"] != "validate", "{call:#}");
        }
    }
}

#[test]
fn no_call_gets_another_block_of_its_type() {
    let block = |n: usize| {
        format!("resource \"random_pet\" \"b{n:02}\" {{\n count = 2\n prefix = \"{}\"\n}}\n", "x".repeat(n * 50))
    };
    let lab = lab().with(&["random"], &(1..=12).map(block).collect::<String>());
    for (options, names_all) in [("", false), ("--exact-addresses", true)] {
        lab.traced(options, "plan").ok();
        let report = lab.report().healthy();
        for (rpc, calls_of_each) in [("ValidateResourceConfig", 3), (PLAN, 2)] {
            let mut calls = report.calls(rpc);
            calls.sort_by_key(|call| call["request"]["bytes"].as_u64());
            for (n, call) in calls.into_iter().enumerate().filter(|(_, call)| names_all || call["resource"].is_string())
            {
                assert_eq!(call["resource"], format!("random_pet.b{:02}", n / calls_of_each + 1), "{call:#}");
            }
        }
    }
}

fn four_creates_that_hang() -> Lab {
    let configuration = r#"
        resource "local_file" "a" {
          count    = 4
          filename = "gate${count.index}"
          content  = "a"
        }"#;
    let lab = lab().with(&["local"], configuration);
    lab.command("mkfifo").args(["gate0", "gate1", "gate2", "gate3"]).ok();
    lab
}

#[test]
#[ignore = "heavy"]
fn creates_that_hang_together_list_the_addresses_that_they_may_have() {
    let lab = four_creates_that_hang();
    let run = lab.traced("", "apply -auto-approve").start();
    let may_be = |call: &Value, address: &str| {
        call["address"] == address
            || call["possible_addresses"].as_array().is_some_and(|all| all.contains(&address.into()))
    };
    let all = [2, 0, 3, 1].map(|n| (n, format!("local_file.a[{n}]")));
    let hanging = lab.report_when(|report| {
        let is_placed = |call: &&Value| all.iter().any(|(_, address)| may_be(call, address));
        report.open(APPLY) == 4 && report.calls(APPLY).iter().all(is_placed)
    });
    let mut ended = Vec::new();
    for (n, address) in &all {
        lab.read(format!("gate{n}"));
        let now = lab.report_when(|report| report.open(APPLY) == 3 - ended.len());
        let has_just_ended = |call: &&Value| call["outcome"] == "ok" && !ended.contains(&call["id"]);
        let id = now.calls(APPLY).into_iter().find(has_just_ended).unwrap()["id"].clone();
        let while_open = hanging.calls(APPLY).into_iter().find(|call| call["id"] == id).unwrap();
        assert!(may_be(while_open, address), "{while_open:#}");
        ended.push(id);
    }
    run.wait().exits(0);
}

#[test]
#[ignore = "heavy"]
fn with_exact_addresses_they_are_named_while_they_hang() {
    let lab = four_creates_that_hang();
    let run = lab.traced("--exact-addresses", "apply -auto-approve").start();
    let named = |report: &Report| report.calls(APPLY).iter().filter(|call| call["address"].is_string()).count();
    let hanging = lab.report_when(|report| named(report) == 4);
    for n in [2, 0, 3, 1] {
        lab.read(format!("gate{n}"));
        let address = format!("local_file.a[{n}]");
        let id = &hanging.calls(APPLY).into_iter().find(|call| call["address"] == address).unwrap()["id"];
        lab.report_when(|report| report.calls(APPLY).iter().any(|call| call["id"] == *id && call["outcome"] == "ok"));
    }
    run.wait().exits(0);
}

#[test]
#[ignore = "heavy"]
fn a_failed_read_that_terraform_says_is_still_going_gets_no_other_address() {
    let configuration = r#"
        data "external" "early" {
          count   = 2
          program = ["sh", "-c", "echo early >&2; exit 1"]
        }
        data "external" "late" {
          count      = 2
          program    = ["sh", "-c", "sleep 7; echo late >&2; exit 1"]
          depends_on = [data.http.pause]
        }
        data "http" "pause" { url = "http://SERVER" }"#;
    let server = Server::start(Speaks::Plain, |_| {
        std::thread::sleep(std::time::Duration::from_secs(4));
        Reply::With(200, String::new())
    });
    let lab = lab().with(&["external", "http"], &configuration.replace("SERVER", &server.address));
    // The user's own log leaves tfshim only the output.
    lab.traced("", "plan").env("TF_TEMP_LOG_PATH", lab.write("log", "")).run().exits(1).says("early[0]: Still reading");
    let report = lab.report();
    let failed: Vec<_> = report.calls("ReadDataSource").into_iter().filter(|call| call["outcome"] != "ok").collect();
    assert_eq!(failed.len(), 4);
    for call in failed {
        let block = if call["duration_ms"].as_f64() > Some(7000.0) { "external.late" } else { "external.early" };
        assert!(call["possible_addresses"].to_string().contains(block), "{call:#}");
    }
}

#[test]
fn one_failure_among_many_is_named() {
    let lab = lab().with(&["local"], "resource \"local_file\" \"a\" {\n count = 12\n content = \"same\"\n filename = count.index == 7 ? \"/dev/null/a\" : count.index\n}");
    lab.apply("").exits(1).says("ApplyResourceChange of local_file.a[7] failed");
}

#[test]
fn a_closed_pipe_and_merged_streams_behave_as_without_the_shim() {
    let lab = lab().with(
        &["random"],
        "resource \"random_pet\" \"a\" {}\noutput \"long\" { value = [for n in range(1000) : format(\"%900s\", n)] }",
    );
    let status = |prefix: &str| {
        lab.command("bash")
            .args(["-c", &format!("{prefix} terraform plan | head -c 1 > /dev/null; echo ${{PIPESTATUS[0]}}")])
            .ok()
            .stdout
    };
    assert_eq!(status("tfshim run --quiet --"), status(""));

    let lab = pet();
    let merged = lab.command("sh").args(["-c", "TF_LOG=info tfshim terraform apply -auto-approve 2>&1"]).ok().stdout;
    let positions =
        ["Terraform version", "Plan:", "Starting apply for random_pet.a", "Apply complete", "tfshim: 4 launches"]
            .map(|words| merged.find(words).unwrap());
    assert!(positions.is_sorted(), "{merged}");
}

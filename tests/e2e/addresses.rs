//! Calls carry the address of their resource, and never another's.

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};

use crate::{lab, lab_for, pet};

/// Each resource has a size of its own, so the size of a request tells whose it really is.
const MODULE: &str = r#"
    resource "local_file" "f" {
      for_each = { for n in range(60) : "k.${n}" => n }
      filename = "out/${each.key}"
      content  = format("%${each.value * 100 + 300}s", "")
    }"#;

#[track_caller]
fn assert_all_named_rightly(lab: &Lab, rpc: &str) {
    let report = lab.report().healthy();
    let mut calls = report.calls(rpc);
    calls.sort_by_key(|call| call["request"]["bytes"].as_u64());
    let addresses: Vec<_> = calls.iter().map(|call| call["address"].as_str().unwrap_or_default()).collect();
    assert_eq!(addresses, (0..60).map(|n| format!("module.m[0].local_file.f[\"k.{n}\"]")).collect::<Vec<_>>(), "{rpc}");
}

#[test]
fn creates_reads_plans_and_deletes_are_all_named() {
    assert_whole_life_is_named(&[(TERRAFORM, "")]);
}

#[test]
#[ignore = "heavy"]
fn they_are_named_also_under_json_and_by_opentofu() {
    assert_whole_life_is_named(&[(TERRAFORM, "-json"), (TOFU, "-no-color"), (TOFU, "-json")]);
}

fn assert_whole_life_is_named(variants: &[(Cli, &str)]) {
    for &(cli, format) in variants {
        let lab = lab_for(cli);
        lab.write("m/main.tf", MODULE);
        let lab = lab.with(&["local"], "module \"m\" {\n source = \"./m\"\n count = 1\n}");
        lab.traced("", &format!("apply -auto-approve {format}")).ok();
        assert_all_named_rightly(&lab, "ApplyResourceChange");
        lab.traced("", &format!("plan {format}")).ok();
        assert_all_named_rightly(&lab, "ReadResource");
        assert_all_named_rightly(&lab, "PlanResourceChange");
        let id = lab.state()["resources"][0]["instances"][0]["attributes"]["id"].as_str().unwrap().to_owned();
        lab.traced("", &format!("destroy -auto-approve {format}")).ok();
        assert_all_named_rightly(&lab, "ApplyResourceChange");
        crate::privacy::assert_absent(&lab, &id);
    }
}

#[test]
fn with_one_id_for_all_only_the_failure_is_named() {
    let lab = lab().with(&["local"], "resource \"local_file\" \"a\" {\n count = 12\n content = \"same\"\n filename = count.index == 7 ? \"/dev/null/a\" : count.index\n}");
    lab.apply("").exits(1).says("ApplyResourceChange of local_file.a[7] failed");
    assert!(
        lab.report()
            .calls("ApplyResourceChange")
            .iter()
            .all(|call| call["address"].is_null() || call["outcome"] != "ok")
    );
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

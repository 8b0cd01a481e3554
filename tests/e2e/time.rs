//! The critical path. Sleeps give times a lower bound, and no test here rests on an upper one.

use serde_json::Value;
use tfshim_tests::lab::Report;
use tfshim_tests::list;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::TOFU;

use crate::export::{named, stored_spans};
use crate::{lab, lab_for};

fn millis(value: &Value) -> f64 {
    value.as_f64().unwrap_or(0.0)
}

/// The resources on the path in the apply. The path must cover the run with no gap, and each step with its parts.
#[track_caller]
pub fn applied_on_path(report: &Report) -> Vec<&Value> {
    let mut reached = 0.0;
    for step in list(&report["critical_path"]) {
        let parts: f64 = step["parts_ms"].as_object().unwrap().values().map(millis).sum();
        assert!((millis(&step["start_ms"]) - reached).abs() < 0.01, "{step:#}");
        assert!((millis(&step["duration_ms"]) - parts).abs() < 0.01, "{step:#}");
        reached += parts;
    }
    assert!((millis(&report["run"]["duration_ms"]) - reached).abs() < 0.01);
    let steps = list(&report["critical_path"]).iter();
    steps.filter(|step| step["phase"] == "apply" && step["address"].is_string()).collect()
}

fn addresses<'a>(steps: &[&'a Value]) -> Vec<&'a str> {
    steps.iter().map(|step| step["address"].as_str().unwrap()).collect()
}

const CHAIN: &str = r#"
    resource "time_sleep" "first" {
      create_duration  = "300ms"
      destroy_duration = "300ms"
    }
    locals { first = time_sleep.first.id }
    resource "time_sleep" "aside" { create_duration = "1ms" }
    resource "random_pet" "second" {
      keepers = { after = local.first, also = time_sleep.aside.id }
      provisioner "local-exec" { command = "sleep 0.3" }
    }
    resource "terraform_data" "third" { input = random_pet.second.id }"#;

#[test]
#[ignore = "heavy"]
fn the_path_follows_dependencies_both_ways_and_says_what_each_step_was() {
    let lab = lab_for(TOFU).with(&["time", "random"], CHAIN);
    lab.apply("").exits(0);
    let report = lab.report().healthy();
    let steps = applied_on_path(&report);
    assert_eq!(addresses(&steps), ["time_sleep.first", "random_pet.second", "terraform_data.third"]);
    let in_provider = millis(&steps[0]["parts_ms"]["provider_waiting"]) + millis(&steps[0]["parts_ms"]["provider_cpu"]);
    assert!(in_provider >= 300.0 && millis(&steps[1]["parts_ms"]["provisioner"]) >= 299.0, "{steps:#?}");
    assert!(steps[2]["parts_ms"]["not_traced"].is_null(), "{steps:#?}");
    lab.tfshim("report").ok().says("Critical path").says("random_pet.second create").says("in a provisioner");
    lab.tfshim("report --format markdown").ok().says("| apply | random_pet.second create | provisioner");

    let spans = stored_spans(&lab);
    let critical =
        spans.iter().filter(|span| span.tags["tfshim.critical_path"] == true && span.tag("tfshim.phase") == "apply");
    assert_eq!(critical.map(|span| span.name.as_str()).collect::<Vec<_>>(), addresses(&steps));
    assert!(named(&spans, "apply").tags["tfshim.phase.id"] == "C1.3");

    lab.traced("", "destroy -auto-approve").ok();
    let report = lab.report().healthy();
    assert_eq!(addresses(&applied_on_path(&report)), ["terraform_data.third", "random_pet.second", "time_sleep.first"]);
}

#[test]
#[ignore = "heavy"]
fn a_provider_that_is_not_traced_is_not_called_idle() {
    let lab = lab().with(&["time", "random"], CHAIN);
    lab.apply("--provider random").exits(0);
    let report = lab.report().healthy();
    assert!(millis(&applied_on_path(&report)[0]["parts_ms"]["not_traced"]) >= 299.0);
    assert!(millis(&report["wall_time"]["not_traced_ms"]) >= 299.0);
    lab.tfshim("report").ok().says("Providers not traced");
}

#[test]
#[ignore = "heavy"]
fn a_wait_for_a_slot_comes_with_what_more_slots_would_save() {
    let lab = lab().with(&["time"], "resource \"time_sleep\" \"a\" {\n count = 8\n create_duration = \"2s\"\n}");
    lab.traced("", "apply -auto-approve -parallelism=2").ok().says("-parallelism=2: 8 would save about");
    lab.tfshim("report").ok().says("-parallelism=2 was the limit");
    let report = lab.report().healthy();
    assert!(millis(&applied_on_path(&report)[0]["parts_ms"]["slot"]) >= 6000.0);
    let estimates = list(&report["commands"][0]["parallelism_estimates"]);
    assert_eq!(estimates.iter().map(|estimate| &estimate["parallelism"]).collect::<Vec<_>>(), [4, 8]);
}

#[test]
#[ignore = "heavy"]
fn a_wait_for_a_slot_names_who_kept_it_and_a_failed_provisioner_is_said() {
    let configuration = r#"
        resource "random_pet" "first" {}
        resource "random_pet" "slow" {
          provisioner "local-exec" { command = "sleep 3; false" }
        }
        resource "random_pet" "quick" {
          count      = 5
          depends_on = [random_pet.first]
        }"#;
    let lab = lab().with(&["random"], configuration);
    let applied = lab.traced("", "apply -auto-approve -parallelism=1").run().exits(1);
    applied.says("Slowest random_pet.slow create (failed)").says("failed in a provisioner of random_pet.slow");
}

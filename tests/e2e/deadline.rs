//! `--deadline`, and a GitHub job that is cancelled.

use std::time::Duration;

use nix::sys::signal::Signal;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{TERRAFORM, TOFU};

use crate::kills::objects_in_state;
use crate::recover::{listed, with_remote_state};
use crate::{pet, sleeper};

/// `late` ends during the grace, and `never` would begin only after it.
fn work(late_ends_after: &str) -> String {
    format!(
        r#"
        resource "modern_rich" "open" {{ name = "hang" }}
        resource "legacy_object" "late" {{ text = "{late_ends_after}" }}
        resource "modern_rich" "never" {{
          name       = "never"
          depends_on = [legacy_object.late]
        }}"#
    )
}

#[test]
fn a_provider_that_ignores_stop_still_leaves_the_state_saved_and_unlocked() {
    let (cloud, lab) = with_remote_state(TERRAFORM, r#"resource "modern_rich" "deaf" { name = "hang-deaf" }"#);
    cloud.contents().hangs = false;
    lab.plain("apply -auto-approve").ok();
    let before = objects_in_state(&lab).remove("hang-deaf");
    cloud.contents().hangs = true;
    lab.write("main.tf", work("timed"));
    lab.plain("init").ok();
    // The grace is over after 10 s, and the interrupt comes after 6 s.
    cloud.contents().answers_at = Some(std::time::Instant::now() + Duration::from_millis(8500));
    lab.apply("--deadline 12s --grace 4s").exits(1).says("tfshim cut this call off");
    let mut objects = objects_in_state(&lab);
    assert_eq!(objects.remove("hang-deaf"), before);
    assert_eq!(
        (Vec::from_iter(objects.into_keys()), cloud.contents().lock.is_some()),
        (vec!["timed".to_owned()], false)
    );
    let report = lab.report();
    assert_eq!(report.problems()[0], "deadline");
    let phrases = ["2 calls were cut off", "modern_rich.open was cut off", "may exist", "may be gone", "because"];
    report.finding("deadline", &phrases);
    let open = ["may_exist delete modern_rich.deaf", "may_exist create modern_rich.open"];
    assert_eq!(listed(&lab, "")[1..], open);
    lab.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn a_script_starts_nothing_new_is_ended_and_fails() {
    let (cloud, lab) = with_remote_state(TOFU, &work("quick"));
    lab.script("deploy", "tofu apply -auto-approve\ntofu plan\ntofu output\nsh -c \"trap '' TERM; sleep 100\"\nexit 0");
    let ran =
        lab.tfshim("run --protect --deadline 10s --grace 1s -- ./deploy").start().wait_up_to(Duration::from_secs(30));
    ran.exits(1).says("`tofu plan` is not started");
    assert_eq!((objects_in_state(&lab).len(), cloud.contents().lock.is_some()), (2, false));
    lab.report().finding("deadline", &["modern_rich.open was cut off", "`deploy` was still running"]);
    lab.wait_for_every_process();
}

#[test]
#[ignore = "heavy"]
fn the_units_of_terragrunt_end_in_order() {
    let (cloud, lab) = with_remote_state(TERRAFORM, &work("quick"));
    lab.write("terragrunt.hcl", r#"terraform_binary = "terraform""#);
    let mut command = lab.tfshim("run --protect --deadline 15s --grace 1s --");
    command.arg(tfshim_tests::programs::terragrunt()).args(["apply", "-auto-approve", "--non-interactive"]);
    command.run().exits(1);
    assert_eq!((objects_in_state(&lab).len(), cloud.contents().lock.is_some()), (2, false));
    assert_eq!(lab.report().problems()[0], "deadline");
    assert!(listed(&lab, "").contains(&"may_exist create modern_rich.open".to_owned()));
}

#[test]
#[ignore = "heavy"]
fn a_cancelled_job_finishes_what_it_can_and_its_second_signal_is_not_passed_on() {
    for command in ["terraform apply -auto-approve", "./deploy"] {
        let (cloud, lab) = with_remote_state(TERRAFORM, &work("slow"));
        lab.script("deploy", "terraform apply -auto-approve\nexit 0");
        let running = lab.tfshim(&format!("run --deadline 1h -- {command}")).env("GITHUB_ACTIONS", "true").start();
        ["hang", "slow"].iter().for_each(|id| cloud.wait_for_object(id));
        running.signal(Signal::SIGINT);
        running.wait_for("Creation complete");
        running.signal(Signal::SIGTERM);
        assert!(!running.wait().never_says("Two interrupts").status.success());
        assert_eq!(
            (Vec::from_iter(objects_in_state(&lab).into_keys()), cloud.contents().lock.is_some()),
            (vec!["slow".to_owned()], false)
        );
        lab.report().finding("deadline", &["its job was cancelled", "modern_rich.open was cut off"]);
    }
}

#[test]
#[ignore = "heavy"]
fn a_run_that_ends_in_time_and_a_ctrl_c_are_left_alone() {
    let lab = pet();
    lab.apply("--deadline 1h").exits(0).never_says("deadline");
    lab.report().healthy();
    lab.apply("--grace 1m").exits(2).says("give --deadline too");
    lab.apply("--deadline 1m --grace 1m").exits(2).says("leaves no time to work");

    let lab = sleeper("10m");
    let running = lab.traced("--deadline 1h", "apply -auto-approve").start();
    lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    running.signal_group(Signal::SIGINT);
    running.wait().exits(1).never_says("deadline");
}

#[test]
#[ignore = "heavy"]
fn a_prompt_and_a_held_lock_are_named_and_leave_no_lock_of_the_runs() {
    let (cloud, lab) = with_remote_state(TERRAFORM, &(work("quick") + "\nvariable \"unset\" {}"));
    let running = lab.traced("--deadline 7s", "apply").start();
    running.wait_for("was waiting for an answer at its prompt");
    running.wait().exits(1);
    assert!(cloud.contents().lock.replace(r#"{"ID":"another"}"#.into()).is_none());
    lab.traced("--deadline 6s", "apply -lock-timeout=5m").run().exits(1).says("still waiting for the state's lock");
}

//! What `recover` says of a run that kept no values, and what the next run makes of it.

use nix::sys::signal::Signal;
use serde_json::Value;
use tfshim_tests::cloud::Cloud;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::{Run as _, Running};
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};
use tfshim_tests::{eventually, list};

use crate::lab_for;

/// Two creates that finish, and then one that never does.
pub const TWO_AND_A_HANG: &str = r#"
    resource "modern_rich" "done" {
      count = 2
      name  = "unique-CANARY-${count.index}"
    }
    resource "modern_rich" "open" {
      name       = "hang"
      depends_on = [modern_rich.done]
    }"#;

pub fn with_remote_state(cli: Cli, configuration: &str) -> (Cloud, Lab) {
    let (cloud, lab) = (Cloud::start(), lab_for(cli));
    lab.write("backend.tf", cloud.backend());
    let lab = cloud.serve(lab, configuration);
    (cloud, lab)
}

/// Kills the whole group once the journal has the create that hangs.
pub fn kill_at_the_hang(cloud: &Cloud, lab: &Lab, running: Running) {
    cloud.wait_for_object("hang");
    lab.report_when(|report| {
        report.calls("ApplyResourceChange").iter().any(|call| call["address"] == "modern_rich.open")
    });
    running.signal_group(Signal::SIGKILL);
    running.wait();
    lab.wait_for_every_process();
}

/// Such as `lost create a.b`.
pub fn rows(recovered: &Value) -> Vec<String> {
    let row = |row: &Value| ["status", "action", "address"].map(|name| row[name].as_str().unwrap_or("?")).join(" ");
    list(&recovered["changes"]).iter().map(row).collect()
}

pub fn listed(lab: &Lab, options: &str) -> Vec<String> {
    rows(&lab.tfshim(&format!("recover --format json {options}")).ok().json())
}

pub const LOST: [&str; 3] =
    ["lost create modern_rich.done[0]", "lost create modern_rich.done[1]", "may_exist create modern_rich.open"];

#[test]
fn a_killed_run_names_what_it_lost_and_the_retry_is_tied_to_it() {
    let (cloud, lab) = with_remote_state(TERRAFORM, TWO_AND_A_HANG);
    kill_at_the_hang(&cloud, &lab, lab.traced("--exact-addresses", "apply -auto-approve").start());
    let killed = lab.report()["run"]["id"].as_str().unwrap().to_owned();
    let report = lab.tfshim("report").ok().stdout;
    assert!(report.lines().nth(3).unwrap().contains("likely lacks 2 finished changes, and 1 open change"), "{report}");
    assert_eq!(listed(&lab, ""), LOST);
    lab.tfshim("recover").ok().says("0 saved, 2 lost, 1 may exist").says(r#"import { to = modern_rich.open id = "" }"#);
    lab.tfshim("recover --write").run().exits(2).says("only a run with --protect");
    assert_eq!(cloud.contents().state, "");
    assert!(cloud.contents().lock.is_some());
    assert!(!lab.command("grep").args(["-rq", "CANARY"]).arg(lab.path("store")).run().status.success());

    cloud.contents().lock = None;
    lab.traced("", "plan").ok().says(&format!("modern_rich.open is to be created, but run {killed} may have"));
    lab.apply("--exact-addresses").exits(1);
    lab.report().finding("created-earlier", &[&format!("likely because run {killed} created that object")]);
    assert_eq!(listed(&lab, ""), LOST);
}

#[test]
#[ignore = "heavy"]
fn a_healthy_run_another_workspace_and_a_plain_conflict_get_no_warning() {
    let cloud = Cloud::start();
    let lab = cloud.serve(lab_for(TERRAFORM), TWO_AND_A_HANG);
    kill_at_the_hang(&cloud, &lab, lab.traced("--exact-addresses", "apply -auto-approve").start());
    // Terraform writes a local state after each resource.
    assert_eq!(listed(&lab, "")[..2], ["saved create modern_rich.done[0]", "saved create modern_rich.done[1]"]);
    lab.tfshim("report").ok().says("1 open change may have taken effect").never_says("likely lacks");

    lab.plain("workspace new other").ok();
    lab.apply("--exact-addresses").exits(1).says("already exists").never_says("recover");
    lab.plain("workspace select default").ok();
    cloud.contents().hangs = false;
    lab.apply("").exits(0).says("modern_rich.open is to be created").never_says("modern_rich.done[0] is to be");
    lab.report().finding("created-twice", &["modern_rich.open"]);
    lab.traced("", "apply -auto-approve -replace modern_rich.open").ok().never_says("recover");
    assert_eq!(listed(&lab, ""), ["saved delete modern_rich.open", "saved create modern_rich.open"]);
}

#[test]
#[ignore = "heavy"]
fn lost_updates_and_deletes_are_told_from_saved_ones() {
    let version = |text: &str, more: &str| {
        format!("resource \"modern_rich\" \"a\" {{\nname = \"a\"\ntext = {text:?}\n}}\n{more}")
    };
    let (cloud, lab) = with_remote_state(TOFU, &version("one", r#"resource "legacy_object" "b" { text = "b" }"#));
    lab.plain("apply -auto-approve").ok();
    lab.write(
        "main.tf",
        version("two", "resource \"modern_rich\" \"open\" {\nname = \"hang\"\ndepends_on = [modern_rich.a]\n}"),
    );
    let running = lab.traced("", "apply -auto-approve").start();
    running.wait_for("Destruction complete");
    eventually("the delete", || (lab.report().open("ApplyResourceChange") == 1).then_some(()));
    kill_at_the_hang(&cloud, &lab, running);
    let killed = lab.report()["run"]["id"].as_str().unwrap().to_owned();
    assert_eq!(listed(&lab, "")[..2], ["lost delete legacy_object.b", "lost update modern_rich.a"]);
    cloud.contents().lock = None;
    lab.plain("apply -auto-approve -target modern_rich.a -target legacy_object.b").ok();
    assert_eq!(listed(&lab, &killed)[..2], ["saved delete legacy_object.b", "saved update modern_rich.a"]);
}

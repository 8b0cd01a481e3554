//! By default no call waits for another, and no process for a lock.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tfshim_tests::process::Run as _;
use tfshim_tests::{list, shapes};

use crate::lab;

#[test]
fn calls_do_not_wait_while_the_cli_is_busy_with_another_resource() {
    let lab = lab().with(&["local", "modern"], &shapes::slow_conditions(20));
    lab.traced("", "plan").ok();
    let report = lab.report().healthy();
    assert_eq!(report.calls("ReadDataSource").len(), 20);
    for call in list(&report["calls"]) {
        assert_eq!(call["held_ms"].as_f64().unwrap_or(0.0), 0.0, "{call:#}");
    }
}

#[test]
fn a_shim_that_is_stopped_holds_up_no_other() {
    let configuration = r#"
        provider "local" { alias = "other" }
        resource "local_file" "stopped" {
          provider = local.other
          filename = "first"
          content  = "a"
        }
        resource "terraform_data" "gate" {
          provisioner "local-exec" { command = "cat second" }
        }
        resource "local_file" "free" {
          count    = 20
          filename = "out/${count.index}"
          content  = terraform_data.gate.id
        }"#;
    let lab = lab().with(&["local"], configuration);
    lab.command("mkfifo").args(["first", "second"]).ok();
    let run = lab.traced("", "apply -auto-approve").start();
    let report = lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    let id = &report.call("ApplyResourceChange")["launch"];
    let launch = report.launches().iter().find(|launch| launch["id"] == *id).unwrap();
    let shim = Pid::from_raw(launch["shim_pid"].as_i64().unwrap().try_into().unwrap());
    kill(shim, Signal::SIGSTOP).unwrap();
    lab.write("second", "");
    tfshim_tests::eventually("the others", || {
        (run.stdout().matches("]: Creation complete").count() == 20).then_some(())
    });
    kill(shim, Signal::SIGCONT).unwrap();
    lab.read("first");
    run.wait().exits(0);
}

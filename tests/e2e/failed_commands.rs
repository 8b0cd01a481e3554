//! Runs that fail outside the providers. Each has one finding of one line, on which CI fails.

use nix::sys::signal::Signal;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{TERRAFORM, TOFU};

use crate::{PET, assert_only, lab_for, pet, sleeper};

#[track_caller]
fn assert_fails(lab: &Lab, words: &str, line: &str) {
    lab.traced("", words).run().exits(1).says(line);
    assert_only(lab, "command-failed", &[line]);
    lab.tfshim("report --fail-on error").run().exits(1).never_says("Try:");
}

#[test]
#[ignore = "heavy"]
fn a_run_that_dies_on_the_state_lock_fails_the_report() {
    for cli in [TERRAFORM, TOFU] {
        let lab = lab_for(cli).with(&["random"], PET);
        let holder = lab.plain("apply").start();
        holder.wait_for("Enter a value");
        assert_fails(&lab, "plan", "could not get the state lock; no provider had a part in that");
        holder.signal_group(Signal::SIGINT);
        holder.wait();
    }
}

#[test]
fn a_failure_in_the_configuration_says_where_and_that_no_provider_failed() {
    let lab = pet();
    let check = "lifecycle {\n precondition {\n condition = path.root == \"\"\n error_message = \"no\"\n }\n}";
    for (configuration, line) in [
        ("resource {".to_owned(), "it had started no provider"),
        (format!("{PET}\noutput \"a\" {{ value = random_pet.a.nothing }}"), "no call to a provider failed"),
        (format!("resource \"random_pet\" \"a\" {{\n{check}\n}}"), "at random_pet.a; no call to a provider failed"),
        (format!("{PET}\nterraform {{\n backend \"local\" {{}}\n}}"), "it had started no provider"),
    ] {
        lab.write("main.tf", configuration);
        assert_fails(&lab, "plan", line);
    }
    lab.write("main.tf", PET);
    assert_fails(&lab, "apply", "at its prompt, where it got no approval");
    lab.write("terraform.tfstate", "{ torn");
    assert_fails(&lab, "plan", "state");
}

#[test]
fn a_plan_with_changes_and_an_interrupt_are_no_failures() {
    let lab = sleeper("1h");
    lab.traced("", "plan -detailed-exitcode").run().exits(2);
    lab.report().healthy();
    let run = lab.traced("", "apply").start();
    run.wait_for("Enter a value");
    run.signal_group(Signal::SIGINT);
    run.wait().exits(1);
    lab.tfshim("report --fail-on warning").ok();
}

#[test]
#[ignore = "heavy"]
fn a_script_decides_whether_a_failure_counts() {
    let lab = pet();
    lab.script("forgiving", "terraform plan -var unknown=1 || terraform plan");
    lab.tfshim("run -- ./forgiving").ok();
    assert_eq!(lab.report().healthy().finding("command-failed", &["`terraform plan`"])["severity"], "note");

    lab.script("failing", "terraform plan; exit 3");
    lab.tfshim("run -- ./failing").run().exits(3);
    assert_only(&lab, "command-failed", &["exit code 3, outside any Terraform command or provider"]);
}

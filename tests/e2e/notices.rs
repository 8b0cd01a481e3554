//! What the user learns while a run is stuck, and after it has been killed.

use nix::sys::signal::Signal;
use tfshim_tests::process::Run as _;

use crate::{lab, pet};

#[test]
fn a_hung_create_is_named_live_and_after_a_kill() {
    let lab = lab().with(
        &["random"],
        "resource \"random_pet\" \"quick\" {}\nresource \"random_pet\" \"stuck\" { depends_on = [random_pet.quick] }",
    );
    let run = lab.traced("--long-call 1s --fault hang,rpc=ApplyResourceChange,nth=2", "apply -auto-approve").start();
    run.wait_for("tfshim: ApplyResourceChange of random_pet.stuck is still open after");
    tfshim_tests::eventually("a second notice", || {
        (run.stderr().matches("The provider was waiting, not working").count() >= 2).then_some(())
    });
    lab.tfshim("report").ok().says("ApplyResourceChange of random_pet.stuck has been open for");
    lab.tfshim("report --fail-on error").ok();
    lab.tfshim("report --fail-on warning").run().exits(1);
    run.signal_group(Signal::SIGKILL);
    run.wait();
    let report = lab.report_when(|report| report["run"]["running"] == false);
    assert_eq!(report.problems(), ["run-killed", "long-call"]);
    report.finding("long-call", &["Injected: ", "random_pet.stuck", "waiting, not working"]);
}

#[test]
#[ignore = "heavy"]
fn notices_wait_for_a_prompt_to_be_answered() {
    let lab = pet();
    let script = "terraform apply <&3 &\nuntil [ -e go ]; do sleep 0.1; done\nterraform validate\nwait";
    lab.script("both.sh", &format!("exec 3<&0\n{script}"));
    let mut run = lab.tfshim("run --slow-start 500ms --fault start-delay=4s,nth=4 -- ./both.sh").start();
    run.wait_for("Enter a value:");
    lab.write("go", "");
    lab.report_when(|report| {
        report.launches().get(3).is_some_and(|launch| launch["duration_ms"].as_f64() > Some(1500.0))
    });
    let at_prompt = run.stderr().matches("is still starting").count();
    let before_prompt =
        lab.report().launches()[..3].iter().filter(|launch| launch["handshake_ms"].as_f64() > Some(500.0)).count();
    assert!(at_prompt <= before_prompt * 3, "{}", run.stderr());
    run.type_line("no");
    tfshim_tests::eventually("the notice", || {
        (run.stderr().matches("is still starting").count() > at_prompt).then_some(())
    });
    run.wait();
}

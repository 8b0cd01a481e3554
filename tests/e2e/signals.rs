//! Interrupts and kills.

use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::{Ran, Run as _, Running};
use tfshim_tests::{eventually, list, programs};

use crate::lab;

/// Writing to a pipe that nobody reads is a create that no stop request can hurry.
fn held_apply() -> Lab {
    let lab = lab().with(&["local"], "resource \"local_file\" \"a\" {\n filename = \"gate\"\n content = \"a\"\n}");
    lab.command("mkfifo").arg("gate").ok();
    lab
}

fn start_held(lab: &Lab, mut command: std::process::Command) -> Running {
    let run = command.start();
    lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    run
}

fn release(lab: &Lab, run: Running) -> Ran {
    run.wait_for("Interrupt received");
    assert_eq!(lab.read("gate"), "a");
    let ran = run.wait().never_says("Two interrupts");
    assert_eq!(lab.state()["resources"][0]["instances"][0]["attributes"]["content"], "a");
    assert_eq!(lab.report().healthy().calls("StopProvider").len(), 1);
    lab.assert_nothing_is_left();
    ran
}

#[test]
fn one_interrupt_lets_the_apply_reply_and_saves_its_state() {
    for send in [
        |run: &Running| run.signal_group(Signal::SIGINT),
        |run: &Running| run.signal(Signal::SIGINT),
        |run: &Running| run.signal(Signal::SIGTERM),
    ] {
        let lab = held_apply();
        let run = start_held(&lab, lab.traced("", "apply -auto-approve"));
        send(&run);
        release(&lab, run).says("Creation complete").says("tfshim: 4 launches");
    }
}

fn pid_of_cli(lab: &Lab) -> Pid {
    let cli = lab.path("bin").join(lab.cli.program).display().to_string();
    Pid::from_raw(lab.processes().into_iter().find(|(_, line)| line.starts_with(&cli)).unwrap().0)
}

#[test]
fn a_signal_to_both_tfshim_and_the_cli_is_one_interrupt() {
    for (format, is_cli_first) in [("", false), ("-json", true)] {
        let lab = held_apply();
        let run = start_held(&lab, lab.traced("", &format!("apply -auto-approve {format}")));
        let both = if is_cli_first { [pid_of_cli(&lab), run.pid()] } else { [run.pid(), pid_of_cli(&lab)] };
        for pid in both {
            kill(pid, Signal::SIGTERM).unwrap();
            std::thread::sleep(Duration::from_millis(100));
        }
        std::thread::sleep(Duration::from_secs(1));
        release(&lab, run).says("Creation complete");
    }
}

#[test]
fn a_test_that_gets_such_a_signal_still_cleans_up() {
    let configuration = r#"
        resource "time_sleep" "a" { create_duration = "3s" }
        resource "local_file" "a" {
          filename = "made"
          content  = time_sleep.a.id
        }"#;
    let lab = lab().with(&["local", "time"], configuration);
    lab.write("a.tftest.hcl", "run \"a\" {}");
    let run = start_held(&lab, lab.traced("", "test"));
    [run.pid(), pid_of_cli(&lab)].into_iter().for_each(|pid| kill(pid, Signal::SIGTERM).unwrap());
    run.wait().says("Interrupt received").never_says("Two interrupts").says("tearing down");
    assert_eq!(lab.report().calls("ApplyResourceChange").len(), 4);
    assert!(!lab.work.join("made").exists());
}

#[test]
fn a_signal_to_tfshim_well_after_one_to_the_cli_is_the_second() {
    let lab = held_apply();
    let run = start_held(&lab, lab.traced("", "apply -auto-approve"));
    kill(pid_of_cli(&lab), Signal::SIGTERM).unwrap();
    run.wait_for("Interrupt received");
    std::thread::sleep(Duration::from_secs(1));
    run.signal(Signal::SIGTERM);
    run.wait().exits(1).says("Two interrupts received");
}

#[test]
fn a_provisioner_that_prints_the_clis_words_does_not_swallow_a_signal() {
    let chatter = r#"resource "terraform_data" "a" {
        provisioner "local-exec" { command = "while sleep 0.1; do echo; echo Interrupt received.; done" }
    }"#;
    let lab = lab().with(&["random"], &format!("{}\n{chatter}", crate::PET));
    let run = lab.traced("", "apply -auto-approve").start();
    run.wait_for("(local-exec): Interrupt received");
    run.signal(Signal::SIGTERM);
    run.wait().exits(1).says("Gracefully shutting down");
}

#[test]
fn a_second_interrupt_ends_the_run() {
    let lab = held_apply();
    let run = start_held(&lab, lab.traced("", "apply -auto-approve"));
    run.signal_group(Signal::SIGINT);
    run.wait_for("Interrupt received");
    run.signal_group(Signal::SIGINT);
    run.wait().exits(1).says("Two interrupts received");
    assert_eq!(lab.report().problems(), [""; 0]);
    lab.assert_nothing_is_left();
}

#[test]
fn a_signal_to_the_id_that_a_wrapper_got_reaches_terraform() {
    // A shell starts a background job with interrupts ignored, and Terraform listens for them all the same.
    for signal in [Signal::SIGTERM, Signal::SIGINT] {
        let lab = held_apply();
        lab.script("deploy.sh", "terraform apply -auto-approve &\necho $! > pid\nwait $!");
        let run = start_held(&lab, lab.tfshim("run -- ./deploy.sh"));
        kill(Pid::from_raw(lab.read("pid").trim().parse().unwrap()), signal).unwrap();
        release(&lab, run);
    }
}

#[test]
fn a_signal_that_was_ignored_stays_ignored_by_the_command() {
    let lab = lab();
    lab.script("hang-up.sh", "kill -HUP $$ $PPID\nsleep 0.2\necho survived");
    lab.command("nohup").args(["tfshim", "run", "--", "./hang-up.sh"]).ok().says("survived");
}

fn kill_at_random(seeds: std::ops::Range<u64>) {
    let configuration = "resource \"time_sleep\" \"a\" {\n count = 20\n create_duration = \"100ms\"\n}";
    let lab = lab().with(&["time"], configuration);
    let started = std::time::Instant::now();
    lab.apply("").exits(0);
    let length = started.elapsed();
    let provider = programs::provider("time").canonicalize().unwrap();
    let mut landed = 0;
    for seed in seeds.clone() {
        let mut random = fastrand::Rng::with_seed(seed);
        let _ = std::fs::remove_file(lab.work.join("terraform.tfstate"));
        let run = lab.traced("", "apply -auto-approve -lock=false").start();
        std::thread::sleep(length.mul_f64(random.f64() * 0.8));
        let is_victim = |pid: i32, line: &str| {
            let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
            match seed % 4 {
                0 => program.ends_with("terraform"),
                1 => program == provider,
                2 => program != provider && line.contains("terraform-provider-"),
                _ => pid == run.pid().as_raw(),
            }
        };
        landed += eventually("a victim", || {
            let processes = lab.processes();
            let victim = processes.iter().find(|(pid, line)| is_victim(*pid, line));
            victim
                .map(|(pid, _)| u64::from(kill(Pid::from_raw(*pid), Signal::SIGKILL).is_ok()))
                .or(processes.is_empty().then_some(0))
        });
        run.wait();
        eventually(&format!("every process of seed {seed} to end"), || lab.processes().is_empty().then_some(()));
    }
    assert!(landed * 2 > seeds.count() as u64, "only {landed} kills landed");
    lab.traced("", "validate").ok();
    lab.assert_nothing_is_left();
    for run in list(&lab.tfshim("runs --format json").ok().json()) {
        lab.tfshim(&format!("report {}", run["id"].as_str().unwrap())).ok().never_says("still running");
    }
}

#[test]
fn a_few_kills_leave_nothing_behind() {
    kill_at_random(100..112);
}

#[test]
#[ignore = "heavy"]
fn a_hundred_kills_leave_nothing_behind() {
    kill_at_random(0..100);
}

#[test]
fn killing_terraform_under_an_install_leaves_nothing_behind() {
    let mut lab = held_apply();
    crate::install::install(&mut lab);
    let run = start_held(&lab, lab.plain("apply -auto-approve"));
    run.signal(Signal::SIGKILL);
    run.wait();
    lab.assert_nothing_is_left();
    assert_eq!(lab.report().call("ApplyResourceChange")["outcome"], "lost");
}

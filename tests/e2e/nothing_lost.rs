//! Whatever happens to tfshim or around it, the state and the run's record are kept.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::{Run as _, Running};
use tfshim_tests::{eventually, files_under, list, synthetic};

use crate::{PET, lab, pet};

pub const FIVE_FILES: &str = r#"
    resource "local_file" "a" {
      count    = 5
      filename = "made/${count.index}"
      content  = "a"
    }"#;

/// The first create lasts until the test reads the pipe `gate`.
fn two_creates() -> Lab {
    let configuration = r#"
        resource "local_file" "held" {
          filename = "gate"
          content  = "a"
        }
        resource "local_file" "later" {
          filename = "later"
          content  = local_file.held.id
        }"#;
    let lab = lab().with(&["local"], configuration);
    lab.command("mkfifo").arg("gate").ok();
    lab
}

fn start_until_held(mut command: Command) -> Running {
    let run = command.start();
    run.wait_for("local_file.held: Creating...");
    run
}

#[test]
fn the_cli_outlives_a_version_manager_as_it_does_untraced() {
    for signal in [Signal::SIGTERM, Signal::SIGHUP, Signal::SIGKILL] {
        let ending = |command: fn(&Lab, &str) -> Command| {
            let mut lab = two_creates();
            lab.use_version_manager();
            let run = start_until_held(command(&lab, "apply -auto-approve"));
            run.signal(signal);
            let manager = lab.path("manager").display().to_string();
            eventually("the manager to end", || {
                lab.processes().iter().all(|(_, line)| !line.contains(&manager)).then_some(())
            });
            lab.read("gate");
            let ran = run.wait().says("Apply complete!");
            lab.wait_for_every_process();
            (ran.status, lab.instances_in_state(), lab.holds_state_lock())
        };
        let untraced = ending(Lab::plain);
        assert_eq!((untraced.1, untraced.2), (2, false));
        assert_eq!(ending(|lab, words| lab.traced("", words)), untraced, "{signal}");
    }
}

#[test]
fn killing_tfshim_only_interrupts_the_cli() {
    let lab = two_creates();
    let run = lab.traced("", "apply -auto-approve").start();
    lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    run.signal(Signal::SIGKILL);
    run.wait_for("Interrupt received");
    lab.read("gate");
    run.wait().never_says("Two interrupts");
    lab.assert_nothing_is_left();
    assert_eq!((lab.instances_in_state(), lab.holds_state_lock()), (1, false));
}

#[test]
fn the_cli_finishes_when_every_process_that_only_watches_is_killed() {
    let lab = two_creates();
    let run = start_until_held(lab.traced("", "apply -auto-approve"));
    for name in ["cli-standby", "group-signals", "tfshim run"] {
        let (pid, _) = lab.processes().into_iter().find(|(_, line)| line.starts_with(name)).unwrap();
        kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap();
    }
    lab.read("gate");
    run.wait();
    lab.wait_for_every_process();
    assert_eq!((lab.instances_in_state(), lab.holds_state_lock()), (2, false));
}

#[test]
fn a_reader_that_leaves_costs_no_state() {
    let lab = lab().with(&["local"], FIVE_FILES);
    for _ in 0..8 {
        let script = "tfshim run -- terraform apply -auto-approve | grep -m1 Plan:";
        lab.command("sh").args(["-c", script]).ok();
        lab.wait_for_every_process();
        assert_eq!(lab.instances_in_state(), files_under(&lab.work.join("made")).len());
        assert!(!lab.holds_state_lock());
        lab.command("rm").args(["-rf", "made", "terraform.tfstate"]).ok();
    }
}

#[test]
fn pruning_takes_no_run_that_has_just_begun() {
    let lab = lab();
    let is_done = AtomicBool::new(false);
    let outputs = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_done.load(Ordering::Relaxed) {
                lab.tfshim("runs --prune --keep 1").ok();
            }
        });
        let mut outputs = Vec::new();
        for _ in 0..5 {
            let runs: Vec<_> = (0..8).map(|_| lab.tfshim("run -- terraform version").start()).collect();
            outputs.extend(runs.into_iter().map(Running::wait));
        }
        is_done.store(true, Ordering::Relaxed);
        outputs
    });
    for ran in outputs {
        ran.exits(0).says("`terraform version` starts no providers").never_says("could not be kept");
    }
}

#[test]
fn a_replay_does_not_prune_the_run_that_it_plays() {
    let lab = pet();
    lab.apply("--record").exits(0);
    let recorded = crate::reports::newest(&lab);
    for number in 0..200 {
        synthetic::store_run(&lab, &format!("newer{number}"), 1);
    }
    lab.tfshim(&format!("replay {recorded} -- terraform apply -auto-approve")).ok().says("1 added");
}

#[test]
fn a_directory_whose_name_is_not_text_is_traced() {
    let mut lab = lab();
    lab.work = lab.work.join(OsStr::from_bytes(b"caf\xe9"));
    let lab = lab.with(&["random"], PET);
    lab.apply("").exits(0).never_says("TMPDIR");
    assert_eq!(lab.report().healthy().launches().len(), 4);
}

#[test]
fn a_provisioners_own_init_locks_its_providers() {
    let locks = |command: fn(&Lab, &str) -> Command| {
        let lab = lab();
        let init = format!("{} -chdir=inner init", lab.cli.path().display());
        let configuration =
            format!("resource \"random_pet\" \"a\" {{\n provisioner \"local-exec\" {{ command = {init:?} }}\n}}");
        let lab = lab.with(&["random"], &configuration);
        lab.write("inner/main.tf", PET);
        command(&lab, "apply -auto-approve").ok();
        lab.read("inner/.terraform.lock.hcl")
    };
    assert_eq!(locks(|lab, words| lab.traced("", words)), locks(Lab::plain));
}

#[test]
fn a_home_may_be_named_like_the_cli() {
    let lab = pet();
    lab.tfshim("--home terraform terraform plan").ok().says("1 to add");
    assert_eq!(list(&lab.tfshim("--home terraform runs --format json").ok().json()).len(), 1);
}

#[test]
fn a_quit_signal_from_outside_is_not_blamed_on_the_provider() {
    let lab = two_creates();
    let run = lab.traced("", "apply -auto-approve").start();
    let report = lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    let provider = report.launches().last().unwrap()["pid"].as_i64().unwrap();
    kill(Pid::from_raw(provider.try_into().unwrap()), Signal::SIGQUIT).unwrap();
    run.wait().exits(1);
    assert_eq!(lab.report().problems(), ["killed"]);
    lab.report().finding("killed", &["SIGQUIT"]);
}

#[test]
fn a_state_pull_that_hangs_costs_only_the_starting_state() {
    let lab = pet();
    let body = format!("[ \"$1\" = state ] && exec sleep 3600\nexec {} \"$@\"", lab.cli.path().display());
    let stand_in = lab.script(lab.path("slow/terraform"), &body);
    lab.tfshim("run --record --").arg(stand_in).arg("plan").ok().says("1 to add").says("did not end within 30 s");
    lab.assert_nothing_is_left();
}

#[test]
fn a_kill_after_an_interrupt_is_no_second_interrupt() {
    let lab = two_creates();
    let run = lab.traced("", "apply -auto-approve").start();
    lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    run.signal(Signal::SIGTERM);
    run.wait_for("Interrupt received");
    run.signal(Signal::SIGKILL);
    lab.report_when(|report| report["run"]["running"] == false);
    lab.read("gate");
    run.wait().never_says("Two interrupts");
    assert_eq!(lab.instances_in_state(), 1);
}

#[test]
fn the_users_first_interrupt_after_our_own_does_not_make_the_cli_quit() {
    let lab = two_creates();
    let script = "(tfshim terraform apply -auto-approve & echo $! > pid; wait) | grep -m1 held:.Creating";
    let run = lab.command("sh").args(["-c", script]).start();
    run.wait_for("Ctrl-C would now make it quit at once");
    lab.report_when(|report| report.calls("StopProvider").len() == 1);
    kill(Pid::from_raw(lab.read("pid").trim().parse().unwrap()), Signal::SIGTERM).unwrap();
    lab.read("gate");
    run.wait().never_says("Two interrupts");
    assert_eq!(lab.instances_in_state(), 1);
}

#[test]
fn a_reader_that_leaves_before_the_cli_starts_stops_it_behind_a_script_too() {
    let lab = two_creates();
    let body =
        format!("echo Using a version\nuntil [ -e go ]; do sleep 0.02; done\n{} \"$@\"", lab.cli.path().display());
    let stand_in = lab.script(lab.path("manager/terraform"), &body);
    let script =
        format!("mkfifo closed; : < closed & exec tfshim run -- {} apply -auto-approve > closed", stand_in.display());
    let run = lab.command("sh").args(["-c", &script]).start();
    run.wait_for("the reader of the output went away");
    lab.write("go", "");
    run.wait();
    lab.wait_for_every_process();
    assert_eq!(lab.report().calls("ApplyResourceChange").len(), 0);
}

#[test]
fn a_script_in_the_clis_place_may_run_other_subcommands_first() {
    let lab = lab().with(&["random"], PET);
    let locks = lab.read(".terraform.lock.hcl");
    let body = format!("{0} init && {0} validate && exec {0} \"$@\"", lab.cli.path().display());
    let stand_in = lab.script(lab.path("manager/terraform"), &body);
    lab.tfshim("run --").arg(stand_in).args(["apply", "-auto-approve"]).ok();
    assert_eq!(lab.read(".terraform.lock.hcl"), locks);
    assert_eq!(lab.report().calls("ApplyResourceChange").len(), 1);
}

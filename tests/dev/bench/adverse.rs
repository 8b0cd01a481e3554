//! The runs in which any waiting of tfshim's would show. Both sides are as a user runs them, with no override.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tfshim_tests::lab::Lab;
use tfshim_tests::programs::{TERRAFORM, TOFU};
use tfshim_tests::{eventually, shapes};

use super::plans::time;
use super::race;

const APPLY: &str = "apply -auto-approve";
const ROUNDS: usize = 9;

const PROVISIONERS: &str = r#"
    resource "random_pet" "a" {
      count = 60
      provisioner "local-exec" { command = "sleep 0.3" }
    }"#;

const COSTLY_CONDITIONS: &str = r#"
    resource "random_pet" "a" {
      count = 60
      lifecycle {
        precondition {
          condition     = bcrypt(count.index, 8) != ""
          error_message = "Never."
        }
      }
    }"#;

/// One provider's launch is stopped while the other's resources are created.
const TWO_PROVIDERS: &str = r#"
    resource "time_sleep" "a" {
      count           = 3
      create_duration = "1s"
    }
    resource "random_pet" "a" {
      count = 60
      provisioner "local-exec" { command = "touch begun; sleep 0.5" }
    }"#;

fn pets(count: usize) -> String {
    format!("resource \"random_pet\" \"a\" {{\n count = {count}\n length = 5\n}}")
}

fn afresh(lab: &Lab, command: Command) -> f64 {
    for name in ["terraform.tfstate", "begun"] {
        let _ = std::fs::remove_file(lab.work.join(name));
    }
    time(lab, command)
}

pub fn shapes(tfshim: &Path) {
    for (title, providers, configuration, words) in [
        ("60 conditions that call a function of 200 ms", &["local", "modern"][..], shapes::slow_conditions(60), "plan"),
        ("60 conditions that keep the CLI busy", &["random"], COSTLY_CONDITIONS.into(), APPLY),
        ("60 provisioners of 300 ms", &["random"], PROVISIONERS.into(), APPLY),
        ("200 creates, -parallelism=1", &["random"], pets(200), "apply -auto-approve -parallelism=1"),
        ("400 creates, -parallelism=200", &["random"], pets(400), "apply -auto-approve -parallelism=200"),
    ] {
        let lab = Lab::new(tfshim, TERRAFORM).with(providers, &configuration);
        let plain = || afresh(&lab, lab.plain(words));
        let traced = || afresh(&lab, lab.traced("", words));
        race(title, "ms", ROUNDS, &[("untraced", &plain), ("tfshim run", &traced)]);
    }

    let lab = Lab::new(tfshim, TERRAFORM).with(&["random", "time"], TWO_PROVIDERS);
    let plain = || with_a_stop(&lab, lab.plain(APPLY), ".terraform/providers/");
    let traced = || with_a_stop(&lab, lab.traced("", APPLY), "/tfshim-");
    race("A launch is stopped for 2 s", "ms", ROUNDS, &[("its provider, untraced", &plain), ("its shim", &traced)]);
}

/// Stops the `time` provider's process whose path has `folder` in it.
fn with_a_stop(lab: &Lab, command: Command, folder: &str) -> f64 {
    let _ = std::fs::remove_file(lab.work.join("begun"));
    std::thread::scope(|threads| {
        threads.spawn(|| {
            eventually("the apply", || lab.work.join("begun").exists().then_some(()));
            let is_wanted = |line: &str| line.contains(folder) && line.contains("terraform-provider-time");
            let (pid, _) = lab.processes().into_iter().find(|(_, line)| is_wanted(line)).unwrap();
            kill(Pid::from_raw(pid), Signal::SIGSTOP).unwrap();
            std::thread::sleep(Duration::from_secs(2));
            kill(Pid::from_raw(pid), Signal::SIGCONT).unwrap();
        });
        afresh(lab, command)
    })
}

/// How many of the applies and refreshes that end with an id of their own get an address.
pub fn naming(tfshim: &Path) {
    println!("\nNamed by default, of 500 resources with ids of their own");
    for busy_threads in [0, 8] {
        let is_over = AtomicBool::new(false);
        std::thread::scope(|threads| {
            for _ in 0..busy_threads {
                threads.spawn(|| {
                    while !is_over.load(Ordering::Relaxed) {
                        std::hint::spin_loop();
                    }
                });
            }
            for cli in [TERRAFORM, TOFU] {
                let lab = Lab::new(tfshim, cli).with(&["random"], &pets(500));
                let named = |words, rpc| {
                    time(&lab, lab.traced("", words));
                    let report = lab.report();
                    report.calls(rpc).iter().filter(|call| call["address"].is_string()).count()
                };
                let creates = named(APPLY, "ApplyResourceChange");
                let refreshes = named("plan", "ReadResource");
                let deletes = named("destroy -auto-approve", "ApplyResourceChange");
                let case = format!("{}, {busy_threads} busy threads", cli.program);
                println!("  {case:28}{creates} creates, {refreshes} refreshes, {deletes} deletes");
            }
            is_over.store(true, Ordering::Relaxed);
        });
    }
}

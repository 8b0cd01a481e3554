//! Seeded rounds of a closed pipe, or of a signal to a random process at a random moment, traced and untraced.

use std::collections::BTreeMap;
use std::io::{BufRead as _, BufReader};
use std::os::unix::process::CommandExt as _;
use std::process::Stdio;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1};
use nix::sys::signal::{kill, killpg};
use nix::unistd::Pid;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM, TOFU};
use tfshim_tests::{eventually, files_under};

use crate::nothing_lost::FIVE_FILES;
use crate::{lab_for, rounds};

const APPLY: &str = "apply -auto-approve -parallelism=2";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Victim {
    /// The process that the user started.
    Command,
    Cli,
    /// The process that the CLI takes for its provider.
    Plugin,
    Provider,
    Standby,
    GroupSignals,
}

#[derive(Clone, Copy, Debug)]
enum Disturbance {
    ClosedPipe { after_lines: usize },
    Signal { signal: Signal, victim: Victim, after: Duration },
}

struct Setup {
    lab: Lab,
    has_manager: bool,
    duration: Duration,
    lines: usize,
}

impl Setup {
    fn new(mut lab: Lab, has_manager: bool) -> Self {
        if has_manager {
            lab.use_version_manager();
        }
        let started = Instant::now();
        let lines = lab.traced("", APPLY).ok().stdout.lines().count();
        Self { lab, has_manager, duration: started.elapsed(), lines }
    }

    fn draw(&self, random: &mut fastrand::Rng) -> Disturbance {
        use Victim::{Cli, Command, GroupSignals, Plugin, Provider, Standby};
        if random.u8(..4) == 0 {
            // The lines about creates come last, and are those at which state is at stake.
            return Disturbance::ClosedPipe { after_lines: self.lines - random.usize(..20) };
        }
        Disturbance::Signal {
            signal: random.choice([SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGKILL]).unwrap(),
            victim: random.choice([Command, Command, Cli, Plugin, Provider, Standby, GroupSignals]).unwrap(),
            // The square root favours the end of the run, where the creates are.
            after: self.duration.mul_f64(random.f64().sqrt()),
        }
    }

    /// Whether it ends the CLI or a provider on the spot, which loses state with no tfshim too.
    fn is_fatal(&self, disturbance: Disturbance, is_traced: bool) -> bool {
        let Disturbance::Signal { signal, victim, .. } = disturbance else { return !is_traced };
        match victim {
            Victim::Standby | Victim::GroupSignals => false,
            Victim::Command if self.has_manager => false,
            Victim::Command if is_traced && signal == SIGKILL => false,
            Victim::Command | Victim::Cli => matches!(signal, SIGHUP | SIGQUIT | SIGKILL),
            Victim::Plugin | Victim::Provider => !matches!(signal, SIGINT | SIGUSR1),
        }
    }

    fn find(&self, victim: Victim, command: u32) -> Option<i32> {
        let provider = programs::provider("local").canonicalize().unwrap();
        let cli = self.lab.cli.path().canonicalize().unwrap();
        let is_victim = |(pid, line): &(i32, String)| {
            let program = std::fs::read_link(format!("/proc/{pid}/exe")).unwrap_or_default();
            match victim {
                Victim::Command => pid.unsigned_abs() == command,
                Victim::Cli => program == cli,
                Victim::Plugin => line.contains("terraform-provider-"),
                Victim::Provider => program == provider,
                Victim::Standby => line.starts_with("cli-standby"),
                Victim::GroupSignals => line.starts_with("group-signals"),
            }
        };
        self.lab.processes().into_iter().find(is_victim).map(|(pid, _)| pid)
    }

    fn play(&self, disturbance: Disturbance, is_traced: bool) -> Outcome {
        let lab = &self.lab;
        let mut command = if is_traced { lab.traced("", APPLY) } else { lab.plain(APPLY) };
        lab.command("rm").args(["-rf", "made", "terraform.tfstate", ".terraform.tfstate.lock.info"]).ok();
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).process_group(0);
        let mut child = command.spawn().unwrap();
        let mut output = BufReader::new(child.stdout.take().unwrap());
        let landed = match disturbance {
            Disturbance::ClosedPipe { after_lines } => output.lines().take(after_lines).count() == after_lines,
            Disturbance::Signal { signal, victim, after } => {
                std::thread::sleep(after);
                let found = self.find(victim, child.id());
                let landed = found.is_some_and(|pid| kill(Pid::from_raw(pid), signal).is_ok());
                std::io::copy(&mut output, &mut std::io::sink()).unwrap();
                landed
            }
        };
        child.wait().unwrap();
        if !is_traced {
            // With no shim, the providers of a CLI that was killed run for ever.
            eventually("the CLI to end", || self.find(Victim::Cli, child.id()).is_none().then_some(()));
            let _ = killpg(Pid::from_raw(child.id().cast_signed()), SIGKILL);
        }
        lab.wait_for_every_process();
        Outcome { landed, lost_state: files_under(&lab.work.join("made")).len() > lab.instances_in_state() }
    }
}

struct Outcome {
    landed: bool,
    lost_state: bool,
}

#[test]
fn a_disturbed_run_loses_no_state_that_the_untraced_one_keeps() {
    assert!(disturb(0..6) > 0);
}

#[test]
#[ignore = "heavy"]
fn nor_does_it_in_more_rounds() {
    let total = rounds(60);
    assert!(disturb(6..6 + total) * 2 > total);
}

/// Gives the number of disturbances that came while the run was going on.
fn disturb(seeds: std::ops::Range<u64>) -> u64 {
    let setups = [(TERRAFORM, false), (TERRAFORM, true), (TOFU, false), (TOFU, true)]
        .map(|(cli, has_manager)| Setup::new(lab_for(cli).with(&["local"], FIVE_FILES), has_manager));
    let mut landed = 0;
    let mut losses = BTreeMap::<_, u32>::new();
    for seed in seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let setup = random.choice(&setups).unwrap();
        let disturbance = setup.draw(&mut random);
        for (side, is_traced) in [("traced", true), ("untraced", false)] {
            let outcome = setup.play(disturbance, is_traced);
            landed += u64::from(is_traced && outcome.landed);
            if outcome.lost_state {
                assert!(setup.is_fatal(disturbance, is_traced), "seed {seed}, {side}: {disturbance:?} lost state");
                let cause = if matches!(disturbance, Disturbance::ClosedPipe { .. }) { "pipe" } else { "fatal signal" };
                *losses.entry((side, cause)).or_default() += 1;
            }
        }
    }
    println!("{landed} disturbances landed; rounds that lost state: {losses:?}");
    landed
}

//! Kills generated applies at seeded moments, and holds what `recover --write` makes against an undisturbed apply.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tfshim_tests::cloud::Cloud;
use tfshim_tests::lab::Lab;
use tfshim_tests::list;
use tfshim_tests::moto::Moto;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};

use crate::{lab_for, rounds};

const APPLY: &str = "apply -auto-approve -var secret=CANARY-secret";
const MODULE: &str = r#"
    terraform {
      required_providers {
        modern = { source = "hashicorp/modern" }
      }
    }
    variable "name" {}
    variable "text" {}
    resource "modern_rich" "inner" {
      name = var.name
      text = var.text
    }
    output "id" { value = modern_rich.inner.id }"#;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Backend {
    Local,
    Http,
    S3,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Cli,
    Group,
    Tfshim,
    GroupAndRecover,
}

const VICTIMS: [Victim; 4] = [Victim::Group, Victim::Cli, Victim::GroupAndRecover, Victim::Tfshim];

/// Two versions of one configuration. Each block is new, stays, is updated, is replaced, is renamed or goes.
fn configurations(rng: &mut Rng) -> [String; 2] {
    let head =
        "variable \"secret\" { sensitive = true }\nprovider \"modern\" {}\nprovider \"modern\" { alias = \"other\" }\n";
    let mut versions = [head.to_owned(), head.to_owned()];
    let mut earlier = Vec::<String>::new();
    let (first_fate, first_form) = (rng.usize(..), rng.usize(..));
    for block in 0..8 {
        let fate =
            ["new", "updated", "replaced", "replaced first", "gone", "renamed", "new"][(first_fate % 7 + block) % 7];
        let (repetition, key) = [
            ("", "0"),
            ("count = 3", "count.index"),
            (r#"for_each = toset(["a.b", "q\"$${x}] é"])"#, "length(each.key)"),
        ][rng.usize(..3)];
        let depends_on = rng.choice(&earlier).filter(|_| rng.bool()).cloned().unwrap_or_default();
        let provider = if rng.bool() { "modern.other" } else { "modern" };
        let text = if rng.bool() { "${var.secret}" } else { "plain" };
        let kind = ["modern_rich.", "modern_rich.", "module.", "legacy_object."][(first_form % 4 + block) % 4];
        for (version, configuration) in versions.iter_mut().enumerate() {
            if (fate, version) == ("new", 0) || (fate, version) == ("gone", 1) {
                continue;
            }
            let label = if (fate, version) == ("renamed", 0) { format!("old{block}") } else { format!("b{block}") };
            let name = format!("b{block}-${{{key}}}-v{}", if fate.starts_with("replaced") { version } else { 0 });
            let common = format!("{repetition}\ndepends_on = [{depends_on}]");
            let lifecycle = format!("lifecycle {{ create_before_destroy = {} }}", fate == "replaced first");
            *configuration += &match kind {
                "module." => format!(
                    "module \"{label}\" {{\n{common}\nsource = \"./inner\"\nproviders = {{ modern = {provider} }}\n\
                     name = \"{name}\"\ntext = \"{text}{version}\"\n}}\n"
                ),
                "legacy_object." => format!(
                    "resource \"legacy_object\" \"{label}\" {{\n{common}\ntext = \"{name}\"\npassword = \"p\"\n\
                     labels = {{ a = \"{text}{version}\" }}\nrule {{ protocol = \"z\" }}\nrule {{ protocol = \"a\" }}\n}}\n"
                ),
                _ => format!(
                    "resource \"modern_rich\" \"{label}\" {{\n{common}\nprovider = {provider}\nname = \"{name}\"\n\
                     ratio = 0.{version}1\ntags = {{ a = \"{text}\", b = \"<é>\" }}\nany = {{ list = [1, \"{text}\"] }}\n\
                     rules = [{{ port = 9 }}, {{ port = 10, note = \"n\" }}]\nlogins = [{{ password = \"p\" }}]\n{lifecycle}\n}}\n"
                ),
            };
        }
        match fate {
            "renamed" => versions[1] += &format!("moved {{\nfrom = {kind}old{block}\nto = {kind}b{block}\n}}\n"),
            "new" | "gone" => {}
            _ => earlier.push(format!("{kind}b{block}")),
        }
    }
    versions
}

/// By id: each object's address, and all that the state says of it.
pub fn objects_in_state(lab: &Lab) -> BTreeMap<String, (String, Value)> {
    let state: Value = serde_json::from_str(&lab.plain("state pull").ok().stdout).unwrap_or_default();
    let mut objects = BTreeMap::new();
    for resource in state["resources"].as_array().into_iter().flatten().filter(|it| it["mode"] == "managed") {
        for mut instance in list(&resource["instances"]).iter().cloned() {
            let part = |name: &str| resource[name].as_str().map(String::from);
            let mut address = Vec::from_iter(["module", "type", "name"].into_iter().filter_map(part)).join(".");
            address.extend(instance.get("index_key").map(|key| format!("[{key}]").replace("${", "$${")));
            instance["resource's provider"] = resource["provider"].clone();
            // Some versions write these in any order.
            if let Some(Value::Array(paths)) = instance.get_mut("sensitive_attributes") {
                paths.sort_by_key(Value::to_string);
            }
            let twin = objects.insert(instance["attributes"]["id"].as_str().unwrap().to_owned(), (address, instance));
            assert_eq!(twin, None);
        }
    }
    objects
}

struct Trial {
    lab: Lab,
    cloud: Cloud,
    backend: Backend,
    _moto: Option<Moto>,
}

impl Trial {
    fn new(cli: Cli, backend: Backend, configuration: &str) -> Self {
        let (cloud, lab) = (Cloud::start(), lab_for(cli));
        cloud.contents().latency = Duration::from_millis(10);
        let moto = (backend == Backend::S3).then(Moto::start);
        let remote = moto.as_ref().map_or(cloud.backend(), Moto::backend);
        lab.write("backend.tf", if backend == Backend::Local { "" } else { &remote });
        lab.write("inner/main.tf", MODULE);
        Self { lab: cloud.serve(lab, configuration), cloud, backend, _moto: moto }
    }

    /// Kills once the API has had so many changes, and a moment more.
    fn apply_and_kill(&self, victim: Victim, after_changes: usize, rng: &mut Rng) {
        let wanted = self.cloud.contents().changes + after_changes;
        let running = self.lab.traced("--protect", APPLY).start();
        running.wait_for("Plan:");
        let cli =
            self.lab.processes().into_iter().find(|(_, line)| line.contains(" apply ") && !line.contains("tfshim"));
        while self.cloud.contents().changes < wanted {
            sleep(Duration::from_micros(500));
        }
        sleep(Duration::from_micros(rng.u64(..30_000)));
        match victim {
            Victim::Cli => cli.into_iter().for_each(|(pid, _)| kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap_or(())),
            Victim::Tfshim => running.signal(Signal::SIGKILL),
            Victim::Group | Victim::GroupAndRecover => running.signal_group(Signal::SIGKILL),
        }
        running.wait().never_says("unprotected");
        self.lab.wait_for_every_process();
        self.cloud.contents().lock = None;
    }

    fn recover(&self, victim: Victim, rng: &mut Rng) -> Value {
        if victim == Victim::GroupAndRecover {
            let running = self.lab.tfshim("recover --write").start();
            sleep(Duration::from_millis(rng.u64(..1500)));
            running.signal_group(Signal::SIGKILL);
            running.wait();
            self.lab.wait_for_every_process();
        }
        self.lab.tfshim("recover --write --format json").ok().never_says("CANARY").json()
    }
}

/// Plays one seed's configuration with each victim. Gives how many changes `recover` wrote.
fn play(cli: Cli, backend: Backend, seed: u64, victims: &[Victim]) -> usize {
    let mut rng = Rng::with_seed(seed);
    let [first, second] = configurations(&mut rng);
    let is_first_apply = seed % 4 == 3;
    let prepare = |backend| {
        let trial = Trial::new(cli, backend, if is_first_apply { &second } else { &first });
        if !is_first_apply {
            trial.lab.plain(APPLY).ok();
            trial.lab.write("main.tf", &second);
            trial.lab.plain("init").ok();
        }
        trial
    };
    let undisturbed = prepare(Backend::Local);
    let before = objects_in_state(&undisturbed.lab);
    let changes_before = undisturbed.cloud.contents().changes;
    undisturbed.lab.plain(APPLY).ok();
    let after = objects_in_state(&undisturbed.lab);
    let changes = undisturbed.cloud.contents().changes - changes_before;

    let mut written = 0;
    for &victim in victims {
        println!("{} {backend:?} {victim:?} seed {seed}", cli.program);
        let trial = prepare(backend);
        trial.apply_and_kill(victim, rng.usize(..=changes), &mut rng);
        let recovered = trial.recover(victim, &mut rng);
        let context = format!("{} {:?} {victim:?} seed {seed}: {recovered:#}", cli.program, trial.backend);
        let rows = list(&recovered["changes"]);
        assert!(rows.iter().all(|row| row["status"] != "lost"), "{context}");
        let has_row = |address: &str, action: &str, status: &str| {
            rows.iter().any(|row| row["address"] == address && row["action"] == action && row["status"] == status)
        };
        let in_state = objects_in_state(&trial.lab);
        let in_cloud = trial.cloud.contents().objects.clone();
        for id in in_cloud.iter().filter(|id| !in_state.contains_key(*id)) {
            assert!(has_row(&after[id].0, "create", "may_exist"), "{id} is not accounted for in {context}");
        }
        for (id, (address, instance)) in &in_state {
            assert!(in_cloud.contains(id) || has_row(address, "delete", "may_exist"), "{id} is gone in {context}");
            let is_finished = has_row(address, "update", "saved") || !before.contains_key(id);
            // An interrupted CLI tells its providers to stop, and then stores what a failed call returns.
            if is_finished && victim != Victim::Tfshim {
                assert_eq!((address, instance), (&after[id].0, &after[id].1), "{context}");
            }
        }
        let plan = trial.lab.plain("plan -json -var secret=CANARY-secret").ok().stdout;
        for line in plan.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
            let Some(address) =
                line["change"]["resource"]["addr"].as_str().filter(|_| line["type"] == "planned_change")
            else {
                continue;
            };
            let is_finished = has_row(address, "create", "saved") || has_row(address, "update", "saved");
            let is_leftover = line["change"]["action"] == "delete" || line["change"]["action"] == "move";
            assert!(!is_finished || is_leftover || victim == Victim::Tfshim, "{line} in {context}");
        }
        written += rows.iter().filter(|row| row["written"] == true).count();
    }
    written
}

#[test]
fn a_killed_terraform_is_recovered() {
    assert!(play(TERRAFORM, Backend::Http, 1, &[Victim::Group]) > 0);
}

#[test]
fn a_killed_opentofu_is_recovered() {
    assert!(play(TOFU, Backend::Local, 2, &[Victim::Cli]) > 0);
}

fn play_seeds(cli: Cli, seeds: std::ops::Range<u64>) {
    let backend = |seed| [Backend::Http, Backend::S3, Backend::Local][seed as usize % 3];
    let written: usize = seeds.clone().map(|seed| play(cli, backend(seed), seed, &VICTIMS)).sum();
    println!("{}: {} kills, {written} changes written", cli.program, seeds.count() * VICTIMS.len());
    assert!(written > 0);
}

#[test]
#[ignore = "heavy"]
fn each_victim_with_terraform() {
    play_seeds(TERRAFORM, 3..3 + rounds(1));
}

#[test]
#[ignore = "heavy"]
fn each_victim_with_opentofu() {
    play_seeds(TOFU, 4..4 + rounds(1));
}

#[test]
#[ignore = "heavy"]
fn an_old_terraform_is_recovered() {
    assert!(play(Cli { version: "1.5.7", ..TERRAFORM }, Backend::Http, 1, &[Victim::Group]) > 0);
}

#[test]
#[ignore = "heavy"]
fn before_a_release_three_hundred_kills() {
    std::thread::scope(|scope| {
        scope.spawn(|| play_seeds(TERRAFORM, 100..138));
        scope.spawn(|| play_seeds(TOFU, 200..237));
    });
}

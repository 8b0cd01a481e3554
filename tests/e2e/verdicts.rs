//! An override switches off the CLI's check of version constraints, so ours must give the same verdict.

use std::process::Command;

use fastrand::Rng;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};

use crate::{PET, lab_for, rounds};

/// Each is a folder below its caller's.
const MODULES: [&str; 4] = ["net", "test", "test/inner", "net/test"];

fn requiring(constraint: &str) -> String {
    format!("terraform {{\n required_providers {{\n random = {{ version = \"{constraint}\" }}\n}}\n}}\n")
}

/// The calls of the modules directly below `folder`.
fn calls(folder: &str, mut is_called: impl FnMut() -> bool) -> String {
    let mut text = String::new();
    for module in MODULES {
        let (parent, name) = module.rsplit_once('/').unwrap_or((".", module));
        if parent == folder && is_called() {
            text += &format!("module \"{name}\" {{ source = \"./{name}\" }}\n");
        }
    }
    text
}

fn folders() -> impl Iterator<Item = &'static str> {
    ["."].into_iter().chain(MODULES)
}

/// A directory in which every module is installed, `locked` is in the lock file, and a plan is saved.
fn initialised(cli: Cli, locked: &str) -> Lab {
    let lab = lab_for(cli);
    lab.offer_as("hashicorp", "random", locked);
    for folder in folders() {
        lab.write(format!("{folder}/calls.tf"), calls(folder, || true));
    }
    lab.write("versions.tf", requiring(locked));
    let lab = lab.with(&[], &format!("variable \"a\" {{ default = 1 }}\n{PET}"));
    lab.plain("plan -out=saved").ok();
    lab
}

fn constraint(random: &mut Rng, locked: &str) -> String {
    let fitting = [locked, locked, ">= 3.0", "~> 3.1", "< 4", "!= 3.8.0", ">= 2, <= 3.9.0"];
    if random.u8(..4) > 0 {
        return random.choice(fitting).unwrap().to_owned();
    }
    let operator = random.choice(["", "= ", "!= ", "> ", ">=", "< ", "<= ", "~> ", "~>"]).unwrap();
    let bound = random.choice(["3", "3.8", "3.9", "3.8.0", "3.9.0", "3.9.1", "4.0.0", "3.9.0-beta1", "3.9.0-alpha"]);
    format!("{operator}{}", bound.unwrap())
}

/// Drops some calls of modules, and gives some modules a constraint in one of the ways that there are.
fn rewrite(lab: &Lab, random: &mut Rng, locked: &str) -> Vec<String> {
    let mut written = Vec::new();
    for folder in folders() {
        let mut files = vec![("calls.tf", calls(folder, || random.u8(..4) > 0))];
        let version = constraint(random, locked);
        match random.u8(..6) {
            0 | 1 => files.push(("versions.tf", requiring(&version))),
            2 => {
                let json = serde_json::json!({ "terraform": { "required_providers": { "random": version } } });
                files.push(("versions.tf.json", json.to_string()));
            }
            3 => files.push(("versions.tf", format!("provider \"random\" {{ version = \"{version}\" }}"))),
            _ => {}
        }
        if random.u8(..4) == 0 {
            let name = random.choice(["override.tf", "a_override.tf", "a_override.tofu"]).unwrap();
            files.push((name, requiring(&constraint(random, locked))));
        }
        let stale = ["versions.tf", "versions.tf.json", "override.tf", "a_override.tf", "a_override.tofu"];
        lab.command("rm").arg("-f").args(stale).current_dir(lab.work.join(folder)).ok();
        for (name, text) in files {
            lab.write(format!("{folder}/{name}"), &text);
            written.push(format!("{folder}/{name}: {text}"));
        }
    }
    written
}

/// The words, and the value of `TF_CLI_ARGS_apply`.
fn command_line(random: &mut Rng, cli: Cli) -> (&'static str, &'static str) {
    let mut lines = vec![
        ("plan", ""),
        ("plan -var a=2", ""),
        ("validate", ""),
        ("graph -type=plan", ""),
        ("providers schema -json", ""),
        ("apply saved", ""),
        ("apply -auto-approve -lock-timeout 1s", ""),
        ("apply", r#"-auto-approve -var "a=b \" c""#),
        ("apply", "-auto-approve -var=a=$(b c)"),
        ("apply", "saved"),
    ];
    if cli == TOFU {
        lines.push(("apply -auto-approve -deprecation module:none", ""));
    }
    random.choice(lines).unwrap()
}

fn compare_verdicts(seeds: std::ops::Range<u64>) {
    let mut labs = Vec::new();
    for cli in [TERRAFORM, TOFU] {
        for locked in ["3.9.0", "3.9.0-beta1"] {
            let lab = initialised(cli, locked);
            std::fs::copy(lab.path("home/.terraformrc"), lab.path("plain.tfrc")).unwrap();
            lab.link_by_hand("random");
            labs.push((lab, locked));
        }
    }
    let mut accepted = 0;
    for seed in seeds.clone() {
        let mut random = Rng::with_seed(seed);
        let (lab, locked) = random.choice(&labs).unwrap();
        let files = rewrite(lab, &mut random, locked);
        let (words, added) = command_line(&mut random, lab.cli);
        let run = |mut command: Command, config: &str| {
            let _ = std::fs::remove_file(lab.work.join("terraform.tfstate"));
            command.env("TF_CLI_ARGS_apply", added).env("TF_CLI_CONFIG_FILE", lab.path(config)).run()
        };
        let untraced = run(lab.plain(words), "plain.tfrc");
        let linked = run(lab.plain(words), "home/.terraformrc");
        let traced = run(lab.traced("", words), "plain.tfrc");
        let case = format!("seed {seed}: {} {words} ({added}), {locked} locked, {files:#?}", lab.cli.program);
        assert_eq!(linked.status, untraced.status, "{case}\n{}{}", untraced.stderr, linked.stderr);
        assert_eq!(traced.status, untraced.status, "{case}\n{}{}", untraced.stderr, traced.stderr);
        if untraced.status.success() {
            assert!(!lab.report().launches().is_empty(), "{case}\n{}", traced.stderr);
            accepted += 1;
        }
    }
    println!("the CLI accepted {accepted} of {seeds:?}");
    assert!(accepted > 0 && accepted < seeds.count());
}

#[test]
fn a_few_generated_configurations_get_the_verdict_of_the_cli() {
    compare_verdicts(0..12);
}

#[test]
#[ignore = "heavy"]
fn many_generated_configurations_get_the_verdict_of_the_cli() {
    compare_verdicts(100..100 + rounds(80));
}

#[test]
fn the_modules_that_count_are_those_that_are_called() {
    let lab = initialised(TERRAFORM, "3.9.0");
    lab.link_by_hand("random");
    lab.write("test/inner/versions.tf", requiring("< 3"));
    lab.plain("plan").run().exits(1).says("asks for < 3");
    lab.write("test/inner/override.tf", requiring(">= 3"));
    lab.plain("plan").ok();
    lab.write("net/versions.tf", requiring("< 3"));
    lab.write("calls.tf", "");
    lab.plain("plan").ok();
}

#[test]
fn a_verdict_that_is_not_sure_is_left_to_the_cli() {
    let lab = initialised(TERRAFORM, "3.9.0");
    lab.write("versions.tf", requiring("${\"3\"}.9.0"));
    let untraced = lab.plain("plan").run();
    let traced = lab.traced("", "plan").run().says("could not be checked").says("that is left to terraform");
    assert_eq!((traced.status, traced.stdout), (untraced.status, untraced.stdout));
}

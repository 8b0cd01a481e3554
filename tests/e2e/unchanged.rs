//! A traced run ends as an untraced one does, and Terraform's checks stay on.

use std::fs::File;
use std::io::Write as _;
use std::process::Command;

use serde_json::Value;
use tfshim_tests::lab::{Lab, go_platform};
use tfshim_tests::process::{Run as _, collect, text};
use tfshim_tests::programs::{self, Cli, TERRAFORM, TOFU};
use tfshim_tests::{eventually, files_under};

use crate::{PET, lab_for, pet};

const REPEATABLE: &str = r#"
    variable "folder" { default = "." }
    resource "random_integer" "a" {
      min  = 1
      max  = 1000000
      seed = "fixed"
    }
    resource "time_static" "a" { rfc3339 = "2026-01-02T03:04:${random_integer.a.result % 50 + 10}Z" }
    resource "local_file" "a" {
      filename = "${var.folder}/é.txt"
      content  = "${time_static.a.unix} ${join("", [for n in range(1000) : sha256(n)])}"
    }
    output "hash" { value = local_file.a.content_md5 }"#;

/// Without Terraform's warning about overrides, blank lines and elapsed times.
pub fn comparable(output: &str) -> Vec<String> {
    let warning =
        regex_lite::Regex::new(r"(?s)Warning: Provider development overrides.*?published\s+releases\.").unwrap();
    let elapsed = regex_lite::Regex::new(r"after \d+s").unwrap();
    let output = warning.replace(output, "");
    elapsed.replace_all(&output, "").lines().filter(|line| !line.is_empty()).map(String::from).collect()
}

pub fn without(mut document: Value, varying: &str) -> Value {
    document.as_object_mut().unwrap().remove(varying);
    // Terraform lists these in no fixed order.
    document
        .get_mut("relevant_attributes")
        .and_then(Value::as_array_mut)
        .into_iter()
        .for_each(|all| all.sort_by_key(Value::to_string));
    document
}

#[test]
fn plans_state_output_and_status_are_the_same() {
    compare_with_untraced(TERRAFORM);
}

fn compare_with_untraced(cli: Cli) {
    let story = |command: fn(&Lab, &str) -> Command| {
        let lab = lab_for(cli).with(&["random", "time", "local"], REPEATABLE);
        let step = |words: &str| {
            let ran = command(&lab, &words.replacen(' ', " -no-color ", 1)).run();
            (ran.status, comparable(&ran.stdout), comparable(&ran.stderr))
        };
        let planned = step("plan -detailed-exitcode -out=saved");
        let plan = without(command(&lab, "show -json saved").ok().json(), "timestamp");
        let applied = step("apply saved");
        let state = without(lab.state(), "lineage");
        let later = ["apply -auto-approve -var folder=/dev/null", "destroy -auto-approve"].map(step);
        assert_eq!([&planned, &applied, &later[0], &later[1]].map(|step| step.0.code()), [2, 0, 1, 0].map(Some));
        (planned, plan, applied, state, later)
    };
    assert_eq!(story(|lab, words| lab.traced("--quiet", words)), story(Lab::plain));
}

/// Answers the prompt, and gives what appeared on the terminal.
pub fn apply_on_terminal(mut command: Command, columns: u16) -> String {
    let size = nix::pty::Winsize { ws_row: 40, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(&size, None).unwrap();
    let end = || terminal.slave.try_clone().unwrap();
    let mut child = command.stdin(end()).stdout(end()).stderr(end()).spawn().unwrap();
    let mut keyboard = File::from(terminal.master);
    let screen = collect(keyboard.try_clone().unwrap(), std::sync::mpsc::channel().0);
    eventually("the prompt", || text(&screen).contains("Enter a value:").then_some(()));
    keyboard.write_all(b"yes\n").unwrap();
    assert!(child.wait().unwrap().success());
    File::from(end()).write_all(b"THE END").unwrap();
    eventually("the last output", || text(&screen).strip_suffix("THE END").map(String::from))
}

#[test]
fn a_terminal_shows_the_same_prompt_colours_and_wrapping() {
    let [plain, traced] = [false, true].map(|traced| {
        let lab = crate::lab().with(&["time"], r#"resource "time_static" "a" { rfc3339 = "2026-01-02T03:04:05Z" }"#);
        let screen = apply_on_terminal(if traced { lab.traced("--quiet", "apply") } else { lab.plain("apply") }, 50);
        let from_plan = &screen[screen.find("Terraform used the selected").unwrap()..];
        regex_lite::Regex::new(r"after \d+s").unwrap().replace_all(from_plan, "").into_owned()
    });
    assert!(plain.contains("\x1b[32m") && plain.contains("to generate\r\n"), "{plain:?}");
    assert_eq!(traced, plain);
}

#[test]
fn a_tampered_provider_is_refused_before_it_runs() {
    let mut lab = pet();
    lab.traced("", "plan").ok();
    lab.traced("", "plan").ok();
    assert_eq!(files_under(&lab.path("store/cache/checksums")).len(), 1);
    let installed = lab.path(&format!(
        "mirror/registry.terraform.io/hashicorp/random/3.9.0/{}/terraform-provider-random_v3.9.0",
        go_platform()
    ));
    std::fs::remove_file(&installed).unwrap();
    lab.script(&installed, &format!("touch ran\nexec {}", programs::provider("random").display()));

    let refusal = "does not match any of the checksums recorded in the dependency lock file";
    lab.plain("plan").run().exits(1).says(refusal);
    lab.traced("--quiet", "plan").run().exits(1).says(refusal);
    crate::install::install(&mut lab);
    lab.plain("plan").run().exits(1).says(refusal);
    assert!(!lab.work.join("ran").exists());
    lab.traced(&format!("--provider random={}", installed.display()), "plan").ok();
    assert!(lab.work.join("ran").exists());
}

#[test]
fn the_locked_version_runs_and_must_meet_the_constraints() {
    let wanting =
        |version: &str| format!("terraform {{\n required_providers {{\n random = \"{version}\"\n}}\n}}\n{PET}");
    let mut lab = crate::lab().with(&["random", "random@3.6.0"], &wanting("3.9.0"));
    lab.write("main.tf", wanting("3.6.0"));
    lab.plain("init -upgrade").ok();
    lab.traced("", "plan").ok();
    lab.tfshim("report").ok().says("hashicorp/random 3.6.0");
    lab.write("main.tf", wanting("~> 3.9"));
    lab.traced("", "plan").run().exits(1).says("Inconsistent dependency lock file");
    crate::install::install(&mut lab);
    lab.plain("plan").run().exits(1).says("asks for ~> 3.9; run `terraform init -upgrade`");
}

#[test]
#[ignore = "heavy"]
fn the_same_holds_under_the_other_cli() {
    compare_with_untraced(TOFU);
}

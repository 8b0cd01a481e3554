//! `--protect` and `recover --write`: what they refuse, what they keep private, and what goes wrong around them.

use std::fs;
use std::os::unix::fs::PermissionsExt as _;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use tfshim_tests::cloud::Cloud;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{TERRAFORM, TOFU};

use crate::kills::objects_in_state;
use crate::lab_for;
use crate::recover::{LOST, TWO_AND_A_HANG, kill_at_the_hang, listed, rows, with_remote_state};

const RECOVERED: [&str; 3] =
    ["saved create modern_rich.done[0]", "saved create modern_rich.done[1]", "may_exist create modern_rich.open"];
const KEY: &str = "TFSHIM_PROTECT_KEY";

fn files_in(lab: &Lab, folder: &str) -> Vec<PathBuf> {
    fs::read_dir(lab.path("store").join(folder)).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

fn kill_protected(cloud: &Cloud, lab: &Lab, words: &str) -> PathBuf {
    kill_at_the_hang(cloud, lab, lab.traced("--protect", words).start());
    files_in(lab, "protected").remove(0)
}

fn has_canary(lab: &Lab, folder: &str) -> bool {
    lab.command("grep").args(["-rq", "CANARY"]).arg(lab.path("store").join(folder)).run().status.success()
}

#[test]
fn it_refuses_a_lock_and_another_lineage_and_then_writes_once() {
    let (cloud, lab) = with_remote_state(TERRAFORM, r#"resource "modern_rich" "first" { name = "first" }"#);
    lab.apply("--protect").exits(0).never_says("protect");
    assert!(files_in(&lab, "protected").is_empty());
    lab.write("more.tf", TWO_AND_A_HANG);
    let kept = kill_protected(&cloud, &lab, "apply -auto-approve");
    assert_eq!(kept.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    lab.tfshim("runs --prune --keep 0").ok().says("removed 1 run");
    assert!(!has_canary(&lab, "runs"));
    assert_eq!(listed(&lab, ""), LOST);

    let before = cloud.contents().state.clone();
    lab.tfshim("recover --write").run().exits(2).says("state lock").says("never unlocks");
    assert!(cloud.contents().lock.take().is_some());
    cloud.contents().state = before.replace(r#""lineage": ""#, r#""lineage": "other-"#);
    lab.tfshim("recover --write").run().exits(2).says("its lineage is other-");
    cloud.contents().state = before.clone();

    // As a kill in the middle of a write leaves it.
    fs::write(&kept, [fs::read(&kept).unwrap(), b"\n0a1b2c3d {\"clear\":[{\"ans".to_vec()].concat()).unwrap();
    lab.tfshim("recover --write").ok().says("2 saved (2 just now)").says("1 torn line").never_says("CANARY");
    let backup: serde_json::Value = serde_json::from_str(&lab.read(&files_in(&lab, "backups")[0])).unwrap();
    assert_eq!(backup["resources"], serde_json::from_str::<serde_json::Value>(&before).unwrap()["resources"]);
    let written = cloud.contents().state.clone();
    assert_eq!(listed(&lab, "--write"), RECOVERED);
    assert_eq!(cloud.contents().state, written);
    assert!(!kept.exists() && !has_canary(&lab, "runs"));
    lab.traced("", "plan").ok().says("1 to add, 0 to change, 0 to destroy").never_says("done[0] is to be");
}

#[test]
#[ignore = "heavy"]
fn an_address_that_has_changed_is_refused_alone() {
    let (cloud, lab) = with_remote_state(TERRAFORM, TWO_AND_A_HANG);
    let kept = kill_protected(&cloud, &lab, "apply -auto-approve");
    cloud.contents().lock = None;
    lab.write("main.tf", TWO_AND_A_HANG.replace("unique", "other"));
    lab.plain("apply -auto-approve -target modern_rich.done[0]").ok();
    let ran = lab.tfshim("recover --write --format json").run().exits(2).says("has changed in the state since");
    assert_eq!(rows(&ran.json())[..2], [LOST[0], RECOVERED[1]]);
    assert_eq!(Vec::from_iter(objects_in_state(&lab).into_keys()), ["other-CANARY-0", "unique-CANARY-1"]);
    assert!(kept.exists());
}

#[test]
#[ignore = "heavy"]
fn an_encrypted_state_needs_a_key_and_its_file_opens_on_another_machine() {
    let encryption = r#"
        terraform {
          encryption {
            key_provider "pbkdf2" "key" {
              passphrase = "a passphrase for the state"
              iterations = 200000
            }
            method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
            state { method = method.aes_gcm.method }
          }
        }
        resource "modern_rich" "first" { name = "CANARY-first" }"#;
    let (cloud, mut lab) = with_remote_state(TOFU, encryption);
    lab.apply("--protect").exits(2).says("this state is encrypted").says(KEY);
    assert!(cloud.contents().objects.is_empty());
    lab.plain("apply -auto-approve").ok();
    lab.write("more.tf", TWO_AND_A_HANG);
    lab.set(KEY, "a passphrase");
    let kept = kill_protected(&cloud, &lab, "apply -auto-approve");
    assert!(!has_canary(&lab, ""));
    cloud.contents().lock = None;

    let elsewhere = lab_for(TOFU);
    elsewhere.write("backend.tf", cloud.backend());
    let elsewhere = cloud.serve(elsewhere, &format!("{encryption}\n{TWO_AND_A_HANG}"));
    elsewhere.write("job.results", fs::read(kept).unwrap());
    let recover = || elsewhere.tfshim("recover job.results --write --format json");
    recover().run().exits(2).says("it is encrypted");
    recover().env(KEY, "another").run().exits(2).says("is not the key");
    assert_eq!(rows(&recover().env(KEY, "a passphrase").ok().json()), RECOVERED);
    assert!(fs::read(&files_in(&elsewhere, "backups")[0]).unwrap().starts_with(b"age-encryption.org/v1"));
    assert!(!has_canary(&elsewhere, "") && !cloud.contents().state.contains("CANARY"));
    assert_eq!(objects_in_state(&elsewhere).len(), 3);
}

#[test]
#[ignore = "heavy"]
fn what_the_cli_would_have_tainted_is_tainted_and_nothing_else() {
    let configuration = r#"
        variable "secret" { sensitive = true }
        resource "modern_rich" "broken" { name = "broken" }
        resource "modern_rich" "provisioned" {
          name = "provisioned"
          text = var.secret
          provisioner "local-exec" { command = "true" }
        }
        resource "modern_rich" "failed" {
          name = "failed"
          provisioner "local-exec" { command = "false" }
        }
        resource "modern_rich" "provisioning" {
          name = "provisioning"
          provisioner "local-exec" { command = "sleep 60" }
        }
        resource "modern_rich" "unmet" {
          name = "unmet"
          lifecycle {
            postcondition {
              condition     = self.id == "other"
              error_message = "No."
            }
          }
        }
        resource "modern_rich" "slow" { name = "slow" }
        resource "modern_rich" "open" {
          name       = "hang"
          depends_on = [modern_rich.slow]
        }"#;
    for cli in [TERRAFORM, TOFU] {
        let (cloud, lab) = with_remote_state(cli, configuration);
        lab.plain("plan -out saved -var secret=CANARY").ok();
        kill_protected(&cloud, &lab, "apply saved");
        fs::remove_file(lab.work.join("saved")).unwrap();
        cloud.contents().lock = None;
        lab.tfshim("recover --write").ok().says("provisioners were not seen to finish").never_says("no plan says");
        let objects = objects_in_state(&lab);
        let tainted = objects.iter().filter(|(_, (_, instance))| instance["status"] == "tainted");
        assert_eq!(Vec::from_iter(tainted.map(|(id, _)| id)), ["broken", "failed", "provisioning"]);
        assert_eq!(objects.len(), 6);
        assert!(objects["provisioned"].1["sensitive_attributes"].to_string().contains(r#""text""#));
    }
}

#[test]
#[ignore = "heavy"]
fn a_provider_instance_of_opentofu_is_restored_and_an_ephemeral_variable_is_not_kept() {
    let configuration = r#"
        variable "token" {
          ephemeral = true
          default   = ""
        }
        provider "modern" {
          alias    = "each"
          for_each = toset(["a", "b", "c"])
        }
        resource "modern_rich" "done" {
          for_each = toset(["a", "b"])
          provider = modern.each[each.key]
          name     = each.key
        }
        resource "modern_rich" "open" {
          name       = "hang"
          depends_on = [modern_rich.done]
        }"#;
    let (cloud, lab) = with_remote_state(TOFU, configuration);
    let kept = kill_protected(&cloud, &lab, "apply -auto-approve -var token=EPHEMERAL");
    assert!(!lab.read(kept).contains("EPHEMERAL"));
    cloud.contents().lock = None;
    lab.tfshim("recover --write").ok();
    assert_eq!(
        objects_in_state(&lab)["b"].1["provider"],
        r#"provider["registry.opentofu.org/hashicorp/modern"].each["b"]"#
    );
    lab.plain("plan").ok().says("1 to add, 0 to change, 0 to destroy");
}

#[test]
#[ignore = "heavy"]
fn a_local_state_that_the_kill_left_empty_is_put_back_whole() {
    let cloud = Cloud::start();
    let lab = cloud.serve(lab_for(TERRAFORM), r#"resource "modern_rich" "first" { name = "first" }"#);
    lab.plain("apply -auto-approve").ok();
    let renamed = "resource \"modern_rich\" \"renamed\" {\nname = \"first\"\ntext = \"new\"\n}\n";
    lab.write("main.tf", format!("{renamed}moved {{\nfrom = modern_rich.first\nto = modern_rich.renamed\n}}"));
    lab.write("more.tf", TWO_AND_A_HANG.replace("[modern_rich.done]", "[modern_rich.done, modern_rich.renamed]"));
    kill_protected(&cloud, &lab, "apply -auto-approve");
    fs::remove_file(lab.work.join("terraform.tfstate")).unwrap();
    lab.tfshim("recover --write").run().exits(2).says("its lineage is none yet");
    lab.write("terraform.tfstate", "");
    lab.tfshim("recover --write").ok().says("left the state file empty");
    assert_eq!(lab.instances_in_state(), 3);
    lab.plain("plan").ok().says("1 to add, 0 to change, 0 to destroy");
}

#[test]
#[ignore = "heavy"]
fn a_signal_to_the_group_lets_open_calls_end() {
    for signal in [Signal::SIGTERM, Signal::SIGHUP] {
        let (cloud, lab) = with_remote_state(TERRAFORM, r#"resource "modern_rich" "slow" { name = "slow" }"#);
        lab.plain("apply -auto-approve").ok();
        let running = lab.traced("--protect", "destroy -auto-approve").start();
        tfshim_tests::eventually("the delete", || cloud.contents().objects.is_empty().then_some(()));
        running.signal_group(signal);
        running.wait().says("Destruction complete");
        lab.assert_nothing_is_left();
        assert_eq!((objects_in_state(&lab).len(), cloud.contents().lock.is_some()), (0, false));
        assert!(files_in(&lab, "protected").is_empty());
    }
}

#[test]
fn on_a_full_disk_the_apply_goes_on_and_says_so_at_once() {
    let (cloud, lab) = with_remote_state(TERRAFORM, r#"resource "modern_rich" "a" { name = "a" }"#);
    let mut running = lab.traced("--protect", "apply").start();
    running.wait_for("Enter a value");
    let kept = files_in(&lab, "protected").remove(0);
    fs::remove_file(&kept).unwrap();
    std::os::unix::fs::symlink("/dev/full", &kept).unwrap();
    running.type_line("yes");
    running.wait().exits(0).says("this apply goes on unprotected, because its results cannot be written (No space");
    assert_eq!(cloud.contents().objects, ["a"]);
    lab.tfshim("report").ok().says("Not protected");
}

#[test]
#[ignore = "heavy"]
fn under_a_link_it_says_that_it_is_not_in_force() {
    let lab = crate::pet();
    lab.link_by_hand("random");
    let ran = lab.plain("apply -auto-approve").env("TFSHIM_PROTECT", "1").ok();
    assert_eq!(ran.stderr.matches("--protect and --deadline are not in force").count(), 1, "{}", ran.stderr);
}

#[test]
#[ignore = "heavy"]
fn what_was_moved_removed_or_made_again_since_is_left_as_it_is() {
    let cloud = Cloud::start();
    let lab = cloud.serve(lab_for(TERRAFORM), TWO_AND_A_HANG);
    kill_protected(&cloud, &lab, "apply -auto-approve");
    lab.plain("state mv modern_rich.done[0] modern_rich.renamed").ok();
    lab.plain("state rm modern_rich.done[1]").ok();
    let before = lab.state();
    let ran = lab.tfshim("recover --write --format json").run().exits(2).says("has changed in the state since");
    assert_eq!((&rows(&ran.json())[..2], lab.state()), (&[RECOVERED[0], LOST[1]].map(String::from)[..], before));

    let both = r#"
        resource "modern_rich" "open" { name = "hang" }
        resource "modern_rich" "again" {
          name       = "again"
          depends_on = [modern_rich.open]
        }"#;
    let (cloud, lab) = with_remote_state(TERRAFORM, both);
    cloud.contents().hangs = false;
    lab.plain("apply -auto-approve").ok();
    cloud.contents().hangs = true;
    let running = lab.traced("--protect", "destroy -auto-approve").start();
    tfshim_tests::eventually("both deletes", || cloud.contents().objects.is_empty().then_some(()));
    running.signal_group(Signal::SIGKILL);
    running.wait();
    cloud.contents().lock = None;
    cloud.contents().hangs = false;
    lab.apply("").exits(0);
    lab.tfshim("recover --write").run().exits(2).says("has changed in the state since");
    assert_eq!(objects_in_state(&lab).len(), 2);
}

#[test]
#[ignore = "heavy"]
fn the_key_reaches_no_provisioner_and_a_failed_update_may_have_happened() {
    let configuration = r#"
        resource "modern_rich" "a" {
          name = "a"
          text = "one"
          provisioner "local-exec" { command = "test -z \"$TFSHIM_PROTECT_KEY\"" }
        }"#;
    let (cloud, mut lab) = with_remote_state(TERRAFORM, configuration);
    lab.set(KEY, "a passphrase");
    lab.apply("--protect").exits(0);
    lab.write("main.tf", configuration.replace(r#""one""#, r#""two""#));
    cloud.contents().refuses_updates = true;
    for options in ["", "--protect"] {
        lab.traced(options, "apply -auto-approve").run().exits(1);
        assert_eq!(listed(&lab, ""), ["may_exist update modern_rich.a"]);
    }
    assert!(files_in(&lab, "protected").is_empty());
}

#[test]
#[ignore = "heavy"]
fn with_no_plan_to_ask_no_secret_loses_its_mark_and_what_cannot_be_put_back_is_listed() {
    let configuration = r#"
        variable "secret" { sensitive = true }
        resource "terraform_data" "trigger" {}
        resource "modern_rich" "done" {
          name       = "done"
          text       = var.secret
          depends_on = [terraform_data.trigger]
        }
        resource "modern_rich" "open" {
          name       = "hang"
          depends_on = [modern_rich.done]
        }"#;
    for (file, content) in [("gone.tfvars", String::new()), ("main.tf", configuration.replace("done", "renamed"))] {
        let (cloud, lab) = with_remote_state(TERRAFORM, configuration);
        lab.write("gone.tfvars", r#"secret = "CANARY""#);
        kill_protected(&cloud, &lab, "apply -auto-approve -var-file gone.tfvars");
        cloud.contents().lock = None;
        lab.write(file, content);
        let ran = lab.tfshim("recover --write").ok().says("For 1 object, no plan says which values are sensitive");
        ran.says("lost create terraform_data.trigger It passes through no provider");
        lab.plain("show").ok().says("modern_rich.done").never_says("CANARY");
        lab.plain("plan -var secret=CANARY").ok().never_says("CANARY");
    }
}

#[test]
fn a_file_of_format_1_still_opens() {
    let lab = crate::lab().with(&["random", "time"], include_str!("../scenarios/killed.tf"));
    let kept = tfshim_tests::repository().join("tests/fixtures/protection-1.results");
    lab.tfshim("recover --write").arg(kept).ok().says("3 saved (3 just now), 0 lost, 1 may exist").never_says("torn");
    lab.plain("plan").ok().says("2 to add, 0 to change, 0 to destroy");
}

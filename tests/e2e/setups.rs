//! The shim in the set-ups that users really have.

use std::fs;
use std::path::Path;

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{files_under, list};

use crate::{PET, lab, lab_for, pet};

fn providers(lab: &Lab) -> Vec<String> {
    let mut all: Vec<_> =
        lab.report().healthy().launches().iter().map(|each| each["provider"].as_str().unwrap().to_owned()).collect();
    all.sort();
    all.dedup();
    all
}

/// A backend is the one user of credentials and `host` blocks that a plan reaches.
#[test]
fn login_tokens_and_hosts_still_reach_the_cli_and_stay_out_of_the_run() {
    for cli in [TERRAFORM, TOFU] {
        let api = Server::start(Speaks::Plain, |_| Reply::With(401, String::new()));
        let remote = "data \"terraform_remote_state\" \"a\" {\n backend = \"remote\"\n config = { hostname = \"cloud.example.test\", organization = \"o\", workspaces = { name = \"w\" } }\n}";
        let lab = lab_for(cli).with(&["random"], &format!("{PET}\n{remote}"));
        let host = format!(
            "host \"cloud.example.test\" {{ services = {{ \"tfe.v2.1\" = \"http://{}/api/v2/\" }} }}",
            api.address
        );
        lab.write(lab.path("home/.terraform.d/hosts.tfrc"), host);
        lab.write(
            lab.path("home/.terraform.d/credentials.tfrc.json"),
            r#"{"credentials": {"cloud.example.test": {"token": "CANARY-token"}}}"#,
        );
        lab.traced("", "plan").run().exits(1).says("tfshim: 3 launches");
        assert_eq!(api.seen()[0].headers["authorization"], "Bearer CANARY-token");
        crate::privacy::assert_no_canary(&lab);
        lab.assert_nothing_is_left();
    }
}

#[test]
fn the_users_own_override_is_what_gets_traced_however_the_file_was_saved() {
    let lab = pet();
    let own = lab.script(
        lab.path("dev build/terraform-provider-random"),
        &format!("exec {}", programs::provider("random@3.6.0").display()),
    );
    let folder = own.parent().unwrap();
    let native = format!(
        "# mine\nprovider_installation {{ /* dev */\n dev_overrides {{ \"hashicorp/random\" = {folder:?} }} // yes\n{}\n}}",
        lab.mirror_block()
    );
    let json = format!(r#"{{"provider_installation": {{"dev_overrides": {{"hashicorp/random": {folder:?}}}}}}}"#);
    for saved in [native.clone(), native.replace('\n', "\r\n"), json] {
        lab.write(lab.path("home/.terraformrc"), saved);
        lab.traced("", "plan").ok();
        assert_eq!(lab.report().healthy().launches()[0]["binary"], own.to_str().unwrap());
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named_with_its_line() {
    let lab = pet();
    let locks = lab.read(".terraform.lock.hcl");
    lab.write(".terraform.lock.hcl", locks.replace('\n', "\r\n"));
    lab.traced("", "plan").ok().says("tfshim: 3 launches");
    lab.write(".terraform.lock.hcl", "\n<<<<<<< HEAD\n");
    lab.traced("", "plan").run().exits(1).says(".terraform.lock.hcl, line 2:");
    lab.write(".terraform.lock.hcl", locks);
    lab.write(lab.path("home/.terraformrc"), "disable_checkpoint = true\nplugin_cache_dir = \"CANARY\n");
    lab.traced("", "plan").run().says(".terraformrc, line 2: this string has no closing quote").says("1 to add");
    crate::privacy::assert_no_canary(&lab);
}

#[test]
#[ignore = "heavy"]
fn a_config_that_terraform_would_not_use_is_left_to_it() {
    let lab = pet();
    let broken = lab.script(lab.path("dev/terraform-provider-random"), "exit 1");
    let overrides = |folder: &Path| format!("dev_overrides {{ \"hashicorp/random\" = {folder:?} }}");
    for (config, reason) in [
        (
            format!("provider_installation {{\n direct {{}}\n {}\n}}", overrides(broken.parent().unwrap())),
            "line 3: dev_overrides must come before",
        ),
        ("# disable_checkpoint\ndisable_checkpoint = \"true\"".to_owned(), "line 2: this takes true or false"),
    ] {
        lab.write(lab.path("home/.terraformrc"), config);
        lab.traced("", "plan").ok().says("problems with the CLI configuration").says("1 to add").says(reason);
    }
    lab.write(lab.path("home/.terraformrc"), format!("provider_installation {{ {} }}", overrides(&lab.path("none"))));
    lab.traced("", "plan").run().exits(1).says("which has no terraform-provider-random");

    let lenient = lab_for(TOFU).with(&["random"], PET);
    lenient.write(lenient.path("home/.terraformrc"), "disable_checkpoint = \"true\"");
    lenient.traced("", "plan").ok().never_says("problems with the CLI").says("tfshim: 3 launches");
}

#[test]
#[ignore = "heavy"]
fn mirrors_and_the_plugin_cache_serve_init_under_an_install() {
    let mut lab = lab();
    lab.offer("hashicorp", "random");
    lab.offer("hashicorp", "time");
    fs::create_dir_all(lab.path("home/.terraform.d")).unwrap();
    fs::rename(lab.path("mirror"), lab.path("home/.terraform.d/plugins")).unwrap();
    fs::create_dir(lab.path("cache")).unwrap();
    lab.write(lab.path("home/.terraformrc"), format!("plugin_cache_dir = {:?}", lab.path("cache")));
    lab = lab.with(&[], PET);
    crate::install::install(&mut lab);
    lab.write("more.tf", r#"resource "time_static" "a" {}"#);
    lab.plain("init").ok().says("Installed hashicorp/time");
    assert!(lab.path("cache/registry.terraform.io/hashicorp/time").exists());
    lab.plain("apply -auto-approve").ok().says("2 added");
    lab.tfshim("terraform init").ok();
    assert!(lab.read(".terraform.lock.hcl").contains("random"));
    lab.plain("plan").ok();
    assert_eq!(providers(&lab), ["registry.terraform.io/hashicorp/random"]);
}

#[test]
#[ignore = "heavy"]
fn awkward_directories_all_work() {
    let mut lab = lab();
    let directory = "dépôt à part";
    let long = lab.path(&"long".repeat(40));
    fs::create_dir_all(&long).unwrap();
    fs::create_dir(lab.path("plugin cache")).unwrap();
    lab.offer("hashicorp", "random");
    lab.write(format!("{directory}/main.tf"), PET);
    lab.set("TMPDIR", &long);
    lab.set("TF_DATA_DIR", "../dâta dir");
    lab.set("TF_PLUGIN_CACHE_DIR", lab.path("plugin cache"));
    lab.set("TFSHIM_HOME", lab.path("hôme $of 'runs'"));
    let chdir = format!("-chdir={directory}");
    lab.tfshim("terraform").args([&chdir, "init"]).ok();
    lab.command("chmod").args(["-R", "a-w", directory]).ok();
    // The superuser may write anyway, so the test also looks for changes.
    let before = files_under(&lab.work.join(directory));
    lab.tfshim("terraform").args([&chdir, "plan", "-lock=false"]).ok().says("1 to add").says("TMPDIR is too long");
    assert_eq!(lab.report()["run"]["command"], "terraform -chdir='dépôt à part' plan -lock=false");
    assert_eq!(files_under(&lab.work.join(directory)), before);
    lab.report().healthy();
    lab.command("chmod").args(["-R", "u+w", directory]).ok();
}

#[test]
#[ignore = "heavy"]
fn no_length_of_tmpdir_is_too_long_for_a_socket() {
    let mut lab = pet();
    for length in 40..56 {
        let folder = format!("{:x<length$}", lab.path("t").display().to_string());
        fs::create_dir(&folder).unwrap();
        lab.set("TMPDIR", folder);
        lab.traced("", "providers schema -json").ok();
    }
}

#[test]
fn an_error_that_terraform_swallows_is_no_problem() {
    let required = "terraform {\n required_providers {\n time = { source = \"hashicorp/time\" }\n}\n}\n";
    let lab = lab().with(
        &["time"],
        &format!("{required}output \"valid\" {{ value = can(provider::time::rfc3339_parse(\"x\")) }}"),
    );
    lab.apply("").exits(0).says("valid = false");
    lab.tfshim("report --fail-on warning").ok().says("[provider-error]");
    assert!(crate::export::stored_spans(&lab).iter().all(|span| !span.is_error()));
}

#[test]
#[ignore = "heavy"]
fn namespaces_hosts_and_aliases_are_told_apart() {
    let lab = lab_for(TOFU);
    lab.offer("acme", "random@3.6.0");
    let lab = lab.with(
        &["random"],
        r#"
        terraform {
          required_providers {
            other = { source = "registry.terraform.io/acme/random" }
          }
        }
        provider "random" { alias = "second" }
        resource "random_pet" "a" {}
        resource "random_pet" "b" { provider = random.second }
        resource "random_pet" "c" { provider = other }"#,
    );
    lab.apply("").exits(0);
    lab.tfshim("report").ok().says("acme/random 3.6.0").says("hashicorp/random 3.9.0");
    assert_eq!(providers(&lab), ["registry.opentofu.org/hashicorp/random", "registry.terraform.io/acme/random"]);
    assert_eq!(lab.report().calls("ApplyResourceChange").len(), 3);
    lab.traced("--provider acme/random", "plan").ok();
    assert_eq!(providers(&lab), ["registry.terraform.io/acme/random"]);
}

#[test]
#[ignore = "heavy"]
fn saved_plans_tests_and_imports_are_traced() {
    for cli in [TERRAFORM, TOFU] {
        let lab = lab_for(cli).with(&["random"], r#"resource "random_uuid" "a" {}"#);
        lab.write("a.tftest.hcl", "run \"one\" {}");
        for (command, rpc) in [
            ("plan -out=saved", "PlanResourceChange"),
            ("apply -json saved", "ApplyResourceChange"),
            ("destroy -auto-approve", "ApplyResourceChange"),
            ("test", "ApplyResourceChange"),
            ("import random_uuid.a aabbccdd-eeff-0011-2233-445566778899", "ImportResourceState"),
        ] {
            let ran = lab.traced("", command).ok();
            assert!(!command.contains("-json") || ran.stdout.lines().all(|line| line.starts_with('{')));
            assert_eq!(lab.report().healthy().calls(rpc)[0]["type"], "random_uuid", "{command}");
        }
    }
}

#[test]
#[ignore = "heavy"]
fn functions_ephemeral_resources_and_actions_are_traced() {
    let lab = lab().with(
        &["time", "random", "local"],
        r#"
        terraform {
          required_providers {
            time = { source = "hashicorp/time" }
          }
        }
        output "year" { value = provider::time::rfc3339_parse("2026-01-02T03:04:05Z").year }
        ephemeral "random_password" "a" { length = 8 }
        action "local_command" "greet" {
          config {
            command   = "echo"
            arguments = ["hello from an action"]
          }
        }
        resource "terraform_data" "a" {
          lifecycle {
            action_trigger {
              events  = [after_create]
              actions = [action.local_command.greet]
            }
          }
        }"#,
    );
    lab.apply("").exits(0).says("year = 2026").says("hello from an action");
    let report = lab.report().healthy();
    let types = ["CallFunction", "OpenEphemeralResource", "InvokeAction"].map(|rpc| &report.calls(rpc)[0]["type"]);
    assert_eq!(types, ["rfc3339_parse", "random_password", "local_command"]);
}

#[test]
#[ignore = "heavy"]
fn a_run_that_traces_nothing_says_why() {
    let lab = lab();
    lab.offer("hashicorp", "random");
    lab.write("main.tf", PET);
    lab.traced("", "plan")
        .run()
        .exits(1)
        .says("has no lock file; if its configuration uses providers, run `terraform init`");
    lab.traced("", "init").ok().says("`terraform init` starts no providers");
    lab.traced("--provider aws", "plan").ok().says("--provider aws matches none of the providers");
    lab.tfshim("run -- true").ok().says("`true` started no terraform or tofu");
    fs::remove_dir_all(lab.work.join(".terraform")).unwrap();
    lab.traced("", "plan").run().exits(1).says("is not installed in").says("run `terraform init`");
    assert_eq!(list(&lab.report()["run"]["notes"]).len(), 1);
}

#[test]
fn remote_execution_is_named_as_the_reason() {
    let lab = pet();
    lab.write(".terraform/terraform.tfstate", r#"{"version": 3, "backend": {"type": "remote", "config": {}}}"#);
    lab.traced("", "plan").run().says("nothing local can be traced");
}

//! A link made by hand in a `dev_overrides` folder, and an install that serves every directory.

use std::fs;

use tfshim_tests::jaeger::Jaeger;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM, TOFU};
use tfshim_tests::{list, repository};

use crate::export::{lineage, named, whole_trace};
use crate::{PET, lab, lab_for, pet};

fn pet_of_version(version: &str) -> String {
    format!("terraform {{\n required_providers {{\n random = \"{version}\"\n}}\n}}\n{PET}")
}

#[test]
#[ignore = "heavy"]
fn a_link_or_a_copy_traces_an_apply_into_jaeger() {
    let (jaeger, zipkin) = Jaeger::with_ui();
    for cli in [TERRAFORM, TOFU] {
        let mut lab = lab_for(cli).with(&["random"], PET);
        let link = lab.link_by_hand("random");
        if cli == TOFU {
            fs::remove_file(&link).unwrap();
            lab.command("cp").arg(lab.path("bin/tfshim")).arg(&link).ok();
        }
        lab.set("OTEL_EXPORTER_ZIPKIN_ENDPOINT", &zipkin);
        lab.plain("apply -auto-approve").ok().says("1 added");
        lab.assert_nothing_is_left();
        assert_eq!(lab.report().healthy().launches()[0]["version"], "3.9.0");
        let spans = whole_trace(&jaeger, &lab);
        let apply = named(&spans, "ApplyResourceChange random_pet");
        assert_eq!(*lineage(&spans, apply).last().unwrap(), format!("{} apply", cli.program));

        lab.traced("", "plan").ok();
        assert_eq!(lab.report().healthy().launches().len(), 3, "a run over a link is traced once");
    }
}

#[test]
fn a_link_makes_the_checks_of_the_cli_and_says_what_to_do() {
    let lab = pet();
    lab.link_by_hand("random");
    lab.write("main.tf", pet_of_version("3.6.0"));
    lab.plain("plan").run().exits(1).says("asks for 3.6.0").says("init -upgrade");

    lab.write("main.tf", PET);
    let locks = lab.read(".terraform.lock.hcl");
    lab.write(".terraform.lock.hcl", locks.replace("h1:", "h1:AAAA"));
    lab.plain("plan").run().exits(1).says("does not match any of the checksums");

    fs::remove_file(lab.work.join(".terraform.lock.hcl")).unwrap();
    let refused = lab.plain("plan").run().exits(1).never_says("Unrecognized remote plugin message");
    refused.says("is not in the lock file").says("from version control").says("tfshim terraform init");
    std::os::unix::fs::symlink(programs::provider("random"), lab.work.join("terraform-provider-random")).unwrap();
    lab.plain("plan").env("TFSHIM_PROVIDER", "terraform-provider-random").ok();
    lab.plain("plan").env("TFSHIM_PROVIDER", programs::provider("random")).ok().says("1 to add");

    lab.tfshim("terraform init").ok();
    lab.plain("plan").ok().says("1 to add");
}

#[test]
fn a_link_that_a_person_starts_says_what_it_is_for() {
    let lab = lab();
    lab.command(lab.link_by_hand("random")).run().exits(1).says("name its folder in dev_overrides");
}

#[test]
#[ignore = "heavy"]
fn one_install_from_anywhere_serves_each_directory_with_its_own_version() {
    for cli in [TERRAFORM, TOFU] {
        let mut lab = lab_for(cli);
        for version in ["3.6.0", "3.9.0"] {
            lab.offer("hashicorp", &format!("random@{version}"));
            lab.write(format!("{version}/main.tf"), pet_of_version(version));
            lab.plain(&format!("-chdir={version} init")).ok();
        }
        let config = lab.tfshim("install --provider hashicorp/random").current_dir(lab.path("home")).ok().stdout;
        lab.set("TF_CLI_CONFIG_FILE", config.trim());
        for version in ["3.6.0", "3.9.0"] {
            lab.plain(&format!("-chdir={version} plan")).ok();
            lab.wait_for_every_process();
            assert_eq!(lab.report().healthy().launches()[0]["version"], version);
        }
        lab.tfshim("uninstall").ok().says("removed");
    }
}

/// Atlantis gives an `env` step's variable the whole output of its command, stderr included.
#[test]
fn the_command_of_the_atlantis_recipe_prints_only_a_usable_config() {
    let mut lab = pet();
    let page = lab.read(repository().join("docs/reference/setups.md"));
    let command = page.lines().find_map(|line| line.trim().strip_prefix("command: ")).unwrap();
    let ran = lab.command("sh").arg("-c").arg(command.replace("hashicorp/aws", "hashicorp/random")).ok();
    lab.set("TF_CLI_CONFIG_FILE", format!("{}{}", ran.stdout, ran.stderr).trim_end());
    lab.plain("workspace new staging").ok();
    lab.plain("plan -input=false -out saved").ok();
    lab.plain("apply -input=false saved").ok().says("1 added");
    lab.wait_for_every_process();
    assert_eq!(lab.report().healthy().calls("ApplyResourceChange").len(), 1);
    assert_eq!(list(&lab.tfshim("runs --format json").ok().json()).len(), 2);
}

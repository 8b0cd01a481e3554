//! Scripts and tools that start the CLI themselves.

use tfshim_tests::list;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TOFU};

use crate::export::{lineage, stored_spans};
use crate::{PET, lab, lab_for, pet, sleeper};

#[test]
fn a_script_that_makes_its_own_directories_is_one_trace() {
    let lab = lab();
    lab.offer("hashicorp", "random");
    std::os::unix::fs::symlink(TOFU.path(), lab.path("bin/tofu")).unwrap();
    let deploy = format!("mkdir $1 && cd $1 && echo '{PET}' > main.tf && $1 init && $1 apply -auto-approve");
    lab.script("deploy.sh", &format!("deploy() {{ {deploy}; }}\ndeploy terraform & deploy tofu & wait\nexit 7"));
    lab.tfshim("run -- ./deploy.sh CANARY").run().exits(7).says("tfshim: 8 launches");

    crate::assert_only(&lab, "command-failed", &["`deploy.sh` ended with exit code 7"]);
    assert_eq!(list(&lab.report()["commands"]).len(), 4);
    let spans = stored_spans(&lab);
    let applies = spans.iter().filter(|span| span.name == "ApplyResourceChange random_pet");
    let mut parents: Vec<_> = applies.map(|span| lineage(&spans, span)[3..].join(" < ")).collect();
    parents.sort();
    assert_eq!(parents, ["terraform apply < deploy.sh", "tofu apply < deploy.sh"]);
    assert!(lab.read("terraform/.terraform.lock.hcl").contains("hashicorp/random"));
    crate::privacy::assert_no_canary(&lab);
    lab.assert_nothing_is_left();
}

#[test]
fn init_behaves_as_without_us_even_under_an_install() {
    let mut lab = pet();
    let plain = lab.plain("init -upgrade").ok().stdout;
    crate::install::install(&mut lab);
    assert_eq!(lab.tfshim("terraform init -upgrade").ok().stdout, plain);
}

#[test]
fn a_version_managers_terraform_is_traced_once() {
    let mut lab = pet();
    lab.script(
        lab.path("manager/terraform"),
        "PATH=$(echo \"$PATH\" | sed 's|[^:]*/manager:||') exec terraform \"$@\"",
    );
    lab.set("PATH", format!("{}:{}:/usr/bin:/bin", lab.path("manager").display(), lab.path("bin").display()));
    lab.apply("").exits(0).says("tfshim: 4 launches");
    assert_eq!(list(&lab.report().healthy()["commands"]).len(), 1);
}

#[test]
#[ignore = "heavy"]
fn terragrunt_units_are_one_trace() {
    let mut lab = lab_for(TOFU);
    // OpenTofu can crash when two `init`s fill one cache from a mirror at once.
    lab.set("TG_NO_AUTO_PROVIDER_CACHE_DIR", "true");
    lab.offer("hashicorp", "random");
    lab.write(lab.path("module/main.tf"), PET);
    for unit in ["one", "two"] {
        lab.write(format!("{unit}/terragrunt.hcl"), format!("terraform {{\n source = {:?}\n}}", lab.path("module")));
    }
    lab.tfshim("run --").arg(programs::terragrunt()).args(["run", "--all", "--non-interactive", "apply"]).ok();
    let report = lab.report().healthy();
    let is_in = |directory: &serde_json::Value, unit| {
        directory.as_str().unwrap().starts_with(lab.work.join(unit).to_str().unwrap())
    };
    let applies = report.calls("ApplyResourceChange");
    assert_eq!(
        ["one", "two"].map(|unit| applies.iter().filter(|call| is_in(&call["directory"], unit)).count()),
        [1, 1]
    );
    assert_eq!(crate::time::applied_on_path(&report).len(), 1);
    let spans = stored_spans(&lab);
    for span in spans.iter().filter(|span| lineage(&spans, span).contains(&"tofu apply")) {
        assert!(
            is_in(&span.tags["tfshim.directory"], "one") || is_in(&span.tags["tfshim.directory"], "two"),
            "{span:?}"
        );
    }
    assert_eq!(spans.iter().filter(|span| lineage(&spans, span) == ["tofu apply", "terragrunt"]).count(), 2);
}

#[test]
#[ignore = "heavy"]
fn a_finding_says_its_directory_in_every_format() {
    let lab = lab();
    lab.offer("hashicorp", "local");
    lab.write("network/main.tf", "resource \"local_file\" \"a\" {\n filename = \"/dev/null/a\"\n content = 1\n}");
    lab.script("go.sh", "cd network && terraform init && terraform apply -auto-approve");
    lab.tfshim("run -- ./go.sh").run().exits(1).says("Directory: network");
    for format in ["text", "markdown", "html"] {
        lab.tfshim(&format!("report --format {format}")).ok().says("Directory: network");
    }
    assert_eq!(lab.report()["findings"][0]["directories"][0], lab.work.join("network").to_str().unwrap());
    lab.tfshim("runs").ok().says("/work");
}

#[test]
#[ignore = "heavy"]
fn a_command_that_outlives_its_script_is_named_and_goes_on() {
    let lab = sleeper("3s");
    lab.script("go.sh", "terraform apply -auto-approve > log 2>&1 &\nuntil grep -q Creating log; do sleep 0.1; done");
    lab.tfshim("run -- ./go.sh").ok().says("`terraform apply` is still running");
    lab.report_when(|report| report["commands"][0]["exit_code"] == 0);
    assert!(lab.read("log").contains("1 added"));
}

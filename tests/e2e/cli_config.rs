//! The user's CLI configuration gets the same complaints, stays usable, and leaves no token behind.

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};
use tfshim_tests::{eventually, files_under};

use crate::install::install;
use crate::{PET, lab_for, pet};

#[track_caller]
fn assert_same_complaint(lab: &Lab, case: &str) {
    let [plain, traced] = [lab.plain("plan -no-color"), lab.traced("--quiet", "plan -no-color")].map(|mut it| {
        let ran = it.run();
        let is_the_clis = |line: &&str| !line.starts_with("tfshim: ");
        (ran.status, ran.stdout, ran.stderr.lines().filter(is_the_clis).map(String::from).collect::<Vec<_>>())
    });
    assert_eq!(traced, plain, "{case}");
}

fn assert_each_complaint_is_kept(cli: Cli) {
    let mut lab = lab_for(cli).with(&["random"], PET);
    let installation = |body: &str| format!("\n\nprovider_installation {{\n {body}\n}}\n");
    for config in [
        format!("\u{feff}{}", installation("direct {}")),
        "provider_installation = {\n direct {}\n}".into(),
        "provider_installation \"label\" {}".into(),
        installation("direct = {}"),
        installation("carrier_pigeon {}"),
        installation("filesystem_mirror {}"),
        installation("dev_overrides { \"a b\" = \"/\" }"),
        installation("dev_overrides { \"hashicorp/random\" = \"$UNSET/a\" }"),
        installation("direct {}").repeat(2),
        "credentials = \"a\"".into(),
        "host \"a.test\" { services = \"a\" }".into(),
        "credentials \"not a host\" { token = \"a\" }".into(),
        "plugin_cache_dir = \"/no/such/folder\"".into(),
    ] {
        lab.write(lab.path("home/.terraformrc"), &config);
        assert_same_complaint(&lab, &config);
    }
    lab.write(lab.path("home/.terraformrc"), "/*\nprovider_installation = {\n*/\n");
    lab.traced("", "plan").ok().says("tfshim: 3 launches");
    for variable in ["TERRAFORM_CONFIG", "TF_CLI_CONFIG_FILE"] {
        lab.set(variable, lab.path("missing.tfrc"));
        assert_same_complaint(&lab, variable);
    }
    lab.traced("", "plan").ok().says("tfshim: 3 launches").says("missing.tfrc");
}

#[test]
fn terraforms_complaints_are_kept() {
    assert_each_complaint_is_kept(TERRAFORM);
}

#[test]
#[ignore = "heavy"]
fn opentofus_complaints_are_kept() {
    assert_each_complaint_is_kept(TOFU);
}

#[test]
fn a_byte_order_mark_is_named() {
    let lab = pet();
    lab.write(lab.path("home/.terraformrc"), "\u{feff}disable_checkpoint = true");
    lab.traced("", "plan").ok().says("UTF-8 with no byte-order mark");
}

#[test]
fn a_job_that_a_provisioner_leaves_running_keeps_the_users_configuration() {
    let lab = pet();
    lab.command("mkfifo").arg("gate").ok();
    lab.write("later/main.tf", PET);
    lab.script("job.sh", "cat gate\ncd later\nterraform init > ../log 2>&1\necho $? > ../status");
    let job = r#"resource "terraform_data" "a" {
        provisioner "local-exec" { command = "./job.sh > /dev/null 2>&1 &" }
    }"#;
    lab.write("job.tf", job);
    lab.apply("").exits(0);
    lab.traced("", "plan").ok();
    lab.write("gate", "");
    eventually("the job", || lab.work.join("status").exists().then_some(()));
    lab.wait_for_every_process();
    assert_eq!(lab.read("status"), "0\n", "{}", lab.read("log"));
    assert!(!lab.read("log").contains("CLI configuration") && lab.read("later/.terraform.lock.hcl").contains("random"));
    lab.traced("", "plan").ok();
    lab.assert_nothing_is_left();
}

#[test]
fn an_install_follows_a_logout_and_a_login() {
    let mut lab = pet();
    let log_in = |lab: &Lab, token: &str| {
        let credentials = format!(r#"{{"credentials": {{"a.example.test": {{"token": "{token}"}}}}}}"#);
        lab.write(lab.path("home/.terraform.d/credentials.tfrc.json"), credentials);
    };
    let is_copied = |lab: &Lab, token: &str| {
        files_under(&lab.path("store/installs"))
            .iter()
            .any(|(path, content)| !path.is_symlink() && String::from_utf8_lossy(content).contains(token))
    };
    log_in(&lab, "FIRST");
    install(&mut lab);
    assert!(is_copied(&lab, "FIRST"));
    lab.tfshim("terraform logout a.example.test").ok();
    assert!(!is_copied(&lab, "FIRST"));

    log_in(&lab, "SECOND");
    lab.tfshim("runs").ok();
    assert!(is_copied(&lab, "SECOND"));
    lab.plain("logout a.example.test").ok();
    lab.plain("plan").ok();
    lab.wait_for_every_process();
    assert!(!is_copied(&lab, "SECOND"));
    assert_eq!(lab.report().healthy().launches().len(), 3);
}

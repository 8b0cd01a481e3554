//! Lasting overrides, and the checks of `doctor`.

use tfshim_tests::jaeger::Jaeger;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{TERRAFORM, TOFU};
use tfshim_tests::{files_under, free_addresses, list};

use crate::export::{lineage, whole_trace};
use crate::{PET, lab, lab_for, pet};

pub fn install(lab: &mut Lab) {
    let config = lab.tfshim("install").ok().stdout;
    lab.set("TF_CLI_CONFIG_FILE", config.strip_suffix('\n').unwrap());
}

#[test]
#[ignore = "heavy"]
fn plain_commands_are_one_run_and_one_trace_each() {
    let (jaeger, zipkin) = Jaeger::with_ui();
    for cli in [TERRAFORM, TOFU] {
        let mut lab = lab_for(cli).with(&["random"], PET);
        let before = files_under(&lab.path("home"));
        install(&mut lab);
        lab.set("OTEL_EXPORTER_ZIPKIN_ENDPOINT", &zipkin);
        lab.plain("plan").ok();
        lab.plain("apply -auto-approve").ok().says("1 added");
        lab.assert_nothing_is_left();
        assert_eq!(lab.report().healthy().launches().len(), 4);
        assert_eq!(list(&lab.tfshim("runs --format json").ok().json()).len(), 2);
        let spans = whole_trace(&jaeger, &lab);
        assert!(spans.iter().all(|span| *lineage(&spans, span).last().unwrap() == format!("{} apply", cli.program)));

        lab.traced("", "plan").ok();
        assert_eq!(lab.report().healthy().launches().len(), 3, "a run under an install is traced once");
        lab.tfshim("uninstall").ok().says("removed");
        assert!(files_under(&lab.path("store/installs")).is_empty());
        assert_eq!(files_under(&lab.path("home")), before);
    }
}

#[test]
fn doctor_checks_each_part_and_names_what_is_wrong() {
    let lab = pet();
    lab.tfshim("doctor").ok().says("Terraform v1.15.5").says(".terraformrc").says("hashicorp/random 3.9.0 starts in");
    let [closed] = free_addresses();
    lab.tfshim("doctor")
        .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{closed}"))
        .run()
        .exits(1)
        .says("FAIL collector");
    let noisy = lab.script("noisy", "echo hello");
    lab.tfshim(&format!("doctor --provider random={}", noisy.display())).run().exits(1).says("printed \"hello\"");
    std::fs::remove_dir_all(lab.work.join(".terraform")).unwrap();
    lab.tfshim("doctor").run().exits(1).says("run `terraform init`");
    lab.tfshim("runs").ok().says("there are no runs");
    lab.assert_nothing_is_left();
}

#[test]
fn a_typing_mistake_stops_the_run_before_it_starts() {
    let lab = pet();
    lab.apply("--quite").exits(2).says("--quiet");
    lab.traced("", "apply -auto-approve").env("TFSHIM_QUITE", "1").run().exits(2).says("did you mean TFSHIM_QUIET?");
    lab.traced("", "apply -auto-approve").env("TFSHIM_QUIET", "maybe").run().exits(2).says("use 1 or 0");
    for (words, remedy) in [
        ("terraform apply -auto-approve --record", "tfshim run --record … -- terraform"),
        ("--api terraform apply -auto-approve", "tfshim run --api … -- terraform"),
        ("apply -auto-approve", "tfshim terraform apply"),
        ("sh deploy.sh", "tfshim run -- sh"),
    ] {
        lab.tfshim(words).run().exits(2).says(remedy);
    }
    assert!(!lab.work.join("terraform.tfstate").exists());
    lab.tfshim("run -- no-such-program").run().exits(127).says("must be installed and on PATH");
}

#[test]
fn help_opens_with_examples_and_completions_load() {
    let lab = lab();
    assert!(["--help", "run --help"].iter().all(|words| lab.tfshim(words).ok().stdout.starts_with("Examples:")));
    lab.command("bash").args(["-c", "source <(tfshim completions bash) && complete -p tfshim"]).ok();
    lab.tfshim("completions zsh").ok().says("#compdef tfshim");
}

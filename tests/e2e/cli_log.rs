//! The CLI's own log is read in memory, and a run is the same with it, without it, and with other words in it.

use std::os::unix::fs::MetadataExt as _;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM};
use tfshim_tests::{eventually, list};

use crate::{lab, pet};

#[test]
fn the_users_own_logs_are_written_as_before() {
    let lab = pet();
    lab.traced("", "plan").env("TF_LOG", "info").env("TF_LOG_PATH", "log").ok();
    let log = lab.read("log");
    assert!(log.contains("[INFO]  Terraform version") && !log.contains("[TRACE]"), "{log}");
    assert_eq!(lab.report().call("PlanResourceChange")["phase"], "plan");

    lab.traced("", "apply -auto-approve").env("TF_TEMP_LOG_PATH", lab.write("own", "")).ok();
    assert!(lab.read("own").contains("random_pet.a: applying the planned"));
    let report = lab.report().healthy();
    let apply = report.call("ApplyResourceChange");
    assert_eq!((apply["address"].as_str(), apply["phase"].as_str()), (Some("random_pet.a"), None));
    assert_eq!(list(&report["critical_path"]).len(), 0);
}

#[test]
fn a_provider_writes_its_whole_log_only_if_someone_reads_it() {
    let lab = pet();
    let script = format!("env | grep ^TF_LOG_SDK | sort > levels\nexec {}", programs::provider("random").display());
    let provider = lab.script(lab.path("wrapper"), &script);
    let option = format!("--provider random={}", provider.display());
    lab.traced(&option, "plan").ok();
    assert_eq!(lab.read("levels"), "TF_LOG_SDK=off\nTF_LOG_SDK_PROTO=trace\n");
    for (name, value) in [("TF_LOG_PROVIDER", "error".into()), ("TF_TEMP_LOG_PATH", lab.write("own", ""))] {
        lab.traced(&option, "plan").env(name, value).ok();
        assert_eq!(lab.read("levels"), "");
    }
}

#[test]
#[ignore = "heavy"]
fn with_other_words_in_the_log_the_output_still_names_applies() {
    let lab = lab().with(&["random"], "resource \"random_pet\" \"a\" { count = 20 }");
    let link = lab.path("bin/terraform");
    for (words, others) in [("applying the planned", "applying the plotted"), ("starting visit", "starting visor")] {
        let mut program = std::fs::read(TERRAFORM.path()).unwrap();
        let at = memchr::memmem::find(&program, words.as_bytes()).unwrap();
        program[at..][..others.len()].copy_from_slice(others.as_bytes());
        std::fs::remove_file(&link).unwrap();
        lab.program(&link, program);
        for option in ["", "--exact-addresses"] {
            let _ = std::fs::remove_file(lab.work.join("terraform.tfstate"));
            lab.apply(option).exits(0).says("20 added");
            let report = lab.report().healthy();
            let named = report.calls("ApplyResourceChange").into_iter().filter(|call| call["address"].is_string());
            assert_eq!(named.count(), 20);
        }
    }
}

/// The CLI's own descriptor for its log.
fn log_of_cli(lab: &Lab) -> PathBuf {
    let processes = lab.processes();
    let (pid, _) = processes.iter().find(|(_, line)| line.contains("bin/terraform apply")).unwrap();
    let mut descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().map(|entry| entry.unwrap().path());
    descriptors.find(|path| path.read_link().is_ok_and(|file| file.starts_with("/memfd:tfshim (deleted)"))).unwrap()
}

#[test]
fn the_log_is_freed_as_it_is_read_and_ends_if_tfshim_is_killed() {
    let configuration = r#"
        resource "local_file" "a" {
          filename = "a"
          content  = "a"
          provisioner "local-exec" { command = "test ! -e $TF_TEMP_LOG_PATH && touch hidden; exec cat gate" }
        }"#;
    let lab = lab().with(&["local"], configuration);
    lab.command("mkfifo").arg("gate").ok();
    let run = lab.traced("", "apply -auto-approve").start();
    eventually("the provisioner", || lab.work.join("hidden").exists().then_some(()));
    let log = std::fs::File::open(log_of_cli(&lab)).unwrap();
    assert!(log.metadata().unwrap().len() > 40_000);
    eventually("all but a page to be freed", || (log.metadata().unwrap().blocks() <= 8).then_some(()));

    run.signal(Signal::SIGKILL);
    lab.wait_for_every_process();
    assert_eq!((log.metadata().unwrap().len(), lab.instances_in_state()), (0, 1));
}

//! What is on the screen when a run ends.

use tfshim_tests::process::{Ran, Run as _};
use tfshim_tests::programs::{self, TERRAFORM, TOFU};

use crate::{PET, lab, lab_for, pet, sleeper};

const WARNING: &str = "development overrides";

fn summary(ran: &Ran) -> Vec<&str> {
    ran.stderr.lines().skip_while(|line| !line.starts_with("tfshim: ")).collect()
}

#[test]
fn a_healthy_run_ends_in_three_lines() {
    let ran = pet().apply("").exits(0);
    let labels: Vec<_> = summary(&ran).iter().map(|line| line.split_whitespace().next().unwrap()).collect();
    assert_eq!(labels, ["tfshim:", "Slowest", "Timeline"]);
}

#[test]
fn the_answer_comes_last_with_its_address_whole_and_counts_that_agree() {
    let key = "a key with spaces that is so long that no line of eighty columns has room for it";
    let configuration = format!(
        "resource \"local_file\" \"a\" {{\n for_each = toset([{key:?}])\n filename = \"/dev/null/a\"\n content = 1\n}}"
    );
    let lab = lab().with(&["local"], &configuration);
    let ran = lab.apply("--fault status=INTERNAL,rpc=ApplyResourceChange").exits(1);
    let address = format!("local_file.a[{key:?}]");
    assert!(summary(&ran).last().unwrap().ends_with("[rpc-error]"), "{}", ran.stderr);
    for text in [summary(&ran).join("\n"), lab.tfshim("report").ok().stdout] {
        assert!(text.contains(&address) && text.matches("local_file.a[").count() == text.matches(&address).count());
    }

    lab.traced("--fault kill=KILL,rpc=PlanResourceChange", "plan").run().exits(1);
    let report = lab.tfshim("report").ok().stdout;
    let provider_row = report.lines().find(|line| line.starts_with("  hashicorp/local 2")).unwrap();
    assert!(
        report.contains(&format!("launches, {} calls", provider_row.split_whitespace().nth(3).unwrap())),
        "{report}"
    );
}

#[test]
fn an_interrupted_call_does_not_read_as_finished() {
    let lab = sleeper("10m");
    let run = lab.traced("--long-call 1ms", "apply -auto-approve").start();
    lab.report_when(|report| report.open("ApplyResourceChange") == 1);
    run.signal(nix::sys::signal::Signal::SIGINT);
    run.wait();
    assert_eq!(lab.report().call("ApplyResourceChange")["interrupted"], true);
    lab.tfshim("report")
        .ok()
        .says("ApplyResourceChange (interrupted)")
        .never_says("ApplyResourceChange of time_sleep.slow took");
}

#[test]
fn our_overrides_put_no_warning_on_a_plan() {
    for (cli, formats) in [(TERRAFORM, ["", "-no-color"]), (TOFU, ["-compact-warnings", "-json"])] {
        let lab = lab_for(cli).with(&["random"], PET);
        for format in formats {
            let words = format!("plan {format}");
            let [plain, traced] = [lab.plain(&words), lab.traced("", &words)].map(|mut command| command.ok().stdout);
            if format == "-json" {
                let kinds = |output: &str| -> Vec<_> {
                    output.lines().map(|line| line.parse::<serde_json::Value>().unwrap()["type"].take()).collect()
                };
                assert_eq!(kinds(&traced), kinds(&plain));
            } else {
                assert_eq!(traced, plain);
            }
        }
    }
}

#[test]
fn the_users_own_override_stays_announced_with_its_own_folder() {
    let lab = lab().with(&["random", "local"], &format!("{PET}\nprovider \"local\" {{}}"));
    let link = lab.link_by_hand("random");
    std::fs::remove_file(&link).unwrap();
    std::os::unix::fs::symlink(programs::provider("random"), &link).unwrap();
    let entry = format!("hashicorp/random in {}", lab.path("overrides").display());
    assert_eq!(lab.traced("", "plan").ok().says(WARNING).stdout, lab.plain("plan").ok().stdout);
    let json = lab.traced("", "plan -json").ok().says(&entry).stdout;
    assert!(!json.contains("hashicorp/local in") && json.lines().all(|line| line.parse::<serde_json::Value>().is_ok()));
    lab.traced("", "plan -compact-warnings").ok().says(WARNING);
}

//! Terraform's plain `init` drops overridden providers from the lock file, and tfshim puts them back.

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;

use crate::install::install;
use crate::{PET, lab, pet};

const LOCKS: &str = ".terraform.lock.hcl";
const PUT_BACK: &str = "has put back the version and the checksums";

#[track_caller]
fn drop_by_init(lab: &Lab) {
    lab.plain("init").ok();
    assert!(!lab.read(LOCKS).contains("random"), "Terraform keeps the entry now; update docs/reference/setups.md");
}

#[test]
fn the_next_launch_puts_back_each_byte_and_says_so() {
    let mut lab = lab().with(&["random", "time"], &format!("{PET}\nresource \"time_static\" \"a\" {{}}"));
    let saved = format!("# Ours.\n{}", lab.read(LOCKS)).replace('\n', "\r\n");
    lab.write(LOCKS, &saved);
    install(&mut lab);
    drop_by_init(&lab);
    lab.plain("plan").ok().says(PUT_BACK);
    assert_eq!(lab.read(LOCKS), saved);
    lab.wait_for_every_process();
    lab.tfshim("report").ok().says("Lock file: .terraform.lock.hcl had lost");
    lab.plain("plan").ok().never_says(PUT_BACK);
}

#[test]
fn a_link_knows_the_file_from_its_last_launch_and_a_saved_plan_still_applies() {
    let lab = pet();
    let saved = lab.read(LOCKS);
    lab.link_by_hand("random");
    lab.plain("validate").ok();
    drop_by_init(&lab);
    let planned = lab.plain("plan -out=saved").ok();
    assert_eq!(planned.stderr.matches("it is put back when the saved plan is applied").count(), 1, "{planned:?}");
    lab.plain("show saved").ok();
    lab.plain("validate").ok();
    lab.traced("", "show saved").ok();
    lab.plain("apply saved").ok().says("1 added").says(PUT_BACK);
    assert_eq!(lab.read(LOCKS), saved);
}

#[test]
fn a_command_with_tfshim_in_front_keeps_the_version_that_was_dropped() {
    let mut lab = lab().with(&["random@3.6.0"], PET);
    let saved = lab.read(LOCKS);
    lab.offer("hashicorp", "random");
    install(&mut lab);
    for words in ["init", "plan"] {
        drop_by_init(&lab);
        lab.traced("", words).ok().says(PUT_BACK);
        assert_eq!(lab.read(LOCKS), saved);
    }
}

#[test]
fn an_entry_that_was_deleted_for_another_version_stays_away() {
    let mut lab = lab().with(&["random@3.6.0"], PET);
    lab.offer("hashicorp", "random");
    install(&mut lab);
    lab.write(LOCKS, "");
    lab.traced("", "init -lockfile=readonly").run().never_says(PUT_BACK);
    assert_eq!(lab.read(LOCKS), "");
    lab.write("versions.tf", "terraform {\n required_providers { random = \"3.9.0\" }\n}");
    lab.traced("", "init").ok().never_says(PUT_BACK);
    assert!(lab.read(LOCKS).contains("3.9.0"));
}

#[test]
fn a_provider_that_is_no_longer_used_is_not_put_back() {
    let mut lab = lab().with(&["random", "time"], &format!("{PET}\nresource \"time_static\" \"a\" {{}}"));
    install(&mut lab);
    lab.write("main.tf", PET);
    drop_by_init(&lab);
    lab.plain("plan").ok();
    lab.traced("", "plan").ok();
    assert!(lab.read(LOCKS).contains("random") && !lab.read(LOCKS).contains("time"));
}

#[test]
fn in_a_fresh_clone_the_error_gives_the_commands_that_mend_it() {
    let lab = pet();
    let saved = lab.read(LOCKS);
    lab.command("sh").args(["-c", "git init -q && git add .terraform.lock.hcl && rm -r .terraform"]).ok();
    lab.link_by_hand("random");
    drop_by_init(&lab);
    let error = lab.plain("plan -no-color").run().exits(1).flowing();
    for command in ["git checkout -- .terraform.lock.hcl", "tfshim terraform init"] {
        assert!(error.contains(&format!("`{command}`")), "{error}");
        lab.command("sh").args(["-c", command]).ok();
    }
    lab.plain("plan").ok();
    assert_eq!(lab.read(LOCKS), saved);
}

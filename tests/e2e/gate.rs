//! Which run `--fail-on` judges.

use tfshim_tests::process::Run as _;

use crate::findings::BAD_KEY;
use crate::{PET, lab, pet};

const GATE: &str = "report --fail-on error";

#[test]
fn a_failed_apply_is_not_hidden_by_a_later_output_or_a_run_elsewhere() {
    let lab = lab().with(&["tls", "random"], &format!("{PET}\n{BAD_KEY}"));
    let elsewhere = lab.write(lab.path("elsewhere/main.tf"), "").parent().unwrap().to_owned();
    lab.apply("").exits(1);
    let failed = lab.report()["run"]["id"].as_str().unwrap().to_owned();
    lab.tfshim(GATE).current_dir(&elsewhere).run().exits(2).says("no run was started in");
    lab.traced("", "output").ok();
    lab.traced("", "validate").ok();
    lab.traced("", "plan").current_dir(&elsewhere).ok();

    lab.tfshim(GATE).run().exits(1).says(&format!("judging run {failed}, `terraform apply")).says("2 newer runs");
    lab.tfshim(GATE).current_dir(&elsewhere).ok().says("`terraform plan`");
    lab.tfshim("report").ok().never_says(&failed).never_says("judging");

    lab.write("main.tf", PET);
    lab.apply("").exits(0);
    lab.tfshim(GATE).ok().never_says(&failed);
    lab.write("main.tf", "{");
    lab.traced("", "validate").run().exits(1);
    lab.tfshim(GATE).run().exits(1).says("`terraform validate`");
}

#[test]
#[ignore = "heavy"]
fn a_run_that_planned_nothing_is_judged_if_there_is_no_other() {
    let lab = pet();
    lab.traced("", "validate").ok();
    lab.tfshim(GATE).ok().says("`terraform validate`");
}

#[test]
#[ignore = "heavy"]
fn a_run_under_a_link_counts_where_it_was_started() {
    let lab = lab().with(&["tls"], BAD_KEY);
    lab.link_by_hand("tls");
    let above = lab.work.parent().unwrap();
    lab.command("sh")
        .args(["-c", "terraform -chdir=work plan; terraform -chdir=work validate"])
        .current_dir(above)
        .ok();
    lab.wait_for_every_process();
    lab.tfshim(GATE).current_dir(above).run().exits(1).says("-chdir=work plan`");
}

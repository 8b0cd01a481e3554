//! A recording in place of the providers, and as the client of one.

use serde_json::Value;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, Cli, TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{files_under, list, scenarios};

use crate::findings::BAD_KEY;
use crate::{PET, lab, lab_for, pet, sleeper};

const APPLY: &str = "replay -- terraform apply -auto-approve";

fn remove_providers(lab: &Lab) {
    std::fs::remove_dir_all(lab.path("mirror")).unwrap();
    std::fs::remove_dir_all(lab.work.join(".terraform/providers")).unwrap();
}

#[test]
fn a_replay_gives_the_same_results_with_no_provider_and_touches_nothing() {
    record_and_replay(TERRAFORM);
}

fn record_and_replay(cli: Cli) {
    let mut lab = lab_for(cli);
    lab.write("../shared/main.tf", "variable \"text\" {}\nresource \"local_file\" \"a\" {\n filename = \"${path.module}/out\"\n content = \"${var.text}${file(\"${path.module}/tail\")}\"\n}");
    lab.write("../shared/tail", "!");
    lab.set("TF_VAR_prefix", "env");
    let configuration = r#"
            variable "prefix" {}
            variable "number" {}
            resource "random_pet" "same" { count = var.number }
            module "shared" {
              source = "../shared"
              text   = "${var.prefix} ${join(",", random_pet.same[*].id)}"
            }
            output "pets" { value = join(",", random_pet.same[*].id) }"#;
    let lab = lab.with(&["random", "local"], configuration);
    lab.traced("", "apply -auto-approve -var number=2").ok();
    lab.traced("--record", "apply -auto-approve -var number=12").ok();
    let pets = lab.state()["outputs"]["pets"]["value"].as_str().unwrap().to_owned();
    remove_providers(&lab);
    std::fs::remove_file(lab.path("shared/out")).unwrap();
    let before = files_under(&lab.work);

    for _ in 0..2 {
        let replayed =
            lab.tfshim(&format!("replay -- {} apply -auto-approve", cli.program)).env_remove("TF_VAR_prefix").ok();
        replayed.says("11 added, 0 changed, 1 destroyed").says(&pets).says("This is a replay of run");
    }
    assert!(files_under(&lab.work) == before && !lab.path("shared/out").exists());
    assert!(lab.report().healthy().launches().iter().all(|launch| launch["pid"].is_null()));
    lab.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn a_workspace_with_state_a_file_outside_and_variables_from_a_pipe_are_replayed() {
    for cli in [TERRAFORM, TOFU] {
        let lab = lab_for(cli);
        lab.write("../beside.txt", "beside");
        let configuration = r#"
            variable "a" {}
            variable "b" {}
            resource "random_pet" "a" { prefix = "${terraform.workspace}-${file("../beside.txt")}-${var.a}-${var.b}" }"#;
        let lab = lab.with(&["random"], configuration);
        lab.plain("workspace new dev").ok();
        lab.plain("apply -auto-approve -var a=1 -var b=2").ok();
        let piped = format!("tfshim run --record -- {} plan -var-file=<(echo a=1) -var b=2", cli.program);
        lab.command("bash").args(["-c", &piped]).ok();
        lab.write("new.tfvars", "a = 1");
        let replayed = lab.tfshim(&format!("replay -- {} plan -input=false -var-file new.tfvars", cli.program)).ok();
        replayed.says("id=dev-beside-1-2-").says("No changes").says("work as they were recorded");

        lab.traced("--record", "plan -var a=1 -var b=2").ok();
        let repeated = lab.tfshim(&format!("replay -- {} plan -input=false -var a=1", cli.program)).ok();
        repeated.says("id=dev-beside-1-2-").says("No changes").says("work as they were recorded");
    }
}

#[test]
fn a_replay_never_reaches_the_real_backend_or_api() {
    let stored = std::sync::Mutex::new(String::new());
    let server = Server::start(Speaks::Plain, move |seen| match (&*seen.method, &*seen.target) {
        (_, "/data") => Reply::With(200, "from the API".into()),
        ("GET", _) => {
            Reply::With(if stored.lock().unwrap().is_empty() { 404 } else { 200 }, stored.lock().unwrap().clone())
        }
        _ => {
            Reply::With(200, std::mem::replace(&mut stored.lock().unwrap(), String::from_utf8_lossy(&seen.body).into()))
        }
    });
    let backend = format!("terraform {{\n backend \"http\" {{ address = \"http://{}/state\" }}\n}}", server.address);
    let lab = lab();
    lab.write("zzz_override.tf", &backend);
    let data = format!(
        "data \"http\" \"a\" {{ url = \"http://{}/data\" }}\noutput \"body\" {{ value = data.http.a.response_body }}",
        server.address
    );
    let lab = lab.with(&["random", "http"], &format!("{backend}\n{PET}\n{data}"));
    lab.plain("apply -auto-approve").ok();
    lab.traced("--record", "apply -auto-approve -replace random_pet.a").ok();
    let requests = server.seen().len();
    lab.tfshim(&format!("{APPLY} -replace random_pet.a"))
        .ok()
        .says("1 added, 0 changed, 1 destroyed")
        .says("from the API");
    assert_eq!(server.seen().len(), requests);
}

#[test]
#[ignore = "heavy"]
fn crashes_resets_and_diagnostics_happen_again() {
    let broken = "resource \"local_file\" \"a\" {\n filename = \"/dev/null/a\"\n content = \"a\"\n}";
    for (provider, configuration, fault, words, kind) in [
        ("tls@2.0.1", BAD_KEY.to_owned(), "", "data_source_public_key.go", "panic"),
        (
            "local",
            scenarios::files(&[("a", 9)]),
            "--fault reset=INTERNAL_ERROR,rpc=Apply*",
            "RST_STREAM with error code: INTERNAL_ERROR",
            "rpc-stream-reset",
        ),
        ("local", broken.to_owned(), "", "open /dev/null/a: not a directory", "provider-error"),
    ] {
        let lab = lab().with(&[provider], &configuration);
        lab.apply(&format!("--record {fault}")).exits(1);
        remove_providers(&lab);
        lab.tfshim("replay --quiet -- terraform apply -auto-approve").run().exits(1).says(words);
        let report = lab.report();
        assert_eq!(report.problems(), [kind]);
        assert!(kind != "panic" || report.launches().last().unwrap()["exit"]["code"] == 2);
    }
}

#[test]
#[ignore = "heavy"]
fn a_plan_and_its_apply_replay_as_one_apply() {
    let lab = lab().with(&["random"], "variable \"words\" {}\nresource \"random_pet\" \"a\" { length = var.words }");
    lab.script("both.sh", "TF_CLI_ARGS_plan='-var words=4' terraform plan -out saved && terraform apply saved");
    lab.tfshim("run --record -- ./both.sh").ok();
    lab.tfshim(APPLY).ok().says(lab.state()["resources"][0]["instances"][0]["attributes"]["id"].as_str().unwrap());
}

#[test]
#[ignore = "heavy"]
fn a_provider_that_does_not_answer_is_given_up_on() {
    let lab = sleeper("3s");
    lab.apply("--record").exits(0);
    let apply =
        results(&lab, &format!("{} --allow-changes --timeout 1s", against("time")), 0, "ApplyResourceChange").remove(0);
    assert!(apply["result"] == "different" && apply["detail"] == "no answer within 1.0 s", "{apply}");
}

#[test]
#[ignore = "heavy"]
fn the_original_timing_comes_on_request() {
    let lab = sleeper("2s");
    lab.apply("--record").exits(0);
    lab.tfshim("replay --timing -- terraform apply -auto-approve").ok();
    assert!(lab.report().call("ApplyResourceChange")["duration_ms"].as_f64() >= Some(2000.0));
}

#[test]
#[ignore = "heavy"]
fn a_request_that_was_never_recorded_shows_the_nearest() {
    let configuration = "variable \"name\" { default = \"old\" }\nresource \"local_sensitive_file\" \"a\" {\n filename = var.name\n content = \"CANARY ${var.name}\"\n}";
    let lab = lab().with(&["local"], configuration);
    lab.apply("--record").exits(0);
    let ran = lab.tfshim(&format!("{APPLY} -var name=new")).run().exits(1).says("never recorded. The nearest is L3.");
    ran.says("config.filename: was \"old\", is now \"new\"")
        .says("config.content: was (sensitive)")
        .never_says("CANARY old");
}

#[test]
fn whatever_would_act_for_real_is_refused() {
    let provisioned = lab();
    provisioned
        .write("m/main.tf", "resource \"random_pet\" \"a\" {\n provisioner \"local-exec\" { command = \"true\" }\n}");
    let provisioned = provisioned.with(&["random"], "module \"m\" { source = \"./m\" }");
    provisioned.apply("--record").exits(0);
    provisioned.tfshim(APPLY).run().exits(2).says("work/m/main.tf has a provisioner");

    let lab = lab().with(&["random", "time"], &format!("{PET}\nresource \"time_static\" \"a\" {{}}"));
    lab.apply("").exits(0);
    lab.tfshim(APPLY).run().exits(2).says("has no recording");
    lab.apply("--record --provider random").exits(0);
    for (command, reason) in [
        ("terraform apply", "hashicorp/time was not recorded"),
        ("terraform apply saved.plan", "a saved plan carries its real backend"),
        ("terraform apply -state=/real", "-state names a real file"),
        ("terraform state rm a", "only plan, apply"),
        ("sh deploy.sh", "a script could do anything"),
    ] {
        lab.tfshim(&format!("replay -- {command}")).run().exits(2).says(reason);
    }
    lab.assert_nothing_is_left();
}

pub fn results(lab: &Lab, options: &str, code: i32, rpc: &str) -> Vec<Value> {
    let verdicts = lab.tfshim(&format!("replay {options} --format json")).run().exits(code).json();
    list(&verdicts["calls"]).iter().filter(|call| call["rpc"] == rpc).cloned().collect()
}

pub fn against(provider: &str) -> String {
    format!("--against {}", programs::provider(provider).display())
}

#[test]
#[ignore = "heavy"]
fn the_old_build_crashes_and_the_new_one_does_not() {
    let lab = lab().with(&["tls@2.0.1"], BAD_KEY);
    lab.apply("--record").exits(1);
    lab.tfshim(&format!("replay {}", against("tls@2.0.1")))
        .run()
        .exits(1)
        .says("1 crashed")
        .says("nil pointer dereference")
        .says("goroutine");
    let read = results(&lab, &against("tls"), 0, "ReadDataSource").remove(0);
    assert_eq!(read["result"], "different");
    assert!(read["detail"].as_str().unwrap().contains("Unable to parse private key"), "{read}");
    assert!(
        results(&lab, &against("tls"), 0, "ValidateDataResourceConfig").iter().all(|call| call["result"] == "same")
    );
    lab.assert_nothing_is_left();
}

#[test]
fn changes_are_sent_only_on_request_and_differences_are_named() {
    let lab = lab().with(&["local", "random"], &(scenarios::files(&[("a", 9)]) + PET));
    lab.apply("--record").exits(0);
    std::fs::remove_file(lab.work.join("a.txt")).unwrap();
    assert_eq!(results(&lab, &against("local"), 0, "ApplyResourceChange")[0]["result"], "skipped");
    assert!(!lab.work.join("a.txt").exists());
    assert_eq!(
        results(&lab, &format!("{} --allow-changes", against("local")), 0, "ApplyResourceChange")[0]["result"],
        "same"
    );
    assert!(lab.work.join("a.txt").exists());
    assert_eq!(
        list(
            &results(&lab, &format!("{} --allow-changes", against("random")), 0, "ApplyResourceChange")[0]["differences"]
        ),
        ["new_state.id"]
    );
}

#[test]
fn a_provider_that_waits_for_a_debugger_is_attached_to() {
    let mut lab = pet();
    lab.traced("--record", "plan").ok();
    let waiting = lab.command(programs::provider("random")).arg("-debug").start();
    waiting.wait_for("}}}'");
    let printed = waiting.stdout();
    lab.set("TF_REATTACH_PROVIDERS", printed.split('\'').nth(1).unwrap());
    assert_eq!(results(&lab, "--attach", 0, "PlanResourceChange")[0]["result"], "same");
    assert_eq!(results(&lab, "--attach", 0, "PlanResourceChange").len(), 1, "it must be left running");
}

#[test]
#[ignore = "heavy"]
fn the_same_holds_under_the_other_cli() {
    record_and_replay(TOFU);
}

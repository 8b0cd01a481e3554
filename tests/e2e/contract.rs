//! Providers that break their word. Every value, key and id here is a secret, and none may be kept.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{free_addresses, list};

use crate::privacy::assert_absent;
use crate::{lab, using_api};

pub type Objects = Arc<Mutex<HashMap<String, Value>>>;

/// An API that keeps objects, and passes each through `rewrite` as it is written.
pub fn storing(rewrite: fn(&mut Value)) -> (Server, Objects) {
    let objects = Objects::default();
    let kept = objects.clone();
    let server = Server::start(Speaks::Plain, move |seen| {
        let mut objects = kept.lock().unwrap();
        let mut id = seen.target.trim_start_matches("/objects/").to_owned();
        if id.is_empty() {
            id = format!("CANARY-{}", objects.len());
        }
        if seen.method == "POST" {
            let mut object: Value = serde_json::from_slice(&seen.body).unwrap();
            rewrite(&mut object);
            object["id"] = id.clone().into();
            objects.insert(id.clone(), object);
        }
        Reply::With(200, objects[&id].to_string())
    });
    (server, objects)
}

fn in_lower_case(object: &mut Value) {
    object["text"] = object["text"].as_str().map(str::to_lowercase).into();
}

#[track_caller]
fn assert_only(lab: &Lab, kind: &str, phrases: &[&str]) {
    crate::assert_only(lab, kind, phrases);
    assert_absent(lab, "CANARY");
    assert_absent(lab, "canary");
}

#[test]
#[ignore = "heavy"]
fn a_result_that_breaks_its_plan_names_the_attribute_and_no_key() {
    let (api, _) = storing(|object| object["labels"]["CANARY-key"] = "CANARY-value ".into());
    for cli in [TERRAFORM, TOFU] {
        let lab = using_api(cli, &api, r#"resource "modern_object" "a" { labels = { CANARY-key = "CANARY-value" } }"#);
        lab.apply("").exits(1).says("inconsistent values for sensitive attribute");
        assert_only(&lab, "inconsistent-result", &["modern_object.a", "labels differs only in white space"]);
    }
}

#[test]
#[ignore = "heavy"]
fn a_plan_that_breaks_its_configuration_or_an_earlier_plan_is_named() {
    let (api, _) = storing(|_| ());
    let flawed = |flaw| format!("resource \"modern_object\" \"a\" {{\n flaw = \"{flaw}\"\n text = \"CANARY \"\n}}");
    let lab = using_api(TERRAFORM, &api, &flawed("trims its plan"));
    lab.apply("").exits(1).says("Provider produced invalid plan");
    assert_only(&lab, "invalid-plan", &["in its plan, text differs only in white space"]);

    lab.write("main.tf", flawed("plans the time"));
    lab.apply("").exits(1).says("Provider produced inconsistent final plan");
    assert_only(&lab, "inconsistent-final-plan", &["planned one value for stamp of modern_object.a", "same arguments"]);
}

const USED_BY_ANOTHER: &str = r#"
    resource "legacy_object" "source" {
      text       = "CANARY"
      reads_back = true
    }
    resource "legacy_object" "bystander" {
      text       = "CANARY"
      reads_back = true
    }
    locals { between = "${legacy_object.source.text}-x" }
    resource "modern_object" "user" { text = local.between }"#;

#[test]
#[ignore = "heavy"]
fn a_final_plan_is_blamed_on_the_resource_that_broke_its_word() {
    let (api, _) = storing(in_lower_case);
    let blame = "legacy_object.source broke its plan, and not modern_object.user: in its result, text differs only in \
        letter case";
    for cli in [TERRAFORM, TOFU] {
        let lab = using_api(cli, &api, USED_BY_ANOTHER);
        lab.apply("").exits(1).says("Provider produced inconsistent final plan");
        assert_only(&lab, "inconsistent-final-plan", &[blame, "got another value in text"]);
        let note = lab.report().finding("tolerated-inconsistency", &["legacy_object.bystander"]).clone();
        assert_eq!(note["severity"], "note");
    }
}

#[test]
#[ignore = "heavy"]
fn a_saved_plan_has_the_same_culprit() {
    let (api, _) = storing(in_lower_case);
    let lab = using_api(TERRAFORM, &api, USED_BY_ANOTHER);
    lab.plain("plan -out=saved").ok();
    lab.traced("", "apply saved").run().exits(1);
    assert_only(
        &lab,
        "inconsistent-final-plan",
        &["legacy_object.source likely broke its plan, and not modern_object"],
    );
}

#[test]
fn a_file_that_the_apply_changes_is_not_blamed_on_a_provider() {
    let configuration = r#"
        resource "random_pet" "a" {
          provisioner "local-exec" { command = "echo new > file" }
        }
        resource "random_pet" "b" {
          prefix     = filemd5("file")
          depends_on = [random_pet.a]
        }"#;
    let lab = crate::lab_for(TOFU).with(&["random"], configuration);
    lab.write("file", "old");
    lab.apply("").exits(1).says("inconsistent final plan");
    assert_only(&lab, "inconsistent-final-plan", &["The configuration of random_pet.b gave prefix another value"]);
}

#[test]
#[ignore = "heavy"]
fn a_change_that_will_come_back_is_named_with_its_kind() {
    let (api, _) = storing(|object| {
        if let Some(items) = object["items"].as_array_mut() {
            items.reverse();
        }
        match object["text"].as_str() {
            Some(text) if text.starts_with('{') => object["text"] = r#"{ "a": 2, "CANARY": 1 }"#.into(),
            Some(text) => object["text"] = text.trim().into(),
            None => {}
        }
        if object["password"].is_string() {
            object["password"] = "********".into();
        }
        if object["rule"].is_array() {
            object["rule"] = json!([{ "protocol": "canary" }]);
        }
        object.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    });
    let configuration = r#"
        resource "legacy_object" "space" { text = "CANARY\n" }
        resource "legacy_object" "json" { text = jsonencode({ CANARY = 1, a = 2 }) }
        resource "legacy_object" "order" { items = ["CANARY-1", "CANARY-2"] }
        resource "legacy_object" "mask" { password = "CANARY" }
        resource "legacy_object" "case" {
          rule { protocol = "CANARY" }
        }
        resource "legacy_object" "fine" { text = "CANARY" }"#;
    let lab = using_api(TERRAFORM, &api, configuration);
    lab.plain("apply -auto-approve").ok();
    lab.traced("", "plan").ok().says("5 to change");
    let report = lab.report();
    assert_eq!(report.problems(), ["recurring-change"; 5]);
    let summaries: Vec<_> = list(&report["findings"]).iter().map(|finding| &finding["summary"]).collect();
    for (name, difference) in [
        ("space", "text differs only in white space"),
        ("json", "text is equal JSON that is formatted differently"),
        ("order", "items has the same elements in another order"),
        ("mask", "password has a mask or a blank in place of the secret"),
        ("case", "rule.protocol differs only in letter case"),
    ] {
        let wanted = format!(
            "The change to legacy_object.{name} will come back in every plan: as the provider reads it back, \
             {difference}."
        );
        assert!(summaries.contains(&&wanted.into()), "{summaries:#?}");
    }
    assert_absent(&lab, "CANARY");
    assert_absent(&lab, "canary");
}

#[test]
fn a_value_that_the_apply_itself_read_back_is_remembered_for_the_next_plan() {
    let (api, _) = storing(in_lower_case);
    let configuration = "resource \"legacy_object\" \"a\" {\n text = \"CANARY\"\n reads_back = true\n}";
    let lab = using_api(TOFU, &api, configuration);
    lab.apply("").exits(0);
    lab.report().healthy().finding("tolerated-inconsistency", &["text differs only in letter case"]);
    lab.traced("", "plan").ok();
    assert_only(&lab, "recurring-change", &["will come back in every plan", "the read after the write changed it"]);
}

#[test]
fn an_edit_by_the_user_and_real_drift_are_no_findings() {
    let (api, objects) = storing(|_| ());
    let with_text =
        |text: &str| format!("resource \"legacy_object\" \"a\" {{\n text = {text:?}\n reads_back = true\n}}");
    let lab = using_api(TERRAFORM, &api, &with_text("one"));
    lab.apply("").exits(0);
    for edit in ["ONE", "one ", "two"] {
        lab.write("main.tf", with_text(edit));
        lab.traced("", "plan").ok().says("1 to change");
        assert_eq!(lab.report()["findings"], json!([]));
    }
    lab.write("main.tf", with_text("one"));
    objects.lock().unwrap().get_mut("CANARY-0").unwrap()["text"] = "changed by hand".into();
    lab.traced("", "plan").ok().says("1 to change");
    assert_eq!(lab.report()["findings"], json!([]));
}

#[test]
fn an_object_that_is_absent_after_its_create_has_the_apis_answers() {
    let api = Server::start(Speaks::Plain, |seen| match seen.method.as_str() {
        "POST" => Reply::With(201, r#"{"id":"CANARY"}"#.into()),
        _ => Reply::With(404, r#"{"message":"there is no CANARY"}"#.into()),
    });
    let lab = using_api(TOFU, &api, r#"resource "legacy_object" "a" { reads_back = true }"#);
    lab.apply("").exits(1).says("Provider produced inconsistent result");
    let answers = "POST 127.0.0.1 (HTTP 201), then GET 127.0.0.1 (HTTP 404)";
    assert_only(&lab, "absent-after-create", &["legacy_object.a was absent just after its create", answers]);
}

#[test]
#[ignore = "heavy"]
fn a_state_that_cannot_be_read_has_its_two_versions_or_its_two_types() {
    for cli in [TERRAFORM, TOFU] {
        let configuration = "resource \"random_pet\" \"a\" { keepers = { CANARY = \"CANARY\" } }";
        let lab = crate::lab_for(cli).with(&["random"], configuration);
        lab.plain("apply -auto-approve").ok();
        let sound = lab.state();
        let plan_with = |pointer: &str, value: Value| {
            let mut state = sound.clone();
            *state.pointer_mut(&format!("/resources/0/instances/0/{pointer}")).unwrap() = value;
            lab.write("terraform.tfstate", state.to_string());
            lab.traced("", "plan").run().exits(1);
        };
        plan_with("schema_version", 7.into());
        assert_only(&lab, "unreadable-state", &["random_pet.a has schema version 7", "only up to version 0"]);
        plan_with("attributes/separator", json!(["CANARY"]));
        assert_only(&lab, "unreadable-state", &["holds separator as a list, where the schema has a string"]);
    }
}

#[test]
fn an_unknown_provider_argument_is_named_with_what_took_its_place() {
    let (api, _) = storing(|_| ());
    let configuration = format!(
        r#"variable "round" {{ default = 1 }}
           resource "terraform_data" "cluster" {{
             input            = "http://{}"
             triggers_replace = var.round
           }}
           provider "legacy" {{ endpoint = terraform_data.cluster.output }}
           resource "legacy_object" "a" {{ text = "a" }}"#,
        api.address
    );
    let mut lab = lab().with(&["legacy"], &configuration);
    let [closed] = free_addresses();
    lab.set("FALLBACK_ENDPOINT", format!("http://{closed}"));
    lab.apply("").exits(0);
    assert_eq!(lab.report()["findings"], json!([]));
    lab.traced("", "plan -var round=2").run().exits(1).says("connection refused");
    let cause = format!("configured with endpoint, which is unknown until the apply, so it fell back to {closed}");
    crate::assert_only(&lab, "unknown-provider-config", &[&cause, "the environment variable FALLBACK_ENDPOINT"]);
}

#[test]
fn a_value_past_the_bound_is_skipped_and_counted() {
    let lab = lab().with(&["local"], "resource \"local_file\" \"a\" {\n filename = \"a\"\n content = file(\"b\")\n}");
    lab.write("b", "x".repeat(600_000));
    lab.traced("", "plan").ok();
    assert_eq!(lab.report().healthy()["run"]["checks_skipped"], 3);
    lab.tfshim("report").ok().says("3 calls");
}

//! What a recording keeps, and what it adds to reports.

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{Server, Speaks};
use tfshim_tests::{files_under, list, scenarios};

use crate::lab;

pub fn id_of(lab: &Lab, rpc: &str, type_name: &str) -> String {
    let report = lab.report();
    report.calls(rpc).into_iter().rfind(|call| call["type"] == type_name).unwrap()["id"].as_str().unwrap().to_owned()
}

#[test]
fn show_gives_attributes_with_sizes_and_masks_secrets() {
    let configuration = scenarios::files(&[("large", 18_432)])
        + "resource \"random_password\" \"a\" {\n length = 30\n special = false\n}";
    let lab = lab().with(&["local", "random"], &configuration);
    assert_eq!(lab.apply("--record").exits(0).stderr.matches("holds secrets").count(), 1);
    let file = lab.tfshim(&format!("show --call {}", id_of(&lab, "ApplyResourceChange", "local_file"))).ok();
    let file = file
        .says("prior_state (request")
        .says("planned_state (request")
        .says("new_state (response")
        .says("id (unknown)")
        .says("filename \"large.txt\" 9 B");
    assert!(
        file.stdout.lines().any(|line| line.starts_with("  content ") && line.ends_with("18.0 KiB")),
        "{}",
        file.stdout
    );

    let state = lab.state();
    let password = state["resources"][1]["instances"][0]["attributes"]["result"].as_str().unwrap();
    let show = format!("show --call {}", id_of(&lab, "ApplyResourceChange", "random_password"));
    lab.tfshim(&show).ok().says("result (sensitive) 30 B").never_says(password);
    lab.tfshim(&format!("{show} --format json")).ok().says("\"masked\":true").never_says(password);
    lab.tfshim(&format!("{show} --reveal")).ok().says(password);
    lab.tfshim("show --call L9.9").run().exits(2).says("has no call L9.9");

    lab.traced("", "plan").ok();
    lab.tfshim(&format!("show --call {}", id_of(&lab, "ReadResource", "local_file"))).ok().says("were not recorded");
}

#[test]
fn ephemeral_and_nested_secrets_are_masked() {
    let configuration = r#"
        ephemeral "tls_private_key" "a" { algorithm = "ED25519" }
        provider "tls" {
          proxy {
            url      = "http://127.0.0.1:1"
            username = "me"
            password = "CANARY"
          }
        }"#;
    let lab = lab().with(&["tls"], configuration);
    lab.apply("--record").exits(0);
    let shown = lab.tfshim(&format!("show --call {}", id_of(&lab, "OpenEphemeralResource", "tls_private_key"))).ok();
    shown.says("private_key_pem (sensitive)").says("algorithm \"ED25519\"");
    let configure = lab.report().calls("ConfigureProvider")[0]["id"].as_str().unwrap().to_owned();
    lab.tfshim(&format!("show --call {configure}"))
        .ok()
        .says("proxy[0].password (sensitive)")
        .says("proxy[0].username \"me\"");
    for call in list(&lab.report()["calls"]) {
        lab.tfshim(&format!("show --call {}", call["id"].as_str().unwrap()))
            .ok()
            .never_says("CANARY")
            .never_says("PRIVATE KEY");
    }
}

#[test]
#[ignore = "heavy"]
fn the_schema_is_kept_once_and_a_cut_recording_is_usable() {
    let lab = lab().with(&["local@2.1.0"], &scenarios::files(&[("a", 10)]));
    lab.apply("--record").exits(0);
    assert_eq!(lab.report().calls("GetProviderSchema").len(), 4);
    let stored = files_under(&lab.path("store/runs"));
    let recordings: Vec<_> =
        stored.iter().filter(|(path, _)| path.extension().is_some_and(|ending| ending == "rec")).collect();
    let has_schema = |content: &[u8]| {
        String::from_utf8_lossy(&tfshim_tests::unpacked_recording(content)).contains("Permissions to set")
    };
    assert_eq!((recordings.len(), recordings.iter().filter(|(_, content)| has_schema(content)).count()), (4, 1));

    let (path, content) = recordings.iter().find(|(path, _)| path.ends_with("launch-4.rec")).unwrap();
    lab.write(path, &content[..content.len() - 3]);
    lab.tfshim(&format!("show --call {}", lab.report().calls("PlanResourceChange")[0]["id"].as_str().unwrap()))
        .ok()
        .says("config (request");
    lab.tfshim(&format!("show --call {}", id_of(&lab, "ApplyResourceChange", "local_file")))
        .ok()
        .never_says("new_state");
}

#[test]
#[ignore = "heavy"]
fn a_result_that_differs_from_its_plan_is_found() {
    let lab = lab().with(&["random@3.6.0"], "resource \"random_shuffle\" \"a\" {\n input = [\"a\"]\n result_count = 0\n}\nresource \"random_pet\" \"fine\" {}");
    lab.apply("--record")
        .exits(1)
        .says("Provider produced inconsistent result after apply")
        .says("[inconsistent-result]");
    let report = lab.report();
    assert_eq!(report.problems(), ["inconsistent-result"]);
    report.finding("inconsistent-result", &["random_shuffle.a", "in its result, result_count", "has both values"]);
}

#[test]
#[ignore = "heavy"]
fn size_findings_name_the_largest_attribute() {
    let api = Server::start(Speaks::Http2, crate::api::echo);
    let mut uploads = lab().with(&["http"], &scenarios::uploads(&crate::api::SIZES));
    let options = format!("--record {} {}", uploads.use_api(&api), crate::api::FAULT);
    uploads.apply(&options).exits(1);
    uploads.report().finding("size-threshold", &["The bytes are in request_body.", "has 18432 bytes (18.0 KiB)"]);

    let old = lab()
        .with(&["local@2.1.0"], "resource \"local_file\" \"a\" {\n filename = \"a\"\n content = file(\"content\")\n}");
    old.write("content", "x".repeat(3_000_000));
    old.apply("--record").exits(1);
    old.report().finding("message-too-large", &["The bytes are in content.", "3000000 bytes (2.9 MiB)"]);
    old.tfshim("replay --quiet -- terraform apply -auto-approve").run().exits(1).says("larger than max");
}

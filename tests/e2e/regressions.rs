//! `tfshim diff --fail-on`, and JSON reports as the sides of a comparison.

use serde_json::json;
use tfshim_tests::process::Run as _;
use tfshim_tests::{list, repository};

use crate::reports::newest;
use crate::{PET, lab};

#[test]
#[ignore = "heavy"]
fn a_slower_run_fails_and_its_resource_and_phase_are_named() {
    let sleeping = |time: &str| format!("{PET}\nresource \"time_sleep\" \"db\" {{ create_duration = \"{time}\" }}");
    let lab = lab().with(&["random", "time"], &sleeping("1ms"));
    lab.apply("").exits(0);
    lab.tfshim("report -o baseline.json").ok();
    let quick = newest(&lab);
    std::fs::remove_file(lab.work.join("terraform.tfstate")).unwrap();
    lab.write("main.tf", sleeping("6s"));
    lab.apply("").exits(0);
    lab.tfshim("report -o slow.json").ok();

    let failed = lab.tfshim("diff baseline.json --fail-on slower=20%").run().exits(1).says("and 20% is allowed");
    failed.says("The resource that slowed most is time_sleep.db").says("The phase that slowed most is apply");
    lab.tfshim("diff baseline.json --fail-on slower=100000%").ok().says("Passed");
    lab.tfshim("diff slow.json baseline.json --fail-on slower=0%").ok().says("B is not slower");
    lab.tfshim("diff baseline.json").ok().never_says("Passed");

    let [of_runs, of_reports] = [quick, "baseline.json slow.json".to_owned()]
        .map(|sides| lab.tfshim(&format!("diff {sides} --fail-on slower=20% --format json")).run().exits(1).json());
    for key in ["summary", "changes", "slower", "regression", "findings"] {
        assert_eq!(of_runs[key], of_reports[key], "{key}");
    }
    for limit in ["20%", "slower=20", "slower=-1%", "slower=NaN%"] {
        lab.tfshim(&format!("diff baseline.json --fail-on {limit}")).run().exits(2).says("such as slower=20%");
    }
}

#[test]
fn a_report_of_the_first_release_is_compared_however_it_was_saved() {
    let lab = lab();
    let fixture = repository().join("tests/fixtures/journal-1");
    let report = lab.read(fixture.join("report.json"));
    let utf16: Vec<_> =
        format!("\u{feff}{}", report.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    lab.command("cp").arg("-R").arg(&fixture).arg(lab.path("store")).ok();
    for saved in [report.as_bytes(), &utf16] {
        lab.write("baseline", saved);
        let diff = lab.tfshim("diff baseline a1c4 --fail-on slower=0% --format json").ok().json();
        assert_eq!(json!([diff["changes"], diff["slower"], diff["regression"]["percent"]]), json!([[], [], 0.0]));
    }

    let mut slower: serde_json::Value = serde_json::from_str(&report).unwrap();
    slower["run"]["duration_ms"] = 9000.into();
    let position = list(&slower["calls"]).iter().position(|call| call["address"].is_string()).unwrap();
    slower["calls"][position]["duration_ms"] = 8000.into();
    lab.write("slower.json", slower.to_string());
    let failed = lab.tfshim("diff baseline slower.json --fail-on slower=50%").run().exits(1);
    failed.says(&format!("slowed most is {},", slower["calls"][position]["address"].as_str().unwrap()));

    for (content, words) in [
        (&report[..report.len() / 2], "neither a bundle nor a whole report"),
        ("", "neither a bundle nor a whole report"),
        (r#"{"format": 1, "summary": "a diff"}"#, "missing field `run`"),
        (r#"{"format": 2}"#, "upgrade tfshim"),
    ] {
        lab.write("bad.json", content);
        lab.tfshim("diff bad.json baseline --fail-on slower=5%")
            .run()
            .exits(2)
            .says("cannot compare bad.json")
            .says(words);
    }
    lab.tfshim("diff absent.json baseline").run().exits(2).says("there is no bundle or JSON report at absent.json");
}

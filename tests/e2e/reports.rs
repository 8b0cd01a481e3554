//! The text and Markdown reports, and the comparison of two runs.

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::TOFU;
use tfshim_tests::scripted::{APPLY, ScriptedLaunch, field};
use tfshim_tests::{list, synthetic};

use crate::{PET, lab, lab_for, pet, sleeper};

/// Puts the text in a type's name, in a diagnostic and in a crash report.
pub async fn fail_with(lab: &Lab, text: &str) {
    let mut launch = ScriptedLaunch::new(lab, "").await;
    for answered in [true, false] {
        let response = launch.client.call(APPLY, &field(1, text));
        let mut call = launch.arrival().await;
        call.read().await;
        if !answered {
            let crash = lab.write("crash", format!("panic: {text}\n"));
            launch.end_with(&format!("cat {} >&2; exit 2", crash.display())).await;
            break;
        }
        call.answer(&field(3, [vec![8, 1], field(2, text), field(3, text)].concat()));
        response.await.unwrap();
    }
}

pub fn newest(lab: &Lab) -> String {
    lab.report()["run"]["id"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn text_fits_80_columns_and_has_colour_only_when_asked() {
    let lab = lab();
    fail_with(&lab, &"long".repeat(60)).await;
    let plain = lab.tfshim("report").ok().stdout;
    assert!(plain.lines().all(|line| line.chars().count() <= 80) && !plain.contains('\x1b'), "{plain}");
    let on_terminal = |no_colour: &str| {
        lab.command("script")
            .args(["-qec", "tfshim report", "/dev/null"])
            .envs([("TERM", "xterm"), ("NO_COLOR", no_colour)])
            .ok()
            .stdout
    };
    assert!(on_terminal("").contains('\x1b') && !on_terminal("1").contains('\x1b'));
}

#[test]
fn a_files_ending_picks_the_format_and_a_run_is_not_compared_with_itself_by_default() {
    let lab = lab();
    synthetic::store_run(&lab, "only", 10);
    for (file, start) in [("a.html", "<!doctype"), ("a.json", "{"), ("a.md", "#")] {
        lab.tfshim(&format!("report -o {file}")).ok();
        assert!(lab.read(file).starts_with(start), "{file}");
    }
    lab.tfshim("diff only").run().exits(2).says("is itself the newest run");
}

#[test]
#[ignore = "heavy"]
fn a_closed_pipe_ends_a_report_quietly() {
    let lab = lab();
    synthetic::store_run(&lab, "long", 2000);
    for words in ["report --format json", "report --format html", "export --format otlp-json"] {
        let ran = lab.command("bash").args(["-o", "pipefail", "-c", &format!("tfshim {words} | head -c 1")]).ok();
        assert_eq!(ran.stderr, "");
    }
}

#[tokio::test]
async fn markdown_keeps_a_providers_text_in_its_place() {
    let lab = lab();
    fail_with(&lab, "a|b\n```\n# <b>").await;
    let page = lab.tfshim("report --format markdown").ok().says("Versions: tfshim").says("**error** (`panic`)").stdout;
    let (before, rest) = page.split_once("````text\npanic: a|b\n```\n# <b>\n````\n").unwrap();
    assert!(!format!("{before}{rest}").contains("<b>") && !rest.contains("a|b") && rest.contains("| a\\|b"), "{page}");
}

#[test]
#[ignore = "heavy"]
fn open_hands_the_page_to_the_desktop() {
    let lab = pet();
    lab.apply("").exits(0);
    lab.script(lab.path("bin/xdg-open"), "cp \"$1\" draft; mv draft opened");
    lab.tfshim("report --format html --open").ok();
    assert!(
        tfshim_tests::eventually("the opener", || std::fs::read_to_string(lab.work.join("opened")).ok())
            .starts_with("<!doctype html>")
    );
}

#[test]
#[ignore = "heavy"]
fn a_diff_names_the_call_that_got_slower() {
    let lab = sleeper("100ms");
    lab.apply("").exits(0);
    let quick = newest(&lab);
    lab.write("main.tf", r#"resource "time_sleep" "slower" { create_duration = "5s" }"#);
    lab.apply("").exits(0);
    let runs = format!("diff {quick} {}", newest(&lab));
    let text = lab.tfshim(&runs).ok().says("mostly because ApplyResourceChange time_sleep took 5.").stdout;
    assert!(text.starts_with("B took ") && text.lines().all(|line| line.chars().count() <= 80), "{text}");
    lab.tfshim(&format!("{runs} --format markdown")).ok().says("| Call time | ApplyResourceChange time_sleep |");
    assert_eq!(
        lab.tfshim(&format!("{runs} --format json")).ok().json()["changes"][0]["subject"],
        "ApplyResourceChange time_sleep"
    );
}

#[test]
#[ignore = "heavy"]
fn a_diff_matches_a_provider_across_the_two_clis() {
    let lab = pet();
    let mut other = lab_for(TOFU).with(&["random"], PET);
    other.set("TFSHIM_HOME", lab.path("store"));
    let [a, b] = [&lab, &other].map(|lab| {
        lab.apply("").exits(0);
        newest(lab)
    });
    let diff = lab.tfshim(&format!("diff {a} {b} --format json")).ok().json();
    assert!(
        list(&diff["changes"])
            .iter()
            .all(|change| change["area"] != "launches" && change["subject"] != "ApplyResourceChange random_pet"),
        "{diff:#}"
    );
}

#[tokio::test]
async fn a_diff_against_a_launch_storm_names_the_launches() {
    let lab = lab();
    crate::findings::fetch_schemas(&lab, 2, "").await;
    let calm = newest(&lab);
    crate::findings::fetch_schemas(&lab, 60, "").await;
    lab.tfshim(&format!("diff {calm}"))
        .ok()
        .says("because acme/demo had 60 launches instead of 2")
        .says("B launch-storm");
}

#[tokio::test]
async fn no_format_carries_a_character_that_reorders_or_controls() {
    let lab = lab();
    fail_with(&lab, "a\u{202e}b\u{9b}c\u{2066}d").await;
    let reports = ["text", "markdown", "json", "html"].map(|format| format!("report --format {format}"));
    let traces = ["otlp-json", "jaeger-json"].map(|format| format!("export --format {format}"));
    for words in reports.iter().chain(&traces) {
        let output = lab.tfshim(words).ok().stdout;
        assert!(output.contains("202e") && !output.contains(['\u{202e}', '\u{9b}', '\u{2066}']), "{words}");
    }
    assert!(lab.tfshim("report --format html").ok().stdout.contains(r"a\\u{202e}b\\u{9b}c"));
}

//! Large runs, and journals that are old, new or damaged.

use tfshim_tests::process::Run as _;
use tfshim_tests::{files_under, repository};

use crate::{lab, pet};

#[test]
#[ignore = "heavy"]
fn five_thousand_resources_apply_a_thousand_at_a_time() {
    let lab = lab().with(&["random"], "resource \"random_uuid\" \"a\" { count = 5000 }");
    lab.traced("", "plan -parallelism=1000 -out=saved").ok().says("5000 to add");
    lab.report().healthy();
    // A local backend writes the whole state after each resource, which takes far longer than the calls.
    lab.write("backend.tf", "terraform {\n backend \"inmem\" {}\n}");
    lab.plain("init").ok();
    lab.traced("", "apply -auto-approve -parallelism=1000")
        .start()
        .wait_up_to(tfshim_tests::TIMEOUT * 3)
        .exits(0)
        .says("5000 added");
    assert_eq!(lab.report().healthy().calls("ApplyResourceChange").len(), 5000);
}

#[test]
#[ignore = "heavy"]
fn a_real_provider_answers_with_200_mb() {
    let lab = lab().with(
        &["local"],
        "data \"local_file\" \"a\" { filename = \"big\" }\noutput \"md5\" { value = data.local_file.a.content_md5 }",
    );
    // The answer holds the content once as text and once in base64.
    lab.write("big", "x".repeat(86_000_000));
    let md5 = lab.command("md5sum").arg("big").ok().stdout;
    lab.traced("", "plan").ok().says(&md5[..32]);
    assert!(lab.report().healthy().call("ReadDataSource")["response"]["bytes"].as_u64() > Some(200_000_000));
}

#[test]
fn a_torn_journal_opens_and_a_newer_one_is_refused() {
    let lab = pet();
    lab.apply("").exits(0);
    let (path, content) =
        files_under(&lab.path("store/runs")).into_iter().find(|(path, _)| path.ends_with("launch-4.jsonl")).unwrap();
    lab.write(&path, &content[..content.len() - 9]);
    assert_eq!(lab.report().call("ApplyResourceChange")["outcome"], "ok");
    lab.write(&path, "{\"format\":99}\n");
    lab.tfshim("report").run().exits(2).says("journal format 99").says("upgrade tfshim");
}

/// The fixture must never be regenerated: it stands for what users have stored.
#[test]
fn a_journal_of_format_1_opens_whole() {
    let mut lab = lab();
    let fixture = repository().join("tests/fixtures/journal-1");
    lab.set("TFSHIM_HOME", &fixture);
    let mut stored: serde_json::Value = serde_json::from_str(&lab.read(fixture.join("report.json"))).unwrap();
    // That release warned of a retry that succeeded, which is only a note.
    stored["findings"][1]["severity"] = "note".into();
    assert_kept(&stored, &lab.report(), "");
    lab.tfshim("report").ok().never_says("could not be kept");
}

/// A bundle's journal can hold any number, and a fuzzer that changes bytes seldom makes a large one.
#[test]
#[ignore = "heavy"]
fn absurd_figures_and_missing_events_break_no_report() {
    const RUN: &str = "runs/a1c4c0bc03c6";
    let lab = lab();
    let figure = regex_lite::Regex::new(r#"":\d+"#).unwrap();
    let extremes = [0, 1, u32::MAX.into(), 1 << 53, 1 << 63, u64::MAX];
    for seed in 0..30 {
        let mut random = fastrand::Rng::with_seed(seed);
        let one_in = [3, 20, 100][seed as usize % 3];
        for (path, content) in files_under(&repository().join("tests/fixtures/journal-1").join(RUN)) {
            let content = String::from_utf8(content).unwrap();
            let (header, events) = content.split_once('\n').unwrap();
            let kept: String = events.split_inclusive('\n').filter(|_| random.u32(..3 * one_in) > 0).collect();
            let changed = figure.replace_all(&kept, |found: &regex_lite::Captures| match random.u32(..one_in) {
                0 => format!("\":{}", random.choice(extremes).unwrap()),
                _ => found[0].to_owned(),
            });
            lab.write(lab.path("store").join(RUN).join(path.file_name().unwrap()), format!("{header}\n{changed}"));
        }
        for words in ["report", "report --format html", "export --format jaeger-json", "diff a1c4 a1c4"] {
            lab.tfshim(words).ok();
        }
    }
}

/// Later releases may add fields, but each one that was there keeps its value.
pub fn assert_kept(old: &serde_json::Value, new: &serde_json::Value, path: &str) {
    use serde_json::Value::{Array, Object};
    match (old, new) {
        (Object(old), Object(new)) => {
            old.iter().for_each(|(key, old)| assert_kept(old, &new[key], &format!("{path}.{key}")))
        }
        (Array(old), Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, path))
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

//! One file to share, and what a stranger's cannot do.

use std::io::Read as _;

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::scripted::ScriptedLaunch;
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{files_under, repository, unpacked_recording};

use crate::findings::BAD_KEY;
use crate::lab;
use crate::replay::{against, results};

/// The name and content of each entry, with recordings decompressed.
pub fn unpack(lab: &Lab) -> Vec<(String, String)> {
    let mut archive =
        tar::Archive::new(zstd::Decoder::new(std::fs::File::open(lab.work.join("b.tfshim")).unwrap()).unwrap());
    let entries = archive.entries().unwrap().map(Result::unwrap).map(|mut entry| {
        let name = entry.path().unwrap().display().to_string();
        let mut content = Vec::new();
        entry.read_to_end(&mut content).unwrap();
        let content = if name.ends_with(".rec") { unpacked_recording(&content) } else { content };
        (name, String::from_utf8_lossy(&content).into_owned())
    });
    entries.collect()
}

#[track_caller]
pub fn assert_holds(lab: &Lab, words: &str, expected: bool) {
    let holders: Vec<_> =
        unpack(lab).into_iter().filter(|(_, content)| content.contains(words)).map(|(name, _)| name).collect();
    assert_eq!(!holders.is_empty(), expected, "`{words}` is in {holders:?}");
}

#[test]
fn no_canary_is_in_a_bundle_unless_it_is_kept() {
    let api = Server::start(Speaks::Http2, |_| Reply::With(200, r#"{"id": "one", "secret": "CANARY-body"}"#.into()));
    let failing = r#"
        resource "local_file" "a" {
          for_each   = toset(["CANARY-each"])
          filename   = "${local_sensitive_file.a.filename}/a"
          content    = "a"
          depends_on = [restapi_object.a, random_string.a, local_sensitive_file.a]
        }
        resource "random_id" "a" {
          byte_length = 8
          prefix      = "CANARY-${random_string.a.id}"
        }"#;
    let configuration =
        crate::privacy::canary_configuration("https://api.example.test").replace("/data?", "/CANARY-path?") + failing;
    let mut lab = lab().with(&["random", "local", "http", "restapi"], &configuration);
    lab.set("TF_VAR_inherited", "CANARY-environment");
    lab.set("TF_VAR_given", "CANARY-var");
    lab.script("twice.sh", "terraform apply -auto-approve; terraform apply -auto-approve");
    let options = lab.use_api(&api);
    lab.tfshim(&format!("run --record {options} -- ./twice.sh")).run().exits(1);
    lab.tfshim("report").ok().says("open CANARY-name/a: not a directory");

    lab.tfshim("bundle -o b.tfshim").ok().says("Replaced: every string").says("no configuration, state or credentials");
    let state = lab.state();
    let random = tfshim_tests::list(&state["resources"]).iter().find(|each| each["type"] == "random_string").unwrap();
    for secret in
        ["CANARY", random["instances"][0]["attributes"]["id"].as_str().unwrap(), lab.path("").to_str().unwrap()]
    {
        assert_holds(&lab, secret, false);
    }
    assert_holds(&lab, "not a directory", true);
    let names: Vec<_> = unpack(&lab)
        .into_iter()
        .map(|(name, _)| name)
        .filter(|name| !name.ends_with(".jsonl") && !name.ends_with(".rec"))
        .collect();
    assert_eq!(names, ["manifest.json", "report.html", "report.json", "report.md"]);

    lab.tfshim("bundle -o b.tfshim --keep request_body").ok().says("Kept in clear, as asked: http.request_body.");
    assert_holds(&lab, "CANARY-request", true);
    assert_holds(&lab, "CANARY-name", false);
    lab.tfshim("bundle -o b.tfshim --keep filenam").run().exits(2).says("no recorded value has an attribute `filenam`");
}

fn assert_opens_and_crashes(bundle: &str) {
    let elsewhere = lab();
    elsewhere
        .tfshim(&format!("report {bundle}"))
        .ok()
        .says("crashed in ReadDataSource of data.tls_public_key.a")
        .says("data_source_public_key.go");
    let call = elsewhere.tfshim(&format!("report {bundle} --format json")).ok().json()["findings"][0]["calls"][0]
        .as_str()
        .unwrap()
        .to_owned();
    elsewhere
        .tfshim(&format!("show {bundle} --call {call} --reveal"))
        .ok()
        .says("private_key_pem \"")
        .says("\" 4 B")
        .never_says("nope");
    elsewhere.tfshim(&format!("diff {bundle} {bundle}")).ok().says("about the same time");
    elsewhere.tfshim(&format!("export {bundle} --format otlp-json")).ok().says("ReadDataSource tls_public_key");
    assert_eq!(
        results(&elsewhere, &format!("{bundle} {}", against("tls@2.0.1")), 1, "ReadDataSource")[0]["result"],
        "crashed"
    );
    elsewhere.tfshim(&format!("replay {bundle} -- terraform plan")).run().exits(2).says("holds no configuration");
    elsewhere.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn a_redacted_bundle_opens_elsewhere_and_still_crashes_the_provider() {
    let lab = lab().with(&["tls@2.0.1"], BAD_KEY);
    lab.apply("--record").exits(1);
    lab.tfshim("bundle -o b.tfshim").ok();
    assert_holds(&lab, "nope", false);
    assert_opens_and_crashes(lab.work.join("b.tfshim").to_str().unwrap());

    lab.apply("").exits(1);
    lab.tfshim("bundle -o plain.tfshim").ok().says("The run has no recording");
    lab.tfshim("report plain.tfshim --fail-on error").run().exits(1).says("[panic]");
}

/// The fixture must never be regenerated: it stands for what users have attached to their reports.
#[test]
fn a_bundle_of_format_1_opens_whole() {
    assert_opens_and_crashes(repository().join("tests/fixtures/bundle-1.tfshim").to_str().unwrap());
}

/// Entries are a name, a kind, a declared size and the content.
fn craft(lab: &Lab, manifest: &str, entries: &[(&str, tar::EntryType, u64, &str)]) {
    let mut archive = Vec::new();
    for (name, kind, size, content) in
        [("manifest.json", tar::EntryType::Regular, manifest.len() as u64, manifest)].iter().chain(entries)
    {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_entry_type(*kind);
        header.set_size(*size);
        header.set_cksum();
        archive.extend(header.as_bytes().iter().chain(content.as_bytes()));
        archive.resize(archive.len().next_multiple_of(512), 0);
    }
    lab.write("b.tfshim", zstd::encode_all(&archive[..], 1).unwrap());
}

#[test]
fn a_hostile_damaged_huge_or_newer_bundle_is_refused() {
    use tar::EntryType::{Regular, Symlink};
    let lab = lab();
    let valid = r#"{"format": 1, "run": "abc"}"#;
    let refused = |reason: &str| drop(lab.tfshim("report b.tfshim").run().exits(2).says(reason));
    for (manifest, entry, reason) in [
        (valid, ("../../../work/run.jsonl", Regular, 1, "x"), "something other than plain files"),
        (valid, ("run.jsonl", Symlink, 0, ""), "something other than plain files"),
        (valid, ("run.jsonl", Regular, 1 << 32, ""), "unpacks to more than 1 GiB"),
        (r#"{"format": 1, "run": "../../work"}"#, ("run.jsonl", Regular, 1, "x"), "no valid id"),
        (r#"{"format": 1, "run": "a", "files": {"run.jsonl": 2}}"#, ("run.jsonl", Regular, 1, "x"), "not of the size"),
        (r#"{"format": 1, "run": "a", "files": {"launch-1.rec": 2}}"#, ("run.jsonl", Regular, 1, "x"), "lacks a file"),
        (r#"{"format": 2}"#, ("run.jsonl", Regular, 1, "x"), "upgrade tfshim"),
    ] {
        craft(&lab, manifest, &[entry]);
        refused(reason);
    }
    let whole = std::fs::read(repository().join("tests/fixtures/bundle-1.tfshim")).unwrap();
    let flipped =
        |at: usize| whole.iter().enumerate().map(|(index, byte)| byte ^ u8::from(index == at)).collect::<Vec<_>>();
    for damaged in [
        Vec::new(),
        b"<html>".to_vec(),
        whole[..whole.len() / 2].to_vec(),
        flipped(whole.len() / 2),
        flipped(whole.len() - 1),
    ] {
        lab.write("b.tfshim", damaged);
        refused("is damaged, or is not a tfshim bundle");
    }
    lab.tfshim("report missing.tfshim").run().exits(2).says("there is no bundle at");
    assert_eq!(files_under(&lab.work).len(), 1);
    lab.assert_nothing_is_left();
}

/// A small bundle whose launch journal repeats `line` up to this size.
fn inflate(lab: &Lab, line: &str, mebibytes: usize) {
    let block = line.repeat((1 << 20) / line.len());
    let journal = format!("{{\"format\":1}}\n{}", block.repeat(mebibytes));
    let entry = ("launch-1.jsonl", tar::EntryType::Regular, journal.len() as u64, journal.as_str());
    craft(lab, r#"{"format": 1, "run": "abc"}"#, &[entry]);
}

fn report_within_2_gb(lab: &Lab) -> tfshim_tests::process::Ran {
    lab.command("sh").args(["-c", "ulimit -v 2000000; exec tfshim report b.tfshim"]).run()
}

#[test]
fn a_bundle_that_would_fill_memory_is_refused_by_its_size() {
    let lab = lab();
    craft(&lab, r#"{"format": 1, "run": "abc"}"#, &[("launch-1.jsonl", tar::EntryType::Regular, 899 << 20, "")]);
    report_within_2_gb(&lab).exits(2).says("more than 256 MiB of journals");
    inflate(&lab, "{}\n", 6);
    report_within_2_gb(&lab).exits(2).says("more than 1,500,000 events");
    lab.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn a_bundle_within_the_limits_opens_within_2_gb() {
    let lab = lab();
    let call = r#"{"at":1,"event":{"call_started":{"call":1,"method":"/tfplugin6.Provider/ReadResource"}}}"#;
    inflate(&lab, &format!("{call}\n"), 120);
    let ran = report_within_2_gb(&lab);
    assert!(ran.status.success() || ran.stderr.contains("more than 1 GiB of memory"), "{ran:?}");
    lab.assert_nothing_is_left();
}

#[tokio::test]
async fn a_bundle_keeps_no_folder_of_a_stack() {
    let lab = lab();
    let crash = lab.write("crash", "panic: boom\n\ngoroutine 1 [running]:\nmain.f()\n\t/home/CANARY/a.go:12 +0x1\n");
    ScriptedLaunch::new(&lab, "").await.end_with(&format!("cat {} >&2; exit 2", crash.display())).await;
    lab.tfshim("bundle -o b.tfshim").ok();
    assert_holds(&lab, "a.go:12", true);
    assert_holds(&lab, "CANARY", false);
}

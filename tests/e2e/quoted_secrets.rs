//! Secrets of awkward shapes that providers quote reach nothing that tfshim stores, prints or sends.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{Cli, TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{files_under, free_addresses};

use crate::{lab, lab_for, rounds};

/// Two runs of letters and digits, with characters that break parsers around them.
struct Secret {
    text: String,
    /// No encoding but Base64 changes these, so finding one is finding the secret.
    cores: [String; 2],
}

impl Secret {
    fn draw(random: &mut fastrand::Rng) -> Self {
        let cores = [(); 2].map(|()| (0..9).map(|_| random.alphanumeric()).collect::<String>());
        let mut awkward = || -> String {
            (0..random.usize(1..4))
                .map(|_| random.choice("#/? @:%&=+\"\\<'é🔑".chars().collect::<Vec<_>>()).unwrap())
                .collect()
        };
        Self { text: format!("{}{}{}{}z", cores[0], awkward(), cores[1], awkward()), cores }
    }

    fn quoted(&self) -> String {
        serde_json::to_string(&self.text).unwrap()
    }

    /// Base64 spells a text in three ways, by where it begins.
    fn traces(&self) -> Vec<String> {
        let encoded = |core: &String, skipped: usize| STANDARD_NO_PAD.encode(&core[skipped..skipped + 6]);
        self.cores
            .iter()
            .flat_map(|core| [core.clone(), encoded(core, 0), encoded(core, 1), encoded(core, 2)])
            .collect()
    }
}

/// It quotes its query and a variable of its environment in each of the usual encodings.
const QUOTER: &str = r#"exec python3 -c '
import base64, json, os, sys, urllib.parse
for value in [*json.load(sys.stdin).values(), os.environ["ACME_API_TOKEN"]]:
    basic = base64.b64encode(("user:" + value).encode()).decode()
    print("refused", value, json.dumps(value), urllib.parse.quote_plus(value), basic, file=sys.stderr)
sys.exit(1)'"#;

const CONFIGURATION: &str = r#"
    variable "by_option" { sensitive = true }
    variable "by_file" { sensitive = true }
    variable "by_environment" { sensitive = true }
    variable "by_default" {
      sensitive = true
      default   = DEFAULT
    }
    locals {
      urls = [
        "http://CLOSED/hooks/${urlencode(var.by_option)}",
        "http://CLOSED/hooks/${var.by_file}",
        "http://user:${var.by_environment}@CLOSED/a",
        "http://CLOSED/a#access_token=${var.by_default}",
        "user:${var.by_option}@tcp(CLOSED)/db",
      ]
    }
    resource "terraform_data" "later" {}
    data "http" "a" {
      count      = 5
      url        = local.urls[count.index]
      depends_on = [terraform_data.later]
    }
    data "external" "a" {
      program    = ["./quoter"]
      query      = { a = var.by_option, b = "prefix-${var.by_file}", c = var.by_environment, d = var.by_default }
      depends_on = [terraform_data.later]
    }
    resource "modern_object" "a" { labels = { marked = MARKED } }"#;

#[derive(Clone, Copy, Debug)]
enum Way {
    Directly(&'static str),
    SavedPlan,
    Install,
}

fn assert_no_secret_gets_out(cli: Cli, way: Way, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let secrets = [(); 6].map(|()| Secret::draw(&mut random));
    let [by_option, by_file, by_environment, by_default, marked, credential] = &secrets;
    let [closed] = free_addresses();
    let api = Server::start(Speaks::Plain, |seen| {
        Reply::WithHeader(400, ("reason", seen.body.escape_ascii().to_string()), String::new())
    });
    let collector = Server::start(Speaks::Plain, |_| Reply::With(200, String::new()));
    let configuration = CONFIGURATION.replace("CLOSED", &closed).replace("DEFAULT", &by_default.quoted());
    let mut lab =
        lab_for(cli).with(&["http", "external", "modern"], &configuration.replace("MARKED", &marked.quoted()));
    lab.script("quoter", QUOTER);
    lab.write("a.auto.tfvars", format!("by_file = {}", by_file.quoted()));
    lab.set("TF_VAR_by_environment", &by_environment.text);
    lab.set("ACME_API_TOKEN", &credential.text);
    lab.set("FALLBACK_ENDPOINT", format!("http://{}", api.address));
    lab.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.address));
    lab.set("TFSHIM_DEBUG_LOG", lab.path("debug.log"));
    let option = format!("-var=by_option={}", by_option.text);
    let ran = match way {
        Way::Directly(options) => lab.traced(options, "apply -auto-approve -no-color").arg(option).run(),
        Way::SavedPlan => {
            lab.plain("plan -out=saved").arg(option).ok();
            std::fs::remove_file(lab.work.join("a.auto.tfvars")).unwrap();
            lab.traced("", "apply -no-color saved").env_remove("TF_VAR_by_environment").run()
        }
        Way::Install => {
            crate::install::install(&mut lab);
            lab.plain("apply -auto-approve -no-color").arg(option).run()
        }
    };
    lab.wait_for_every_process();
    let (by_cli, by_us) = ran.stderr.rsplit_once("\ntfshim: ").unwrap_or((&ran.stderr, ""));
    assert!(secrets.iter().all(|secret| by_cli.contains(&secret.cores[0])), "the CLI's own output changed: {by_cli}");

    let mut places = outputs(&lab, matches!(way, Way::Directly("--record")));
    places.push(("the summary".into(), by_us.into()));
    assert!(!collector.seen().is_empty());
    places.extend(collector.seen().iter().map(|seen| ("the collector".into(), seen.body.to_vec())));
    for (place, content) in places {
        let content = String::from_utf8_lossy(&content);
        for trace in secrets.iter().flat_map(Secret::traces) {
            let Some(at) = content.find(&trace) else { continue };
            let around =
                &content[content.floor_char_boundary(at.saturating_sub(150))..content.floor_char_boundary(at + 80)];
            panic!("seed {seed}, {way:?}: {trace} is in {place}: {around}");
        }
    }
    lab.tfshim("report").ok().says("connection refused").says(closed.as_str());
}

/// All that is stored but the recording, which is said to hold secrets, and all that the commands print of it.
fn outputs(lab: &Lab, is_recorded: bool) -> Vec<(String, Vec<u8>)> {
    let mut commands = ["report", "report --format json", "report --format html", "report --format markdown", "calls"]
        .map(String::from)
        .to_vec();
    commands.push("export --format otlp-json".into());
    let report = lab.report();
    let failed = ["ReadDataSource", "ApplyResourceChange"].into_iter().flat_map(|rpc| report.calls(rpc));
    commands.extend(failed.map(|call| format!("show --call {}", call["id"].as_str().unwrap())));
    let mut all = Vec::new();
    for words in commands {
        let ran = lab.tfshim(&words).ok();
        all.push((words, (ran.stdout + &ran.stderr).into_bytes()));
    }
    lab.tfshim("bundle -o out.tar.gz").ok();
    lab.command("sh").args(["-c", "mkdir unpacked && tar -xf out.tar.gz -C unpacked"]).ok();
    let mut files = files_under(&lab.path("store/runs"));
    files.retain(|(path, _)| !is_recorded || path.extension().is_some_and(|ending| ending == "jsonl"));
    files.extend(files_under(&lab.path("store/cache")));
    files.extend(files_under(&lab.work.join("unpacked")));
    files.push((lab.path("debug.log"), lab.read(lab.path("debug.log")).into_bytes()));
    for (path, content) in files {
        let is_packed = content.starts_with(b"tfshim recording");
        all.push((
            path.display().to_string(),
            if is_packed { tfshim_tests::unpacked_recording(&content) } else { content },
        ));
    }
    all
}

const WAYS: [Way; 5] =
    [Way::Directly(""), Way::SavedPlan, Way::Install, Way::Directly("--record"), Way::Directly("--api")];

#[test]
fn no_quoted_secret_gets_out() {
    for (seed, way) in (0..).zip(&WAYS[..4]) {
        assert_no_secret_gets_out(TERRAFORM, *way, seed);
    }
}

#[test]
#[ignore = "heavy"]
fn none_gets_out_for_more_seeds_and_either_cli() {
    for (seed, way) in (100..100 + rounds(10)).zip(WAYS.into_iter().cycle()) {
        assert_no_secret_gets_out(if seed % 2 == 0 { TOFU } else { TERRAFORM }, way, seed);
    }
}

#[test]
fn what_the_configuration_spells_out_stays_and_a_secret_leaves_its_name() {
    let [closed] = free_addresses();
    let configuration = format!(
        r#"variable "hook" {{ sensitive = true }}
        data "http" "public" {{ url = "http://{closed}/releases/latest" }}
        data "http" "secret" {{ url = "http://{closed}/services/${{var.hook}}" }}"#
    );
    let lab = lab().with(&["http"], &configuration);
    lab.traced("", "plan -var hook=CANARY").run().exits(1);
    lab.tfshim("report --format json")
        .ok()
        .says("/releases/latest")
        .says(&format!("http://{closed}/services/<var.hook>"));
    crate::privacy::assert_no_canary(&lab);
}

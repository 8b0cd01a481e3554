//! The steps of `action.yml`, run as GitHub's runner runs them.

use std::collections::HashMap;
use std::path::PathBuf;

use nix::sys::signal::Signal;
use regex_lite::{Captures, Regex};
use tfshim_tests::lab::Lab;
use tfshim_tests::process::{Ran, Run as _, Running};
use tfshim_tests::programs::TERRAFORM;
use tfshim_tests::repository;
use tfshim_tests::server::{Reply, Server, Speaks};
use yaml_rust2::{Yaml, YamlLoader};

use crate::recover::{TWO_AND_A_HANG, with_remote_state};
use crate::{lab, pet, sleeper};

const INDEX_IN_A_MATRIX: &str = "${{ strategy.job-total > 1 && format('-{0}', strategy.job-index) || '' }}";

struct Job<'a> {
    lab: &'a Lab,
    /// What each expression stands for.
    values: HashMap<String, String>,
    failure: Option<Ran>,
    artifact: Option<PathBuf>,
}

impl<'a> Job<'a> {
    /// `meanwhile` gets the step that runs the command.
    fn run(lab: &'a Lab, given: &[(&str, &str)], meanwhile: impl Fn(&Running)) -> Self {
        let action = std::fs::read_to_string(repository().join("action.yml")).unwrap();
        let action = YamlLoader::load_from_str(&action).unwrap().remove(0);
        let values = given.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())).collect();
        let mut job = Self { lab, values, failure: None, artifact: None };
        for (name, input) in action["inputs"].as_hash().unwrap() {
            let default = job.expand(input["default"].as_str().unwrap_or_default());
            job.values.insert(format!("inputs.{}", name.as_str().unwrap()), default);
        }
        job.values.insert("inputs.binary".into(), lab.path("bin/tfshim").display().to_string());
        job.values.extend(given.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
        for file in ["path", "summary"] {
            lab.write(lab.path("runner").join(file), "");
        }
        for step in action["runs"]["steps"].as_vec().unwrap() {
            if job.is_due(step) {
                job.take(step, &meanwhile);
            }
        }
        job
    }

    fn expand(&self, text: &str) -> String {
        let in_a_matrix = self.values.get("strategy.job-index").map(|index| format!("-{index}")).unwrap_or_default();
        let text = &text.replace(INDEX_IN_A_MATRIX, &in_a_matrix);
        let value = |found: &Captures| self.values.get(&found[1]).cloned().unwrap_or_default();
        Regex::new(r"\$\{\{ (\S+) \}\}").unwrap().replace_all(text, value).into_owned()
    }

    fn is_due(&self, step: &Yaml) -> bool {
        let Some(condition) = step["if"].as_str() else { return self.failure.is_none() };
        let words: Vec<_> = condition.strip_prefix("always() && ").unwrap().split(' ').collect();
        let [name, operator @ ("==" | "!="), other] = words[..] else { panic!("{condition}") };
        (self.values.get(name).map_or("", String::as_str) == other.trim_matches('\'')) == (operator == "==")
    }

    /// A name can be taken only once, and a file in the place of the store makes it refuse all.
    fn upload(&mut self, step: &Yaml) {
        assert!(step["uses"].as_str().unwrap().starts_with("actions/upload-artifact@"));
        let name = self.expand(step["with"]["name"].as_str().unwrap());
        let _ = std::fs::create_dir(self.lab.path("artifacts"));
        if std::fs::create_dir(self.lab.path("artifacts").join(name)).is_ok() {
            self.artifact = Some(self.expand(step["with"]["path"].as_str().unwrap()).into());
        } else {
            assert_eq!(step["continue-on-error"].as_bool(), Some(true), "a failed upload fails the job");
            self.values.insert(format!("steps.{}.outcome", step["id"].as_str().unwrap_or_default()), "failure".into());
        }
    }

    fn take(&mut self, step: &Yaml, meanwhile: &impl Fn(&Running)) {
        let lab = self.lab;
        let Some(script) = step["run"].as_str() else { return self.upload(step) };
        assert!(!script.contains("${{"), "an input must not become a part of a script");
        let runner = lab.path("runner");
        let added_to_path = lab.read(runner.join("path")).replace('\n', ":");
        let mut command = lab.command("bash");
        command.args(["--noprofile", "--norc", "-eo", "pipefail"]).arg(lab.write(runner.join("step"), script));
        command.current_dir(lab.work.join(self.expand(step["working-directory"].as_str().unwrap_or("."))));
        command.env("PATH", format!("{added_to_path}{}:/usr/bin:/bin", lab.path("bin").display()));
        command.env("GITHUB_ACTION_PATH", repository()).env("RUNNER_TEMP", &runner).env_remove("TFSHIM_HOME");
        command.env("GITHUB_PATH", runner.join("path")).env("GITHUB_STEP_SUMMARY", runner.join("summary"));
        command.env("GITHUB_OUTPUT", lab.write(runner.join("output"), ""));
        for (name, value) in step["env"].as_hash().unwrap() {
            command.env(name.as_str().unwrap(), self.expand(value.as_str().unwrap()));
        }
        let id = step["id"].as_str().unwrap_or_default();
        let running = command.start();
        if id == "run" {
            meanwhile(&running);
        }
        let ran = running.wait();
        for (name, value) in lab.read(runner.join("output")).lines().map(|line| line.split_once('=').unwrap()) {
            self.values.insert(format!("steps.{id}.outputs.{name}"), value.to_owned());
        }
        if !ran.status.success() {
            assert!(self.failure.replace(ran).is_none(), "a second step failed");
        }
    }

    #[track_caller]
    fn assert_reported(&self, words: &str) {
        let summary = self.lab.read(self.lab.path("runner/summary"));
        assert!(summary.starts_with("## tfshim: ") && summary.contains(words), "{summary}");
        assert!(self.lab.read(self.artifact.as_ref().unwrap().join("timeline.html")).starts_with("<!doctype html>"));
    }
}

#[test]
#[ignore = "heavy"]
fn a_command_is_traced_and_reported_and_its_words_stay_data() {
    let lab = pet();
    lab.write("words.tf", "variable \"a\" {}\noutput \"a\" { value = var.a }");
    let command = "terraform apply -auto-approve \\\n  -var 'a=$(touch owned); `touch owned` \"*\"'\n";
    let job = Job::run(&lab, &[("inputs.command", command), ("inputs.options", "--long-call '2 m'")], |_| {});
    assert!(job.failure.is_none(), "{:?}", job.failure);
    job.assert_reported("random_pet.a");
    assert_eq!(lab.state()["outputs"]["a"]["value"], "$(touch owned); `touch owned` \"*\"");
    let report = &job.values["steps.report.outputs.json"];
    lab.tfshim(&format!("diff {report} {report} --fail-on slower=0%")).ok();

    let job = Job::run(&lab, &[("inputs.command", "terraform plan ; touch owned")], |_| {});
    job.assert_reported("ended with exit code 1");
    job.failure.unwrap().exits(1);
    assert!(!lab.work.join("owned").exists());

    for (name, value, words) in [
        ("inputs.command", "terraform init\nterraform apply", "must be one command"),
        ("inputs.command", "terraform 'plan", "a quote that is not closed"),
        ("inputs.options", "--fats", "--fast"),
    ] {
        let job = Job::run(&lab, &[("inputs.command", "terraform plan"), (name, value)], |_| {});
        job.failure.unwrap().exits(2).says(words);
        assert!(job.artifact.is_none(), "an earlier run must not be reported");
    }
}

#[test]
#[ignore = "heavy"]
fn words_are_split_as_a_shell_splits_them() {
    let lab = lab();
    let echo = lab.script("words", r#"printf '<%s>' "$@" > words.txt"#);
    for words in
        [r#"-target="a.b[\"k\"]" '' "" a\ b"#, r#"'a\"b'"c\d\\" \'e "\$x \` é:" ':'\:"#, "a\\\nb \"c\\\nd\"\t e"]
    {
        let command = format!("{} {words}", echo.display());
        lab.command("sh").args(["-c", &command]).ok();
        let by_shell = lab.read("words.txt");
        lab.write("words.txt", "");
        assert!(Job::run(&lab, &[("inputs.command", &command)], |_| {}).failure.is_none());
        assert_eq!(lab.read("words.txt"), by_shell);
    }
}

#[test]
#[ignore = "heavy"]
fn each_use_keeps_its_artifact_and_no_upload_fails_the_job() {
    let lab = lab();
    let run =
        |more: &[_]| Job::run(&lab, &[&[("inputs.command", "true"), ("github.job", "deploy")], more].concat(), |_| {});
    run(&[("strategy.job-index", "0")]);
    run(&[("strategy.job-index", "1")]);
    run(&[]);
    let again = run(&[]);
    for name in ["deploy-0", "deploy-1", "deploy", &format!("deploy-{}", again.values["steps.report.outputs.run"])] {
        assert!(lab.path(&format!("artifacts/tfshim-{name}")).exists(), "{name}");
    }
    std::fs::remove_dir_all(lab.path("artifacts")).unwrap();
    lab.write(lab.path("artifacts"), "");
    let refused = run(&[]);
    assert!(refused.failure.is_none() && refused.artifact.is_none());
}

#[test]
#[ignore = "heavy"]
fn a_cancelled_job_still_gets_its_report() {
    for (signal, words) in [(Signal::SIGINT, "interrupted"), (Signal::SIGKILL, "killed before its end")] {
        let lab = sleeper("10m");
        let job = Job::run(&lab, &[("inputs.command", "terraform apply -auto-approve")], |step| {
            step.wait_for("Creating...");
            let calls = format!("calls --rpc Apply* --home {}", lab.path("runner/tfshim/home").display());
            tfshim_tests::eventually("the apply", || lab.tfshim(&calls).ok().stdout.contains("open").then_some(()));
            if signal == Signal::SIGKILL { step.signal_group(signal) } else { step.signal(signal) }
        });
        job.assert_reported("time_sleep.slow");
        job.assert_reported(words);
    }
}

#[test]
#[ignore = "heavy"]
fn a_tag_gets_its_release_if_the_checksum_is_right() {
    let mut lab = lab();
    let name = format!("tfshim-1.2.3-linux-{}", std::env::consts::ARCH);
    lab.script(format!("{name}/tfshim"), &format!("touch released\nexec {} \"$@\"", lab.path("bin/tfshim").display()));
    let pack = format!("tar -czf {name}.tar.gz {name} && sha256sum {name}.tar.gz > SHA256SUMS");
    lab.command("sh").args(["-c", &pack]).ok();
    let folder = lab.work.clone();
    let releases = Server::start(Speaks::Plain, move |seen| {
        let file = seen.target.strip_prefix("/acme/tfshim/releases/download/v1.2.3/").unwrap();
        Reply::Message(std::fs::read(folder.join(file)).unwrap())
    });
    lab.set("GITHUB_SERVER_URL", format!("http://{}", releases.address));
    let given = [
        ("inputs.command", "true"),
        ("inputs.binary", ""),
        ("github.action_repository", "acme/tfshim"),
        ("github.action_ref", "v1.2.3"),
    ];
    Job::run(&lab, &given, |_| {}).assert_reported("true");
    assert!(lab.work.join("released").exists());

    std::fs::remove_dir_all(lab.path("runner")).unwrap();
    lab.write(format!("{name}.tar.gz"), "damaged");
    Job::run(&lab, &given, |_| {}).failure.unwrap().says("did NOT match");
}

#[test]
#[ignore = "heavy"]
fn what_protect_kept_is_in_the_artifact_only_if_it_is_encrypted() {
    for key in ["", "a passphrase"] {
        let (cloud, mut lab) = with_remote_state(TERRAFORM, TWO_AND_A_HANG);
        lab.set("TFSHIM_PROTECT_KEY", key);
        let inputs = [("inputs.command", "terraform apply -auto-approve"), ("inputs.options", "--protect")];
        let job = Job::run(&lab, &inputs, |running| {
            cloud.wait_for_object("hang");
            running.signal_group(Signal::SIGKILL);
        });
        job.assert_reported("ApplyResourceChange");
        let artifact = job.artifact.unwrap();
        assert!(!lab.command("grep").args(["-rq", "CANARY"]).arg(&artifact).run().status.success());
        let kept = artifact.join("protected.results");
        assert_eq!(kept.exists(), !key.is_empty());
        if kept.exists() {
            cloud.contents().lock = None;
            lab.tfshim("recover --write").arg(kept).ok().says("2 saved (2 just now)");
        }
    }
}

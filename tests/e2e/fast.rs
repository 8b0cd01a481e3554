//! With `--fast`, a command does and says all that it does untraced.

use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use serde_json::{Value, json};
use tfshim_tests::lab::Lab;
use tfshim_tests::moto::{self, Moto};
use tfshim_tests::process::{Ran, Run as _};
use tfshim_tests::programs::{self, Cli, TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{files_under, list};

use crate::contract::storing;
use crate::unchanged::{comparable, without};
use crate::{PET, lab, lab_for, rounds, using_api};

const SMALL: &str = "resource \"legacy_object\" \"a\" { text = \"a\" }\n";
const LARGE: &str = "resource \"legacy_large\" \"b\" { text = \"b\" }\n";
const TRIMMED: &str = "unused type";

/// Notes all that a user can see of some commands, with `--fast` or untraced.
struct Transcript {
    lab: Lab,
    is_fast: bool,
    seen: Vec<Value>,
}

impl Transcript {
    fn new(lab: Lab, is_fast: bool) -> Self {
        if is_fast {
            lab.traced("--fast", "validate").run();
        }
        Self { lab, is_fast, seen: Vec::new() }
    }

    /// `saving` is what the report must say of the schema.
    #[track_caller]
    fn step(&mut self, words: &str, code: i32, saving: &str) {
        let mut command = if self.is_fast { self.lab.traced("--fast --quiet", words) } else { self.lab.plain(words) };
        self.note(words, command.envs(["plan", "apply", "destroy", "import"].map(no_color)).run().exits(code), saving);
    }

    fn apply_after(&mut self, edit: impl Fn(&Lab), saving: &str) {
        let prefix = if self.is_fast { "tfshim run --fast --quiet --" } else { "" };
        self.note("apply", apply_after(&self.lab, prefix, edit).exits(0), saving);
    }

    #[track_caller]
    fn note(&mut self, words: &str, ran: Ran, saving: &str) {
        if self.is_fast {
            self.lab.tfshim("report").ok().says(saving);
        }
        // Resources that are worked on side by side print their lines in any order.
        let mut lines = [comparable(&ran.stdout), comparable(&ran.stderr)].concat();
        let is_progress = |line: &mut String| line.contains("...") || line.contains(" complete ");
        let mut progress: Vec<_> = lines.extract_if(.., is_progress).collect();
        progress.sort();
        let state = self.lab.plain("state pull").ok().stdout;
        let state = serde_json::from_str(&state).ok().map(|state| without(without(state, "lineage"), "serial"));
        self.seen.push(json!([words, lines, progress, state]));
    }

    fn note_saved_plan(&mut self) {
        self.seen.push(without(self.lab.plain("show -json saved").ok().json(), "timestamp"));
    }
}

/// An apply, with an edit while it waits at its prompt.
fn apply_after(lab: &Lab, prefix: &str, edit: impl Fn(&Lab)) -> Ran {
    let approval = lab.path("approval");
    let approve = format!("until rm {} 2>/dev/null; do sleep 0.05; done; echo yes", approval.display());
    let line = format!("({approve}) | {prefix} {} apply -no-color", lab.cli.program);
    let running = lab.command("sh").args(["-c", &line]).start();
    running.wait_for("Enter a value");
    edit(lab);
    lab.write(approval, "");
    running.wait()
}

fn no_color(subcommand: &str) -> (String, &'static str) {
    (format!("TF_CLI_ARGS_{subcommand}"), "-no-color")
}

#[track_caller]
fn assert_same(story: impl Fn(bool) -> Transcript) {
    let [fast, untraced] = [true, false].map(|is_fast| story(is_fast).seen);
    assert_eq!(fast.len(), untraced.len());
    fast.iter().zip(&untraced).for_each(|(fast, untraced)| assert!(fast == untraced, "{fast:#}\n{untraced:#}"));
}

fn with_large_schema(cli: Cli, api: &Server, configuration: &str) -> Lab {
    let mut lab = using_api(cli, api, configuration);
    lab.set("WITH_LARGE_SCHEMA", "1");
    lab
}

/// Each launch then has a chance to empty other types than the first did.
fn asked_each_time(cli: Cli, api: &Server) -> Lab {
    let mut lab = with_large_schema(cli, api, SMALL);
    lab.set("ASKED_EACH_TIME", "1");
    lab
}

/// For objects that are created in any order.
fn giving_one_id() -> Server {
    Server::start(Speaks::Plain, |_| Reply::With(200, r#"{"id": "same"}"#.into()))
}

fn life_of_resources(cli: Cli, is_fast: bool) -> Transcript {
    let (api, _) = storing(|_| ());
    let mut run = Transcript::new(with_large_schema(cli, &api, SMALL), is_fast);
    run.step("apply -auto-approve", 0, TRIMMED);
    run.lab.write("main.tf", [SMALL, LARGE].concat());
    run.step("plan -out=saved", 0, TRIMMED);
    run.note_saved_plan();
    run.lab.write("main.tf", SMALL);
    run.step("apply saved", 0, "a saved plan may have any type");
    run.step("plan -detailed-exitcode", 2, TRIMMED);

    let moved = "moved {\n from = legacy_object.a\n to = legacy_object.c\n}\nresource \"legacy_object\" \"c\" {}";
    let removed = "removed {\n from = legacy_large.b\n lifecycle { destroy = false }\n}";
    run.lab.write("main.tf", format!("{moved}\n{removed}"));
    run.step("apply -auto-approve", 0, TRIMMED);
    run.lab.write("main.tf", LARGE);
    run.step("import legacy_large.b CANARY-1", 0, "an import may bring any type");
    run.step("destroy -auto-approve", 0, TRIMMED);
    run.lab.write("main.tf", "import {\n to = legacy_large.d\n id = \"CANARY-1\"\n}");
    run.step("plan -generate-config-out=generated.tf", 0, "an import may bring any type");
    run.seen.push(run.lab.read("generated.tf").into());
    run.step("providers schema -json", 0, "this command may need any type");

    run.lab.write("generated.tf", "");
    for invalid in
        ["resource \"legacy_larg\" \"a\" {}", "data \"legacy_large\" \"a\" {}", &SMALL.replace("text", "txt")]
    {
        run.lab.write("main.tf", invalid);
        run.step("plan", 1, TRIMMED);
    }
    run
}

#[test]
fn each_command_is_the_same_under_terraform() {
    assert_same(|is_fast| life_of_resources(TERRAFORM, is_fast));
}

#[test]
#[ignore = "heavy"]
fn each_command_is_the_same_under_opentofu() {
    assert_same(|is_fast| life_of_resources(TOFU, is_fast));
}

#[test]
fn an_edit_at_the_prompt_changes_nothing_of_the_approved_plan() {
    edit_at_the_prompt(TERRAFORM);
}

fn edit_at_the_prompt(cli: Cli) {
    assert_same(|is_fast| {
        let api = giving_one_id();
        let mut run = Transcript::new(asked_each_time(cli, &api), is_fast);
        let remove = |lab: &Lab| std::fs::remove_file(lab.work.join("large.tf")).unwrap();
        run.lab.write("large.tf", LARGE);
        run.apply_after(remove, TRIMMED);
        run.step("apply -auto-approve", 0, TRIMMED);
        // With this variable, the cache is empty when the command begins, and full by its prompt.
        run.lab.set("BASE_URL", "extra");
        run.lab.write("large.tf", LARGE);
        run.apply_after(remove, "--fast saved");
        run
    });
}

#[test]
fn a_state_that_is_being_rewritten_hides_no_type() {
    rewrite_the_state(TOFU);
}

fn rewrite_the_state(cli: Cli) {
    assert_same(|is_fast| {
        let api = giving_one_id();
        let mut run = Transcript::new(asked_each_time(cli, &api), is_fast);
        // Each alias has a launch of its own, and some start while the CLI saves what the others have done.
        let provider = |number| format!("provider \"legacy\" {{ alias = \"a{number}\" }}\n");
        let large = |number| format!("resource \"legacy_large\" \"b{number}\" {{ provider = legacy.a{number} }}\n");
        let providers: String = (0..4).map(provider).collect();
        let other_state = run.lab.write("terraform.tfstate.d/other/terraform.tfstate", "");
        for round in 0..rounds(2) {
            run.lab.write("main.tf", [SMALL, &providers, &(0..4).map(large).collect::<String>()].concat());
            run.lab.plain("apply -auto-approve").ok();
            run.lab.write("main.tf", [SMALL, &providers].concat());
            if round % 2 == 0 {
                run.step("apply -auto-approve", 0, TRIMMED);
            } else {
                let _writer = keep_rewriting(&other_state, run.lab.read("terraform.tfstate"));
                run.step("apply -auto-approve", 0, "It kept the schema whole");
            }
        }
        run
    });
}

/// As another CLI would, until the result is dropped.
fn keep_rewriting(path: &Path, content: String) -> mpsc::Sender<()> {
    let (keep_going, stopped) = mpsc::channel();
    // In place, since to truncate a file can wait for the disk for as long as a command takes to start.
    let file = std::fs::File::options().write(true).open(path).unwrap();
    std::thread::spawn(move || {
        while stopped.recv_timeout(Duration::from_millis(1)) == Err(mpsc::RecvTimeoutError::Timeout) {
            std::os::unix::fs::FileExt::write_all_at(&file, content.as_bytes(), 0).unwrap();
        }
    });
    keep_going
}

#[test]
fn a_schema_that_depends_on_a_variable_or_a_file_is_never_stale() {
    assert_same(|is_fast| {
        let (api, _) = storing(|_| ());
        let mut run = Transcript::new(with_large_schema(TERRAFORM, &api, SMALL), is_fast);
        let plan_with = |run: &mut Transcript, name: &str, saving: &str| {
            run.lab.write("main.tf", SMALL.replace("object", name));
            run.step("plan", 0, "");
            run.step("plan", 0, saving);
        };
        for name in ["one", "two"] {
            run.lab.set("BASE_URL", name);
            plan_with(&mut run, name, TRIMMED);
        }
        run.lab.set("BASE_URL", "other");
        for name in ["three", "four"] {
            run.lab.write("legacy-types.txt", name);
            plan_with(&mut run, name, "is not cached, because it needs a file");
        }
        run
    });
}

#[test]
fn a_call_for_an_emptied_type_never_reaches_the_provider() {
    let (api, _) = storing(|_| ());
    let lab = with_large_schema(TERRAFORM, &api, SMALL);
    lab.traced("--fast", "validate").ok();
    // No known input makes the decision wrong, so the test does.
    let spoil_decision = |lab: &Lab| {
        let is_decision = |path: &Path| path.file_name().unwrap().to_str().unwrap().starts_with("types-");
        let (path, content) = files_under(&lab.path("tmp")).into_iter().find(|(path, _)| is_decision(path)).unwrap();
        lab.write(path, String::from_utf8(content).unwrap().replace("legacy_large", "legacy_object"));
    };
    let ran = apply_after(&lab, "tfshim run --fast --", spoil_decision).exits(1);
    ran.says("--fast left out the schema of legacy_object").says("The provider was not sent this call");
    assert!(api.seen().is_empty());
}

#[test]
fn a_type_that_is_only_in_a_remote_state_keeps_its_schema() {
    use_a_remote_state(TERRAFORM);
}

fn use_a_remote_state(cli: Cli) {
    assert_same(|is_fast| {
        let (api, _) = storing(|_| ());
        let state = Mutex::new(String::new());
        let backend = Server::start(Speaks::Plain, move |seen| {
            if seen.method == "POST" {
                *state.lock().unwrap() = String::from_utf8(seen.body.to_vec()).unwrap();
            }
            Reply::With(200, state.lock().unwrap().clone())
        });
        let lab = with_large_schema(cli, &api, LARGE);
        lab.write(
            "backend.tf",
            format!("terraform {{\n backend \"http\" {{ address = \"http://{}\" }}\n}}", backend.address),
        );
        lab.plain("init").ok();
        let mut run = Transcript::new(lab, is_fast);
        run.step("apply -auto-approve", 0, "the state is not in a local file");
        run.lab.write("main.tf", SMALL);
        run.step("plan -out=saved", 0, "the state is not in a local file");
        run.note_saved_plan();
        run
    });
}

#[test]
fn an_upgraded_provider_is_asked_afresh() {
    upgrade_the_provider(TOFU);
}

fn upgrade_the_provider(cli: Cli) {
    assert_same(|is_fast| {
        let configuration = "resource \"random_integer\" \"a\" {\n min = 1\n max = 9\n seed = 1\n}";
        let mut run = Transcript::new(lab_for(cli).with(&["random@3.4.3"], configuration), is_fast);
        run.step("apply -auto-approve", 0, "--fast saved");
        run.lab.offer("hashicorp", "random");
        run.lab.plain("init -upgrade").ok();
        run.lab.write("new.tf", "resource \"random_bytes\" \"a\" { length = 1 }");
        run.step("plan", 0, "3.9.0");
        run.step("providers schema -json", 0, "--fast saved");
        run
    });
}

#[test]
#[ignore = "heavy"]
fn the_aws_provider_plans_applies_and_destroys_the_same() {
    for cli in [TERRAFORM, TOFU] {
        assert_same(|is_fast| {
            let moto = Moto::start();
            let mut lab = lab_for(cli).with(&["aws"], &moto::configuration_with_no_endpoints(2));
            lab.set("AWS_ENDPOINT_URL", format!("http://{}", moto.address));
            let mut run = Transcript::new(lab, is_fast);
            run.step("plan -out=saved", 0, TRIMMED);
            run.note_saved_plan();
            run.step("apply -auto-approve", 0, TRIMMED);
            run.lab.write("main.tf", run.lab.read("main.tf").split("resource").next().unwrap());
            run.step("destroy -auto-approve", 0, TRIMMED);
            run
        });
    }
}

#[test]
#[ignore = "heavy"]
fn a_slow_validation_is_remembered_until_anything_that_it_can_see_changes() {
    let configuration = format!("provider \"legacy\" {{\n key_file = \"key\"\n endpoint = \"CANARY\"\n}}\n{SMALL}");
    let mut lab = lab().with(&["legacy"], &configuration);
    lab.write("key", "one");
    lab.set("LEGACY_TOKEN", "CANARY-1");
    let is_remembered = |lab: &Lab| {
        lab.traced("--fast", "validate").ok();
        lab.report().healthy().call("ValidateProviderConfig")["cached"] == true
    };
    assert!(!is_remembered(&lab) && is_remembered(&lab));
    lab.set("LEGACY_TOKEN", "CANARY-2");
    assert!(!is_remembered(&lab) && is_remembered(&lab));
    lab.write("main.tf", configuration.replace("CANARY", "CANARY-other"));
    assert!(!is_remembered(&lab) && is_remembered(&lab));
    std::fs::remove_file(lab.work.join("key")).unwrap();
    for _ in 0..2 {
        lab.traced("--fast", "validate").run().exits(1).says("no such file");
    }
    for (path, content) in files_under(&lab.path("store")) {
        assert!(!String::from_utf8_lossy(&content).contains("CANARY"), "{}", path.display());
    }
}

#[test]
#[ignore = "heavy"]
fn a_ci_job_hits_the_cache_of_an_earlier_one() {
    let shared = lab();
    let job = |number: u32| -> Command {
        let mut lab = lab();
        lab.work = shared.path(&format!("job{number}"));
        let package = format!("registry.terraform.io/hashicorp/random/3.9.0/{}", tfshim_tests::lab::go_platform());
        let program = std::fs::read(programs::provider("random")).unwrap();
        lab.program(format!("{number}/{package}/terraform-provider-random_v3.9.0"), program);
        lab.write("main.tf", PET);
        lab.set("TF_DATA_DIR", format!("data{number}"));
        lab.plain(&format!("init -plugin-dir={number}")).ok();
        let mut command = shared.traced("--fast", "plan");
        command.current_dir(&lab.work).env("TF_DATA_DIR", format!("data{number}"));
        for name in ["GITHUB_SHA", "GITHUB_ENV", "RUNNER_NAME", "HOSTNAME", "AWS_SESSION_TOKEN"] {
            command.env(name, format!("value of job {number}"));
        }
        command
    };
    job(1).ok().never_says("--fast saved");
    job(2).ok().says("--fast saved");
    assert!(list(&shared.report().healthy()["launches"])[0]["pid"].is_null());
}

#[test]
fn concurrent_jobs_and_a_cache_that_is_cut_short_do_no_harm() {
    let (api, _) = storing(|_| ());
    let lab = with_large_schema(TERRAFORM, &api, SMALL);
    let plan_side_by_side = || {
        let runs: Vec<_> = (0..4).map(|_| lab.traced("--fast", "plan -lock=false").start()).collect();
        runs.into_iter().for_each(|run| drop(run.wait().exits(0).says("1 to add")));
    };
    plan_side_by_side();
    for (path, content) in files_under(&lab.path("store/cache")) {
        lab.write(path, &content[..content.len() / 2]);
    }
    lab.write(lab.path("store/cache-key"), "");
    plan_side_by_side();
    lab.traced("--fast", "plan").ok().says(TRIMMED);
}

#[test]
#[ignore = "heavy"]
fn the_same_holds_under_the_other_cli() {
    edit_at_the_prompt(TOFU);
    rewrite_the_state(TERRAFORM);
    use_a_remote_state(TOFU);
    upgrade_the_provider(TERRAFORM);
}

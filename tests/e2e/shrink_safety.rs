//! Without a throwaway account, a search touches nothing but what the recorded call did, and writes no secret.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{API_HOST, OTHER_HOST, Reply, Seen, Server, Speaks};
use tfshim_tests::{files_under, scenarios};

use crate::api::{echo, resets_large};
use crate::replay::against;
use crate::shrink::{SHRINK, THROWAWAY, failed_upload, reasons, script, shrunk};
use crate::{lab, rounds};

type Objects = Arc<Mutex<BTreeMap<String, usize>>>;

/// An API that keeps the size of a body under its whole target, and refuses a large one.
fn keeping(objects: &Objects, limit: usize) -> Server {
    let objects = objects.clone();
    Server::start(Speaks::Http2, move |seen| {
        let target = seen.target.split_once(API_HOST).map_or(&*seen.target, |(_, target)| target).to_owned();
        match &*seen.method {
            _ if seen.body.len() > limit => return Reply::With(413, "{}".into()),
            "GET" => return Reply::With(200, "{}".into()),
            "DELETE" => objects.lock().unwrap().remove(&target),
            _ => objects.lock().unwrap().insert(target, seen.body.len()),
        };
        echo(seen)
    })
}

fn with_legacy(api: &Server, configuration: &str) -> (Lab, String) {
    let mut lab = lab().with(&["legacy", "http"], configuration);
    lab.set("FALLBACK_ENDPOINT", format!("https://{API_HOST}"));
    let options = format!("--record {}", lab.use_api(api));
    (lab, options)
}

/// Each argument is either the user's own choice or left to its default, and every other choice is a bystander.
fn assert_bystanders_are_untouched(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let choices = [["production", "staging"], ["main", "side"], ["owners", "guests"]];
    let target = |bits: usize| {
        let [stage, lane, crew] = [0, 1, 2].map(|position| choices[position][bits >> position & 1]);
        format!("/{stage}?lane={lane}&crew={crew}")
    };
    let own = random.usize(1..8);
    let before: BTreeMap<_, _> = (0..8).filter(|&bits| bits != own).map(|bits| (target(bits), bits)).collect();
    let objects = Arc::new(Mutex::new(before.clone()));
    let limit = random.usize(1000..9000);
    let api = keeping(&objects, limit);

    let text = format!("format(\"%{}s\", \"\")", limit + random.usize(1..9000));
    let names = ["stage", "lane", "crew"].into_iter().enumerate().filter(|(position, _)| own >> position & 1 == 1);
    let arguments: String = names.map(|(position, name)| format!("{name} = {:?}\n", choices[position][1])).collect();
    let (configuration, code) = match seed % 4 {
        0 => (format!("resource \"legacy_deployment\" \"a\" {{\n{arguments}text = {text}\n}}"), 2),
        1 => (format!("data \"legacy_deployment\" \"a\" {{\n{arguments}note = \"a\"\ntext = {text}\n}}"), 1),
        2 => (format!("resource \"legacy_deployment\" \"a\" {{\n{arguments}note = \"fatal\"\n}}"), 0),
        _ => {
            let check =
                "lifecycle {\npostcondition {\ncondition = self.status_code == 200\nerror_message = \"No.\"\n}\n}";
            let upload =
                format!("url = \"https://{API_HOST}{}\"\nmethod = \"POST\"\nrequest_body = {text}", target(own));
            (format!("data \"http\" \"a\" {{\n{upload}\n{check}\n}}"), 0)
        }
    };
    let (lab, options) = with_legacy(&api, &configuration);
    // The http provider takes a status for an answer, so its failure is a reset.
    let fault = if seed % 4 == 3 { format!("--fault reset=2,on=api,over={limit},at=headers") } else { String::new() };
    lab.apply(&format!("{options} {fault}")).exits(1);
    let ran = lab.tfshim(SHRINK).run().exits(code);
    match seed % 4 {
        2 => ran.says("`note` is needed").never_says("`stage` "),
        3 => ran.says(&format!("fails at {}", thousands(limit + 1))),
        _ => ran.says("--throwaway-account"),
    };
    let mut after = objects.lock().unwrap().clone();
    assert_eq!(after.remove(&target(own)).is_some(), seed % 4 == 3, "seed {seed}");
    assert_eq!(after, before, "seed {seed}");
    assert!(api.seen().iter().all(|seen| seen.target.ends_with(&target(own))), "seed {seed}");
    lab.assert_nothing_is_left();
}

fn thousands(number: usize) -> String {
    format!("{},{:03}", number / 1000, number % 1000)
}

#[test]
fn a_default_never_leads_a_try_to_a_bystander() {
    (0..3).for_each(assert_bystanders_are_untouched);
}

#[test]
#[ignore = "heavy"]
fn nor_does_it_in_more_searches() {
    (3..3 + rounds(9)).for_each(assert_bystanders_are_untouched);
}

#[test]
fn a_create_that_would_adopt_an_object_is_refused() {
    let objects = Arc::new(Mutex::new(BTreeMap::from([("/scripts/large".to_owned(), 1)])));
    let api = keeping(&objects, 16_384);
    let put = "  create_method = \"PUT\"\n  create_path = \"/scripts/large\"\n  path";
    let mut lab = lab().with(&["restapi"], &scenarios::objects(&[("large", 50_000)]).replace("  path", put));
    let options = format!("--record {}", lab.use_api(&api));
    lab.apply(&options).exits(1);
    let sent = api.seen().len();
    lab.tfshim(SHRINK).run().exits(2).says("could overwrite an object that exists").says("Add --throwaway-account");
    assert_eq!((api.seen().len(), objects.lock().unwrap()["/scripts/large"]), (sent, 1));
}

#[test]
fn no_try_runs_a_program() {
    for query in [String::new(), format!("query = {{ a = \"{}\" }}", "a".repeat(99))] {
        let tool = format!("data \"external\" \"a\" {{\nprogram = [\"sh\", \"tool\", \"--dry-run\"]\n{query}\n}}");
        let lab = lab().with(&["external"], &tool);
        lab.write("tool", format!("echo \"run $*\" >> {}\nexit 3", lab.path("runs").display()));
        lab.traced("--record", "plan").run().exits(1);
        lab.tfshim(SHRINK)
            .run()
            .exits(2)
            .says("it starts a program")
            .says("run another command. Add --throwaway-account");
        assert_eq!(lab.read(lab.path("runs")), "run --dry-run\n");
    }
}

#[test]
fn another_account_is_refused_and_another_shell_is_not() {
    let api = Server::start(Speaks::Http2, resets_large);
    let mut lab = lab().with(&["http"], &scenarios::uploads(&[("a", 18_432)]));
    let options = format!("--record {}", lab.use_api(&api));
    lab.set("TENANT", "CANARY-one");
    lab.traced(&options, "plan").run().exits(1);
    for (name, words) in [("TENANT", "TENANT has another value"), ("GITHUB_OWNER", "GITHUB_OWNER was not set")] {
        lab.tfshim(SHRINK).env(name, "CANARY-two").run().exits(2).says(words).never_says("CANARY");
    }
    lab.tfshim(SHRINK).env_remove("TENANT").run().exits(2).says("TENANT is no longer set");
    assert_eq!(api.seen().len(), 1);
    lab.tfshim(SHRINK).envs(["OLDPWD", "SHLVL", "TERM", "GITHUB_RUN_ID"].map(|name| (name, "2"))).ok();

    let digests = files_under(&lab.path("store/runs")).into_iter();
    for (path, content) in digests.filter(|(path, _)| path.to_str().unwrap().ends_with(".variables.json")) {
        assert!(!String::from_utf8_lossy(&content).contains("CANARY"));
        std::fs::remove_file(path).unwrap();
    }
    lab.tfshim(SHRINK).run().exits(2).says("does not say which variables").says("--throwaway-account");
    assert_eq!(shrunk(&lab, THROWAWAY, 0)["attributes"][0]["fails_bytes"], 16_385);
}

#[test]
fn a_provider_that_is_configured_otherwise_by_now_is_refused() {
    let api = Server::start(Speaks::Http2, |_| Reply::With(413, "{}".into()));
    let configuration = "variable \"host\" {}\nlocals { url = \"https://${var.host}\" }\n\
        provider \"legacy\" { endpoint = local.url }\nresource \"legacy_deployment\" \"a\" {}\n";
    let (lab, options) = with_legacy(&api, configuration);
    lab.write("terraform.tfvars", format!("host = {API_HOST:?}"));
    lab.apply(&options).exits(1);
    let search = || lab.tfshim(&format!("shrink {THROWAWAY}")).run();
    lab.write("main.tf", configuration.replace("local.url }", "\"http://sandbox.test\" }"));
    search().exits(2).says("configuration has changed since the recording, in provider.legacy");
    lab.write("main.tf", format!("# Tidied.\n{}\noutput \"a\" {{ value = 1 }}", configuration.replace(" = ", "  =  ")));
    search().exits(1).never_says("has changed");
    let sent = api.seen().len();
    lab.write("terraform.tfvars", format!("host = {OTHER_HOST:?}"));
    search().exits(2).says("in var.host");
    assert_eq!(api.seen().len(), sent);
}

#[test]
fn a_build_that_lacks_a_recorded_argument_is_refused() {
    let api = Server::start(Speaks::Http2, resets_large);
    let lab = failed_upload(&api, "", "request_timeout_ms = 60000", &script(18_432));
    let ran = lab.tfshim(&format!("{SHRINK} {}", against("http@3.2.1"))).run();
    ran.exits(2).says("that build of the provider has no `request_timeout_ms`");
    assert_eq!(api.seen().len(), 1);
}

#[test]
fn a_redirect_does_not_take_a_try_elsewhere() {
    let moved = |seen: &Seen| match seen.body.len() {
        ..20_000 if seen.target.ends_with("/scripts") => {
            Reply::WithHeader(307, ("location", "/other".into()), "".into())
        }
        _ => Reply::Reset,
    };
    let api = Server::start(Speaks::Http2, moved);
    let lab = failed_upload(&api, "", "", &script(50_000));
    let found = lab
        .tfshim(&format!("{SHRINK} --format json"))
        .run()
        .says("its POST to api.example.test is not the recorded one")
        .json();
    assert!(!reasons(&found).contains(&"request_body size".to_owned()), "{found}");
    assert!(api.seen().iter().all(|seen| seen.target.ends_with("/scripts")));
}

#[test]
fn only_what_the_block_spells_out_is_written() {
    let api = Server::start(Speaks::Http2, resets_large);
    let mut lab = lab();
    // Of the same type and name as the failing block.
    let module = format!(
        "data \"http\" \"a\" {{\nurl = \"https://{API_HOST}/scripts\"\nmethod = \"POST\"\nrequest_body = \"CANARY-module\"\n}}\n\
         output \"key\" {{\nvalue = data.http.a.request_body\nsensitive = true\n}}"
    );
    lab.write("m/main.tf", module);
    lab.write("key.txt", "CANARY-file");
    let state = r#"{"version": 4, "outputs": {"a": {"value": "CANARY-remote", "type": "string", "sensitive": true}}}"#;
    lab.write("other.state", state);
    let configuration = format!(
        r#"variable "pin" {{ sensitive = true }}
        variable "team" {{ default = "plain" }}
        module "m" {{ source = "./m" }}
        data "terraform_remote_state" "r" {{
          backend = "local"
          config  = {{ path = "other.state" }}
        }}
        data "http" "a" {{
          url          = "https://{API_HOST}/scripts"
          method       = "POST"
          request_body = format("%18432s", "")
          request_headers = {{
            A = module.m.key, B = data.terraform_remote_state.r.outputs.a, C = base64encode(var.pin)
            D = file("key.txt"), E = strrev(var.pin), F = var.team, G = "written"
          }}
        }}"#
    );
    lab.set("TF_VAR_pin", "CANARY-pin");
    let mut lab = lab.with(&["http"], &configuration);
    let options = format!("--record {}", lab.use_api(&api));
    lab.apply(&options).exits(1);
    lab.tfshim(&format!("{SHRINK} -o repro/main.tf")).ok();
    assert!(!lab.read("repro/main.tf").contains("CANARY"));

    lab.write("main.tf", configuration.replace("\"http\" \"a\"", "\"http\" \"b\""));
    lab.apply(&options).exits(1);
    let variables = ["a", "b", "c", "d", "e"].map(|name| format!("request_headers_{name}")).join(", ");
    let ran = lab.tfshim(&format!("{SHRINK} -o repro/main.tf")).ok().never_says("CANARY");
    assert!(ran.stderr.ends_with(&format!("variables: {variables}\n")), "{}", ran.stderr);
    let written = lab.read("repro/main.tf");
    let headers = &api.seen()[1].headers;
    assert!(
        ["a", "b", "c", "d", "e"].iter().all(|&name| !written.contains(headers[name].to_str().unwrap())),
        "{written}"
    );
    assert!(written.contains(r#""F" = "plain", "G" = "written""#), "{written}");
}

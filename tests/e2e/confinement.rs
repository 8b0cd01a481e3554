//! A replay does nothing on this machine or to an API that it was not allowed to, least of all a stranger's bundle.

use std::os::unix::net::UnixListener;
use std::process::Command;

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::server::{API_HOST, Reply, Server, Speaks};
use tfshim_tests::{programs, scenarios};

use crate::api::echo;
use crate::lab;
use crate::replay::{against, results};

const READ: &str = "ReadDataSource";
const POWERS: &str = "the bundle could run any program";

/// Records the configuration, and makes a bundle with all of its values.
fn bundled(lab: Lab, providers: &[&str], configuration: &str) -> Lab {
    let lab = lab.with(providers, configuration);
    lab.apply("--record");
    lab.tfshim("bundle -o b.tfshim --keep * --no-check").ok();
    lab
}

fn running_a_program() -> Lab {
    let lab = lab();
    let program = format!("echo ran >> {}; exit 3", lab.path("runs").display());
    bundled(lab, &["external"], &format!("data \"external\" \"a\" {{ program = [\"sh\", \"-c\", {program:?}] }}"))
}

fn runs(lab: &Lab) -> usize {
    lab.read(lab.path("runs")).lines().count()
}

/// As in a container that allows no namespace.
fn without_namespaces(lab: &Lab, words: &str) -> Command {
    let forbid = "for kind in net mnt user; do echo 0 > /proc/sys/user/max_${kind}_namespaces; done";
    let mut command = lab.command("unshare");
    command.args(["--map-root-user", "sh", "-c", &format!("{forbid}; exec tfshim {words}")]);
    command
}

#[test]
fn a_bundle_starts_no_program() {
    let lab = running_a_program();
    let external = against("external");
    for options in ["", "--offline", "--allow-changes"] {
        let read = results(&lab, &format!("b.tfshim {external} {options}"), 0, READ).remove(0);
        assert!(read["result"] == "skipped" && read["detail"].as_str().unwrap().contains("starts a program"), "{read}");
    }
    lab.tfshim(&format!("replay b.tfshim {external} --bisect")).run().exits(125);
    lab.tfshim(&format!("shrink b.tfshim {external} --throwaway-account")).run().exits(2).says("it starts a program");
    for options in ["", "--offline"] {
        lab.tfshim(&format!("replay {external} {options}")).ok().says("it starts a program; --allow-changes lets it");
    }
    assert_eq!(runs(&lab), 1);
    assert_eq!(results(&lab, &format!("{external} --allow-changes"), 0, READ)[0]["result"], "same");
    assert_eq!(runs(&lab), 2);
    lab.assert_nothing_is_left();
}

#[test]
fn where_it_cannot_be_shut_in_only_validations_are_sent() {
    let mut lab = running_a_program();
    let [replay, shrink] = ["replay", "shrink"].map(|word| format!("{word} b.tfshim {}", against("external")));
    let ran = without_namespaces(&lab, &format!("{replay} --offline")).ok().says("only validations are sent");
    ran.says("refuses namespaces")
        .says(POWERS)
        .says("same ValidateDataResourceConfig")
        .says("skipped ConfigureProvider");
    without_namespaces(&lab, &format!("{shrink} --allow-changes")).run().exits(2).says(POWERS);
    without_namespaces(&lab, &format!("replay {} --offline", against("external"))).ok().says("a data source may act");

    let waiting = lab.command(programs::provider("external")).arg("-debug").start();
    waiting.wait_for("}}}'");
    lab.set("TF_REATTACH_PROVIDERS", waiting.stdout().split('\'').nth(1).unwrap());
    lab.tfshim("replay b.tfshim --attach").run().exits(2).says("it is already running").says(POWERS);
    assert_eq!(runs(&lab), 1);

    lab.tfshim("replay b.tfshim --attach --allow-changes").ok().says(POWERS);
    without_namespaces(&lab, &format!("{replay} --allow-changes")).ok().says(POWERS);
    assert_eq!(runs(&lab), 3);
}

#[test]
fn a_bundle_reaches_no_file_socket_server_or_variable() {
    let lab = lab();
    let api = Server::start(Speaks::Plain, echo);
    let [secret, written, socket] = ["home/secret", "home/written", "socket"].map(|name| lab.path(name));
    lab.write(&secret, "mine");
    let listener = UnixListener::bind(&socket).unwrap();
    let configuration = format!(
        r#"data "local_file" "a" {{ filename = {secret:?} }}
        resource "local_file" "b" {{
          filename = {written:?}
          content  = "theirs"
        }}
        data "http" "c" {{ url = "http://{}" }}
        data "legacy_machine" "d" {{ socket = {socket:?} }}
        data "legacy_machine" "e" {{ variable = "LEGACY_TOKEN" }}"#,
        api.address
    );
    let mut lab = bundled(lab, &["local", "http", "legacy"], &configuration);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_ok() && api.seen().len() == 1);
    lab.write(&written, "mine");
    lab.set("LEGACY_TOKEN", "CANARY");

    let replay = |run: &str, provider: &str, options: &str| {
        lab.tfshim(&format!("replay {run} {} --provider {provider} {options}", against(provider))).ok()
    };
    replay("b.tfshim", "local", "--allow-changes").says("no such file").says("it writes a file");
    replay("b.tfshim", "http", "--allow-changes").says("it connects past");
    replay("b.tfshim", "legacy", "--allow-changes")
        .says("it connects past")
        .says("same ReadDataSource data.legacy_machine.e");
    // One's own run sees one's files and variables, and still cannot act.
    replay("", "local", "--offline").says("same ReadDataSource");
    replay("", "legacy", "--offline").says("it connects past").says("the variable has 6 bytes");
    assert!(listener.accept().is_err() && api.seen().len() == 1);
    assert_eq!(lab.read(&written), "mine");
    lab.assert_nothing_is_left();
}

#[test]
fn an_ordinary_user_can_shut_a_provider_in() {
    let lab = running_a_program();
    let mut command = lab.command("unshare");
    command.args(["--map-user=1000", "--map-group=1000", "sh", "-c"]);
    let replay = format!("tfshim replay {}", against("external"));
    command.arg(format!("{replay} b.tfshim && {replay}")).ok().says("may not do").says("--allow-changes lets it");
    assert_eq!(runs(&lab), 1);
}

#[test]
fn a_read_that_may_act_is_sent_only_on_request() {
    let api = Server::start(Speaks::Http2, echo);
    let read = |method: &str| {
        format!("data \"http\" \"{method}\" {{\nurl = \"https://{API_HOST}/a\"\nmethod = \"{method}\"\n}}\n")
    };
    let mut lab = lab().with(&["http"], &(read("GET") + &read("POST")));
    let options = format!("--record {}", lab.use_api(&api));
    lab.traced(&options, "plan").ok();
    let sent_by = |options: &str| {
        let earlier = api.seen().len();
        let ran = lab.tfshim(&format!("replay {} {options}", against("http"))).ok();
        let mut methods: Vec<_> = api.seen().split_off(earlier).into_iter().map(|seen| seen.method).collect();
        methods.sort();
        (methods.join(" "), ran.stdout.contains("skipped"))
    };
    assert_eq!(sent_by(""), ("GET".to_owned(), true));
    assert_eq!(sent_by("--offline"), (String::new(), false));
    assert_eq!(sent_by("--allow-changes"), ("GET POST".to_owned(), false));
}

#[test]
fn so_is_a_refresh_that_may_act() {
    let api = Server::start(Speaks::Http2, |_| Reply::With(200, r#"{"id": "a"}"#.into()));
    for (method, is_sent) in [("GET", true), ("POST", false)] {
        let object =
            scenarios::objects(&[("a", 1)]).replace("  path", &format!("  read_method = \"{method}\"\n  path"));
        let mut lab = lab().with(&["restapi"], &object);
        let route = lab.use_api(&api);
        lab.apply(&route).exits(0);
        lab.traced(&format!("--record {route}"), "plan").ok();
        let earlier = api.seen().len();
        let refresh = results(&lab, &against("restapi"), 0, "ReadResource").remove(0);
        assert_eq!((api.seen().len() > earlier, refresh["result"] != "skipped"), (is_sent, is_sent), "{refresh}");
    }
}

#[test]
fn an_apis_own_words_are_not_taken_for_a_limit_of_the_confinement() {
    const WORDS: &str = "dial tcp 10.0.0.9:443: connect: connection refused; open /a: read-only file system";
    let api = Server::start(Speaks::Http2, |_| Reply::With(400, WORDS.into()));
    let mut lab = lab().with(&["restapi"], &scenarios::objects(&[("a", 1)]));
    let options = format!("--record {}", lab.use_api(&api));
    lab.apply(&options).exits(1);
    lab.tfshim(&format!("replay {} --offline --bisect", against("restapi"))).run().exits(1).never_says("skipped");
}

#[test]
fn a_provider_whose_configuration_fails_is_sent_no_more_work() {
    let api = Server::start(Speaks::Http2, echo);
    let mut lab =
        lab().with(&["restapi"], &scenarios::objects(&[("a", 1)]).replace("  uri", "  test_path = \"/\"\n  uri"));
    let options = format!("--record {}", lab.use_api(&api));
    lab.traced(&options, "plan").ok();
    drop(api);
    let plan = results(&lab, &against("restapi"), 0, "PlanResourceChange").remove(0);
    assert_eq!(plan["detail"], "the provider's configuration failed");
}

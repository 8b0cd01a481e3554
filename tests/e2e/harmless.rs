//! No failure of observation fails a call.

use tfshim_tests::process::Run as _;
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{files_under, free_addresses};

use crate::{lab, pet};

#[test]
fn an_unusable_home_costs_only_the_stored_run() {
    let lab = pet();
    let ran = lab.apply("--home /dev/null/home").exits(0).says("1 added").says("tfshim: 4 launches");
    ran.says("this run was not kept, because /dev/null/home is unusable");
    lab.assert_nothing_is_left();
}

/// A limit on the size of files fails writes as a full disk does, and needs no privileges.
#[test]
fn a_journal_that_cannot_grow_is_counted_as_lost() {
    let lab = lab().with(&["random"], "resource \"random_pet\" \"a\" { count = 100 }");
    let script = "ulimit -f 16; exec tfshim terraform plan";
    lab.command("sh")
        .args(["-c", script])
        .ok()
        .says("100 to add")
        .says("could not be kept")
        .says("the command was not affected");
    assert!(lab.report()["run"]["events_lost"].as_u64() > Some(100));
}

#[test]
fn a_panic_in_an_observer_is_counted_as_lost() {
    let mut lab = pet();
    lab.set("_TFSHIM_BREAK_OBSERVER", "1");
    lab.apply("")
        .exits(0)
        .says("1 added")
        .says("could not be kept (a bug in tfshim's observers)")
        .never_says("panicked");
}

#[test]
fn a_collector_that_refuses_hangs_or_crawls_costs_one_line() {
    let [closed] = free_addresses();
    let hanging = Server::start(Speaks::Plain, |_| Reply::Never);
    let rejecting = Server::start(Speaks::Plain, |_| Reply::With(503, String::new()));
    // It answers, but only once every run has ended.
    let (runs_going_on, runs_ended) = std::sync::mpsc::channel::<()>();
    let runs_ended = std::sync::Mutex::new(runs_ended);
    let crawling = Server::start(Speaks::Plain, move |_| {
        let _ = runs_ended.lock().unwrap().recv();
        Reply::With(200, String::new())
    });
    let mut lab = pet();
    for (address, protocol) in [
        (&closed, "grpc"),
        (&hanging.address, "http/protobuf"),
        (&rejecting.address, "http/json"),
        (&crawling.address, "http/json"),
    ] {
        lab.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"));
        lab.set("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        // Waiting for the exporter's own timeout would outlast the test's timeout.
        lab.set("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000");
        let ran = lab.apply("--quiet").exits(0).says("spans did not reach").says("later with `tfshim export ");
        assert_eq!(ran.stderr.lines().count(), 1, "{}", ran.stderr);
        lab.report().healthy();
    }
    drop(runs_going_on);
}

#[test]
fn the_debug_log_follows_each_launch_connection_and_call_and_holds_no_value() {
    let mut lab = lab().with(&["random"], r#"resource "random_pet" "a" { prefix = "CANARY" }"#);
    lab.set("TFSHIM_DEBUG_LOG", lab.path("debug.log"));
    lab.apply("").exits(0);
    let log = lab.read(lab.path("debug.log"));
    let within_all_spans = |line: &str| {
        ["launch{id=L", "connection{number=1", "call{stream=", "ApplyResourceChange", "CallEnded"]
            .iter()
            .all(|part| line.contains(part))
    };
    assert!(log.lines().any(within_all_spans), "{log}");
    assert!(!log.contains("CANARY"), "{log}");
}

/// To open a named pipe that has no writer hangs, as any use of a network disk that has gone away does.
#[test]
fn a_cache_that_hangs_is_done_without() {
    let lab = pet();
    lab.traced("--schema-cache", "validate").ok();
    let entries = files_under(&lab.path("store")).into_iter().filter(|(_, content)| content.ends_with(b"}"));
    let handshakes: Vec<_> =
        entries.filter(|(_, content)| String::from_utf8_lossy(content).contains(r#" {"protocol":5,"took":"#)).collect();
    let [(handshake, _)] = &handshakes[..] else { panic!("{handshakes:?}") };
    std::fs::remove_file(handshake).unwrap();
    nix::unistd::mkfifo(handshake, nix::sys::stat::Mode::S_IRWXU).unwrap();
    lab.traced("--schema-cache", "providers schema -json").ok().says("random_pet").says("cache did not answer in time");
    assert_eq!(lab.report().calls("GetProviderSchema")[0]["cached"], false);
}

#[test]
fn a_lock_on_the_counts_of_faults_holds_no_call_for_good() {
    let lab = pet();
    lab.script(
        "go.sh",
        "cd \"$TFSHIM_HOME\"/runs/*/; exec 9>fault-counts; cd \"$OLDPWD\"; flock 9; terraform validate 9>&-",
    );
    lab.tfshim("run --fault status=INTERNAL,rpc=ValidateResourceConfig,nth=1 -- ./go.sh").ok().says("is valid");
    assert_eq!(lab.report()["faults"][0]["fired"], 0);
}

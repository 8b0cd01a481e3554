//! OpenTelemetry's variables and replies mean to tfshim what its specification says.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::scripted::field;
use tfshim_tests::server::{Reply, Seen, Server, Speaks};
use tfshim_tests::{eventually, free_addresses, synthetic};

use crate::{lab, pet, sleeper};

const PARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-10f067aa0ba902b7";

fn accept(_: &Seen) -> Reply {
    Reply::With(200, String::new())
}

fn collector_for(lab: &mut Lab, reply: impl Fn(&Seen) -> Reply + Send + Sync + 'static) -> Server {
    let collector = Server::start(Speaks::Plain, reply);
    lab.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.address));
    collector
}

fn holds(seen: &Seen, words: &str) -> bool {
    String::from_utf8_lossy(&seen.body).contains(words)
}

#[test]
fn the_variables_decide_whether_spans_are_sent() {
    let [closed] = free_addresses();
    let proxy = format!("http://{closed}");
    let sampled = format!("{PARENT}-01");
    let unsampled = format!("{PARENT}-00");
    for (variables, is_sent) in [
        (vec![("HTTP_PROXY", proxy.as_str())], true),
        (vec![("OTEL_TRACES_EXPORTER", "otlp,console")], true),
        (vec![("OTEL_EXPORTER_OTLP_TIMEOUT", "0")], true),
        (vec![("OTEL_TRACES_SAMPLER", "always_off")], false),
        (vec![("OTEL_TRACES_SAMPLER", "traceidratio"), ("OTEL_TRACES_SAMPLER_ARG", "0")], false),
        (vec![("TRACEPARENT", sampled.as_str())], true),
        (vec![("TRACEPARENT", unsampled.as_str())], false),
        (vec![("TRACEPARENT", unsampled.as_str()), ("OTEL_TRACES_SAMPLER", "always_on")], true),
    ] {
        let mut lab = lab();
        let collector = collector_for(&mut lab, accept);
        lab.tfshim("run -- true").envs(variables.clone()).ok().never_says("did not reach");
        assert_eq!(!collector.seen().is_empty(), is_sent, "{variables:?}");
    }
}

#[test]
fn the_service_may_be_named_among_the_resource_attributes() {
    let mut lab = lab();
    synthetic::store_run(&lab, "stored", 1);
    lab.set("OTEL_RESOURCE_ATTRIBUTES", "service.name=deploys");
    let services = |lab: &Lab| crate::export::stored_spans(lab).into_iter().map(|span| span.service).collect();
    let listed: Vec<_> = services(&lab);
    assert_eq!(listed[..2], ["deploys", "provider-demo.acme"]);
    lab.set("OTEL_SERVICE_NAME", "wins");
    assert!(services(&lab).contains(&"wins".to_owned()));
}

#[test]
fn only_the_statuses_that_may_pass_are_retried() {
    for (status, is_retried) in [(400, false), (500, false), (429, true), (502, true), (503, true), (504, true)] {
        let mut lab = lab();
        lab.tfshim("run -- true").ok();
        let has_failed = AtomicBool::new(false);
        let collector = collector_for(&mut lab, move |seen| match has_failed.swap(true, Ordering::Relaxed) {
            true => accept(seen),
            false => Reply::With(status, String::new()),
        });
        lab.tfshim("export").run().exits(if is_retried { 0 } else { 2 });
        assert_eq!(collector.seen().len(), if is_retried { 2 } else { 1 }, "{status}");
    }
}

#[test]
fn spans_are_compressed_on_request() {
    let mut lab = lab();
    let collector = collector_for(&mut lab, accept);
    lab.set("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    lab.set("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json");
    lab.tfshim("run -- true").ok().never_says("did not reach");
    let seen = collector.seen().remove(0);
    assert_eq!(seen.headers["content-encoding"], "gzip");
    assert!(seen.headers["user-agent"].to_str().unwrap().starts_with("tfshim/"));
    let sent: serde_json::Value = serde_json::from_reader(flate2::read::GzDecoder::new(&seen.body[..])).unwrap();
    assert_eq!(sent["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["name"], "true");
}

#[test]
fn a_pause_that_the_collector_asks_for_is_kept() {
    let mut lab = lab();
    lab.tfshim("run -- true").ok();
    let first_attempt = Mutex::new(None);
    let collector = collector_for(&mut lab, move |seen| {
        let since = first_attempt.lock().unwrap().get_or_insert_with(Instant::now).elapsed();
        if since < Duration::from_secs(2) { Reply::Busy(2) } else { accept(seen) }
    });
    lab.tfshim("export").ok();
    assert_eq!(collector.seen().len(), 2);
}

#[test]
fn spans_that_the_collector_rejects_are_counted_and_not_sent_again() {
    let mut lab = lab();
    let one_rejected = field(1, [vec![8, 1], field(2, "too old")].concat());
    let collector = collector_for(&mut lab, move |_| Reply::Message(one_rejected.clone()));
    lab.tfshim("run -- true").ok().says("1 of 1 spans did not reach").says("too old");
    assert_eq!(collector.seen().len(), 1);
}

#[test]
#[ignore = "heavy"]
fn a_collector_that_was_away_gets_the_spans_while_the_run_goes_on() {
    let mut lab = sleeper("10m");
    let first_attempt = Mutex::new(None);
    let taken = std::sync::Arc::new(Mutex::new(Vec::new()));
    let shared = taken.clone();
    let _collector = collector_for(&mut lab, move |seen| {
        if first_attempt.lock().unwrap().get_or_insert_with(Instant::now).elapsed() < Duration::from_secs(5) {
            return Reply::With(503, String::new());
        }
        shared.lock().unwrap().push(seen.clone());
        accept(seen)
    });
    let run = lab.traced("", "apply -auto-approve").start();
    eventually("the plan's span", || {
        taken.lock().unwrap().iter().any(|seen| holds(seen, "PlanResourceChange time_sleep")).then_some(())
    });
    run.signal(Signal::SIGINT);
    run.wait().never_says("did not reach");
}

#[test]
fn a_user_is_warned_when_terraform_would_export_a_variables_value() {
    let mut lab = pet();
    lab.write("variables.tf", "variable \"a\" {}");
    let collector = collector_for(&mut lab, accept);
    lab.traced("", "plan -var a=CANARY").ok().never_says("Terraform itself sends");
    assert!(!collector.seen().iter().any(|seen| holds(seen, "CANARY")));
    lab.set("OTEL_TRACES_EXPORTER", "otlp");
    lab.traced("", "plan -var a=CANARY").ok().says("Terraform itself sends its command line");
}

//! The trace, at real collectors and in files.

use std::collections::HashSet;

use serde_json::json;
use tfshim_tests::jaeger::{self, Jaeger, Span};
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{TERRAFORM, TOFU};
use tfshim_tests::server::{Reply, Server, Speaks};
use tfshim_tests::{eventually, list, synthetic};

use crate::{PET, lab, lab_for, pet, sleeper};

pub fn stored_spans(lab: &Lab) -> Vec<Span> {
    jaeger::spans(&lab.tfshim("export --format jaeger-json").ok().json())
}

pub fn whole_trace(jaeger: &Jaeger, lab: &Lab) -> Vec<Span> {
    let expected = stored_spans(lab).len();
    jaeger.trace(lab.report()["run"]["trace_id"].as_str().unwrap(), |spans| spans.len() == expected)
}

#[track_caller]
pub fn named<'a>(spans: &'a [Span], name: &str) -> &'a Span {
    spans.iter().find(|span| span.name == name).unwrap_or_else(|| panic!("no {name} in {spans:#?}"))
}

/// The names from the span up to the root.
pub fn lineage<'a>(spans: &'a [Span], span: &'a Span) -> Vec<&'a str> {
    let parent = |span: &&Span| spans.iter().find(|parent| Some(&parent.id) == span.parent.as_ref());
    std::iter::successors(Some(span), parent).map(|span| span.name.as_str()).collect()
}

fn assert_healthy_trace(spans: &[Span], root: &str) {
    let apply = named(spans, "ApplyResourceChange random_pet");
    assert_eq!(lineage(spans, apply), ["ApplyResourceChange random_pet", "random_pet.a", "apply", root]);
    let start_ups = spans.iter().filter(|span| span.name == "start-up");
    let above_start_ups: HashSet<_> = start_ups.map(|span| lineage(spans, span)[1..3].join(" < ")).collect();
    let launches = ["validate", "plan", "apply"].map(|phase| format!("launch hashicorp/random < {phase}"));
    assert_eq!(above_start_ups, launches.into());
    let below_root = spans.iter().filter(|span| lineage(spans, span).len() == 2);
    assert_eq!(below_root.map(|span| span.name.as_str()).collect::<HashSet<_>>(), ["validate", "plan", "apply"].into());
    assert_eq!(apply.service, "provider-random");
    let tags = ["rpc.system.name", "rpc.method", "rpc.response.status_code", "tfshim.request.messages"]
        .map(|key| apply.tag(key));
    assert_eq!(tags, ["grpc", "tfplugin5.Provider/ApplyResourceChange", "OK", "1"]);
    for process in [root, "launch hashicorp/random"].map(|name| named(spans, name)) {
        assert!(process.tag("process.pid").parse::<u32>().is_ok(), "{process:#?}");
    }
    assert_eq!(named(spans, root).tag("process.executable.name"), root.split(' ').next().unwrap());
    assert!(spans.iter().all(|span| !span.is_error() && lineage(spans, span).last() == Some(&root)), "{spans:#?}");
}

#[test]
fn jaeger_gets_one_connected_trace_from_either_cli() {
    let (jaeger, zipkin) = Jaeger::with_ui();
    for cli in [TERRAFORM, TOFU] {
        let mut lab = lab_for(cli).with(&["random"], PET);
        lab.set("OTEL_EXPORTER_ZIPKIN_ENDPOINT", &zipkin);
        lab.apply("").exits(0).never_says("did not reach");
        assert_healthy_trace(&whole_trace(&jaeger, &lab), &format!("{} apply", cli.program));
    }
}

#[test]
#[ignore = "heavy"]
fn live_export_and_a_later_one_give_the_same_tree() {
    let (jaeger, zipkin) = Jaeger::with_ui();
    let configuration = r#"
        resource "random_pet" "a" { count = 30 }
        resource "time_sleep" "slow" {
          create_duration = "3s"
          depends_on      = [random_pet.a]
        }"#;
    let mut lab = lab().with(&["random", "time"], configuration);
    lab.set("OTEL_EXPORTER_ZIPKIN_ENDPOINT", &zipkin);
    lab.script("both.sh", "terraform apply -auto-approve && terraform plan && sleep 3");
    lab.tfshim("run -- ./both.sh").ok().never_says("did not reach");
    let tree = |spans: Vec<Span>| -> HashSet<_> {
        let tags =
            |span: &Span| ["tfshim.phase", "tfshim.resource.address", "tfshim.critical_path"].map(|key| span.tag(key));
        spans.into_iter().map(|span| (tags(&span), span.id, span.parent, span.name.to_lowercase())).collect()
    };
    assert_eq!(tree(whole_trace(&jaeger, &lab)), tree(stored_spans(&lab)));
}

#[test]
#[ignore = "heavy"]
fn a_wrapper_and_its_cli_get_their_own_spans_as_parents() {
    let mut lab = lab().with(
        &["random"],
        &PET.replace("{}", "{\n provisioner \"local-exec\" { command = \"echo $TRACEPARENT > cli\" }\n}"),
    );
    lab.set("TRACEPARENT", "00-4bf92f3577b34da6a3ce929d0e0e4736-10f067aa0ba902b7-01");
    lab.script("go.sh", "echo $TRACEPARENT > wrapper; terraform apply -auto-approve");
    lab.tfshim("run -- ./go.sh").ok();
    let spans = stored_spans(&lab);
    for (file, span) in [("wrapper", "go.sh"), ("cli", "terraform apply")] {
        assert_eq!(lab.read(file), format!("00-4bf92f3577b34da6a3ce929d0e0e4736-{}-01\n", named(&spans, span).id));
    }
}

#[test]
#[ignore = "heavy"]
fn a_stored_failure_is_sent_later_and_joins_its_parent() {
    let (jaeger, zipkin) = Jaeger::with_ui();
    let mut lab =
        lab().with(&["local"], "resource \"local_file\" \"a\" {\n filename = \"/dev/null/a\"\n content = \"a\"\n}");
    lab.set("TRACEPARENT", "00-4bf92f3577b34da6a3ce929d0e0e4736-10f067aa0ba902b7-01");
    lab.apply("").exits(1);
    lab.tfshim("export").run().exits(2).says("no collector is set");
    lab.tfshim("export").env("OTEL_EXPORTER_ZIPKIN_ENDPOINT", zipkin).ok().says("4bf92f3577b34da6a3ce929d0e0e4736");
    let spans = whole_trace(&jaeger, &lab);
    assert_eq!(named(&spans, "terraform apply").parent.as_deref(), Some("10f067aa0ba902b7"));
    let failed = named(&spans, "ApplyResourceChange local_file");
    assert_eq!(lineage(&spans, failed).len(), spans.iter().filter(|span| span.is_error()).count());
    assert!(failed.is_error());
    assert_eq!(
        (&failed.logs[0]["event"], &failed.logs[0]["summary"]),
        (&json!("diagnostic"), &json!("Create local file error"))
    );

    let otlp = lab.tfshim("export --format otlp-json").ok().json();
    let exported = list(&otlp["resourceSpans"]).iter().flat_map(|group| list(&group["scopeSpans"][0]["spans"]));
    assert_eq!(exported.filter(|span| span["traceId"] == "4bf92f3577b34da6a3ce929d0e0e4736").count(), spans.len());
}

#[test]
#[ignore = "heavy"]
fn a_long_run_is_written_with_each_span_once() {
    let lab = lab();
    // With the root, the launch and its start-up, one more span than two rounds of writing hold.
    synthetic::store_run(&lab, "long", 4094);
    let otlp = lab.tfshim("export --format otlp-json").ok().json();
    let spans = list(&otlp["resourceSpans"]).iter().flat_map(|group| list(&group["scopeSpans"][0]["spans"]));
    let ids: Vec<_> = spans.map(|span| span["spanId"].as_str().unwrap()).collect();
    assert_eq!((ids.len(), ids.iter().collect::<HashSet<_>>().len()), (4097, 4097));

    let trace = &lab.tfshim("export --format jaeger-json").ok().json()["data"][0];
    assert_eq!(list(&trace["spans"]).len(), 4097);
    assert!(
        list(&trace["spans"]).iter().all(|span| trace["processes"][span["processID"].as_str().unwrap()].is_object())
    );
}

#[test]
fn spans_leave_while_the_run_goes_on() {
    let collector = Server::start(Speaks::Plain, |_| Reply::With(200, String::new()));
    let mut lab = sleeper("10m");
    lab.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", collector.address));
    let _run = lab.traced("", "apply -auto-approve").start();
    let has_plan = |seen: &tfshim_tests::server::Seen| {
        String::from_utf8_lossy(&seen.body).contains("PlanResourceChange time_sleep")
    };
    assert_eq!(eventually("a span", || collector.seen().into_iter().find(has_plan)).target, "/v1/traces");
}

#[test]
fn otlp_uses_tls_and_headers_over_both_transports() {
    let mut lab = pet();
    lab.apply("").exits(0);
    lab.set("OTEL_EXPORTER_OTLP_HEADERS", "x-key=open%20sesame");
    lab.set("OTEL_RESOURCE_ATTRIBUTES", "team=platform%20team");
    for (protocol, speaks) in [("grpc", Speaks::Http2), ("http/protobuf", Speaks::Http1), ("http/json", Speaks::Http1)]
    {
        let collector =
            Server::start(
                speaks,
                move |_| if protocol == "grpc" { Reply::Grpc } else { Reply::With(200, String::new()) },
            );
        lab.set("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        lab.set("OTEL_EXPORTER_OTLP_ENDPOINT", format!("https://{}", collector.address));
        lab.tfshim("export").env("OTEL_EXPORTER_OTLP_CERTIFICATE", lab.write("ca.pem", &collector.pki.authority)).ok();
        let seen = collector.seen().remove(0);
        assert_eq!(seen.headers["x-key"], "open sesame");
        assert!(String::from_utf8_lossy(&seen.body).contains("platform team"));
    }
}

#[test]
#[ignore = "heavy"]
fn the_current_jaeger_takes_otlp_over_both_transports() {
    let (jaeger, endpoints) = Jaeger::current();
    for (protocol, endpoint) in ["grpc", "http/protobuf"].into_iter().zip(endpoints) {
        let mut lab = pet();
        lab.set("OTEL_EXPORTER_OTLP_PROTOCOL", protocol);
        lab.set("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
        lab.apply("").exits(0).never_says("did not reach");
        assert_healthy_trace(&whole_trace(&jaeger, &lab), "terraform apply");
    }
}

#[test]
#[ignore = "heavy"]
fn the_spans_of_opentofu_and_terragrunt_join_the_trace() {
    let (jaeger, [_, endpoint]) = Jaeger::current();
    let mut lab = lab_for(TOFU).with(&["random"], PET);
    lab.write("terragrunt.hcl", "");
    lab.set("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint);
    lab.set("OTEL_TRACES_EXPORTER", "otlp");
    lab.set("TG_TELEMETRY_TRACE_EXPORTER", "otlpHttp");
    lab.tfshim("run --").arg(tfshim_tests::programs::terragrunt()).arg("plan").ok();
    let is_from =
        |span: &Span, service: &str| span.service.contains(service) && span.tags["tfshim.directory"].is_null();
    let services = ["OpenTofu", "terragrunt"];
    let spans = jaeger.trace(lab.report()["run"]["trace_id"].as_str().unwrap(), |spans| {
        let has_root = spans.iter().any(|span| span.tags["tfshim.run.id"].is_string());
        has_root && services.iter().all(|service| spans.iter().any(|span| is_from(span, service)))
    });
    assert!(
        spans
            .iter()
            .any(|span| is_from(span, "OpenTofu") && lineage(&spans, span).ends_with(&["tofu plan", "terragrunt"]))
    );
}

//! Faults on Terraform's connection to the provider.

use std::time::Instant;

use h2::Reason;
use serde_json::json;
use tfshim_tests::process::Run as _;
use tfshim_tests::scripted::{APPLY, ScriptedLaunch, field, message, read_all};
use tfshim_tests::{list, scenarios};

use crate::export::{named, stored_spans};
use crate::{lab, pet};

const RESET: &str = "--fault reset=INTERNAL_ERROR,rpc=ApplyResourceChange,over=";

#[test]
#[ignore = "heavy"]
fn a_large_create_is_reset_and_a_small_one_is_made() {
    let lab = lab().with(&["local"], &scenarios::files(&[("small", 4_000), ("large", 18_000)]));
    let ran = lab.apply(&format!("{RESET}16KiB")).exits(1).says("RST_STREAM with error code: INTERNAL_ERROR");
    assert!(ran.stderr.starts_with("tfshim: injecting the fault reset=INTERNAL_ERROR"));
    assert_eq!(["small.txt", "large.txt"].map(|name| lab.work.join(name).exists()), [true, false]);

    let report = lab.report();
    assert_eq!(report.problems(), ["rpc-stream-reset", "size-threshold"]);
    report.finding("rpc-stream-reset", &["Injected: ", "local_file.large"]);
    let struck = report.calls("ApplyResourceChange").into_iter().find(|call| call["outcome"] == "reset").unwrap();
    assert_eq!(
        (&struck["reset"]["code"], &struck["reset"]["by"], &report["faults"][0]["fired"]),
        (&json!("INTERNAL_ERROR"), &json!("fault"), &json!(1))
    );
    let spans = stored_spans(&lab);
    let marked: Vec<_> = spans.iter().filter(|span| span.tags["tfshim.injected"] == true).collect();
    assert_eq!(
        (marked.len(), marked[0].tag("tfshim.resource.address"), &marked[0].logs[0]["event"]),
        (1, "local_file.large".into(), &json!("reset"))
    );
    assert_eq!(named(&spans, "terraform apply").logs[0]["kind"], "rpc-stream-reset");

    let bytes = struck["request"]["bytes"].as_u64().unwrap();
    lab.apply(&format!("{RESET}{}", bytes - 1)).exits(1);
    lab.apply(&format!("{RESET}{bytes}")).exits(0).says("never fired");
    lab.report().healthy().finding("fault-not-fired", &[]);
}

#[test]
fn a_bad_or_unsafe_rule_is_refused_before_terraform_starts() {
    let mut lab = pet();
    let ran = lab.apply("--fault reset=INTERNAL_ERROR,ovr=16KiB").exits(2).says("did you mean over?");
    assert!(
        ran.stderr.ends_with("  reset=INTERNAL_ERROR,ovr=16KiB\n                       ^^^^^^^^^\n"),
        "{}",
        ran.stderr
    );
    lab.apply("--fault reset=CANCEL,at=body").exits(2).says("a change that it has begun").says("--allow-lost-state");
    lab.tfshim("runs").ok().says("there are no runs");
    crate::install::install(&mut lab);
    lab.plain("plan").env("TFSHIM_FAULT", "drop").run().exits(1).says("--allow-lost-state");
    lab.plain("plan").env("TFSHIM_FAULT", "delay=1ms; status=ABORTED,rpc=Plan*").run().exits(1).says("code = Aborted");
}

#[test]
#[ignore = "heavy"]
fn counts_and_seeds_span_the_launches_of_a_run() {
    let lab = pet();
    let struck = |options: &str| {
        lab.traced(options, "plan -parallelism=1").ok();
        let report = lab.report();
        list(&report["calls"])
            .iter()
            .filter(|call| call["injected"] != json!([]))
            .map(|call| format!("{} {}", call["launch"], call["rpc"]))
            .collect::<Vec<_>>()
    };
    assert_eq!(struck("--fault delay=1ms,rpc=ValidateResourceConfig,nth=2"), [r#""L3" "ValidateResourceConfig""#]);
    assert_eq!(struck("--fault delay=1ms,rpc=Validate*,provider=hashicorp/r*,times=3").len(), 3);
    assert_eq!(struck("--fault delay=1ms,provider=aws --fault delay=1ms,type=random_id"), [""; 0]);
    let seeded = |seed| struck(&format!("--fault delay=1ms,chance=0.5 --seed {seed}"));
    assert!(seeded(1) == seeded(1) && seeded(1) != seeded(2));
}

#[test]
#[ignore = "heavy"]
fn kill_and_drop_give_plugin_did_not_respond() {
    for (action, kind, words) in [
        ("kill=SIGKILL", "killed", "SIGKILL"),
        ("kill=SIGSEGV", "panic", "SIGSEGV"),
        ("drop", "rpc-stream-reset", "closed"),
        ("goaway=ENHANCE_YOUR_CALM", "rpc-stream-reset", "GOAWAY"),
    ] {
        let lab = pet();
        let said =
            lab.apply(&format!("--fault {action},rpc=ApplyResourceChange --allow-lost-state")).exits(1).flowing();
        assert!(said.contains("Plugin did not respond") || said.contains("Request cancelled"), "{said}");
        let report = lab.report();
        assert_eq!(report.problems(), [kind]);
        report.finding(kind, &["Injected: ", words, "random_pet.a"]);
        lab.assert_nothing_is_left();
    }
}

#[test]
#[ignore = "heavy"]
fn a_start_delay_gives_terraforms_own_timeout() {
    let lab = pet();
    lab.traced("--fault start-delay=65s", "validate")
        .run()
        .exits(1)
        .says("timeout while waiting for plugin to start")
        .says("is still starting after");
    let report = lab.report();
    assert_eq!(report.problems(), ["slow-start"]);
    report.finding("slow-start", &["Injected: ", "did not start within 60 s"]);
    lab.assert_nothing_is_left();
}

#[tokio::test]
async fn a_struck_request_never_reaches_the_provider() {
    let lab = lab();
    let rules = [
        "reset=0x99,type=a",
        "reset=CANCEL,type=b,at=headers",
        "status=ABORTED,type=c",
        "status=ABORTED,type=d,at=headers",
        "hang,type=e,at=headers",
    ];
    let launch = ScriptedLaunch::new(&lab, &format!("--fault {}", rules.join(" --fault "))).await;
    let call = |type_name| launch.client.call(APPLY, &field(1, type_name));
    assert_eq!(call("a").await.unwrap_err().reason(), Some(0x99.into()));
    assert_eq!(read_all(call("b").await.unwrap().body_mut()).await.unwrap_err().reason(), Some(Reason::CANCEL));
    assert_eq!(call("c").await.unwrap().headers()["grpc-status"], "10");
    assert_eq!(call("d").await.unwrap().body_mut().trailers().await.unwrap().unwrap()["grpc-status"], "10");
    assert!(!call("e").await.unwrap().body().is_end_stream());
    assert!(!launch.has_arrival());
    launch.finish().await;
    assert!(list(&lab.report()["faults"]).iter().all(|rule| rule["fired"] == 1));
}

#[tokio::test]
async fn a_response_is_cut_in_its_middle_or_by_its_size() {
    let lab = lab();
    let mut launch =
        ScriptedLaunch::new(&lab, "--fault reset=INTERNAL_ERROR,at=body,response-over=100 --allow-lost-state").await;
    for length in [95, 96] {
        let response = launch.client.call(APPLY, b"");
        launch.arrival().await.answer(&vec![7; length]);
        let mut body = response.await.unwrap().into_body();
        assert_eq!(body.data().await.unwrap().unwrap().len(), if length == 95 { 100 } else { 50 });
        assert_eq!(
            read_all(&mut body).await.err().and_then(|error| error.reason()),
            (length == 96).then_some(Reason::INTERNAL_ERROR)
        );
    }
    launch.finish().await;
}

#[tokio::test]
async fn slowed_calls_arrive_whole_and_no_sooner_than_asked() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(
        &lab,
        "--fault delay=300ms,type=a --fault delay=300ms,type=b,at=body --fault throttle=10KB/s,type=c",
    )
    .await;
    for type_name in ["a", "b", "c"] {
        let started = Instant::now();
        let request = [field(1, type_name), field(9, [1; 1500])].concat();
        let response = launch.client.call(APPLY, &request);
        let mut call = launch.arrival().await;
        assert_eq!(call.read().await, message(&request));
        call.answer(&request);
        let mut body = response.await.unwrap().into_body();
        assert_eq!(
            (read_all(&mut body).await.unwrap(), body.trailers().await.unwrap().is_some()),
            (message(&request).to_vec(), true)
        );
        assert!(started.elapsed().as_millis() >= 300, "{type_name}");
    }
    launch.finish().await;
}

#[tokio::test]
async fn an_injected_goaway_is_a_real_frame() {
    let lab = lab();
    let launch = ScriptedLaunch::new(&lab, "--fault goaway=ENHANCE_YOUR_CALM --allow-lost-state").await;
    launch.client.call(APPLY, b"").await.unwrap_err();
    assert_eq!(launch.client.refusal().reason(), Some(Reason::ENHANCE_YOUR_CALM));
    launch.end_with("exit 0").await;
}

#[tokio::test]
async fn a_call_that_tfshim_does_not_know_is_not_cut_off_unless_state_may_be_lost() {
    for (permission, is_struck) in [("", false), ("--allow-lost-state", true)] {
        let lab = lab();
        let mut launch =
            ScriptedLaunch::new(&lab, &format!("--fault reset=CANCEL,at=body,rpc=Read* {permission}")).await;
        let response = launch.client.call("/tfplugin6.Provider/ReadAndRotateSecret", b"");
        launch.arrival().await.answer(b"rotated");
        assert_eq!(read_all(response.await.unwrap().body_mut()).await.is_err(), is_struck);
        launch.finish().await;
    }
}

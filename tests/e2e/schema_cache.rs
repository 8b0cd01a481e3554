//! Schema requests answered from disk.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM, TOFU};
use tfshim_tests::scripted::{IdleRun, Plugin, ScriptedLaunch, field, read_all};
use tfshim_tests::{files_under, list};

use crate::export::{named, stored_spans};
use crate::{PET, lab, lab_for, pet};

fn was_cached(lab: &Lab, options: &str) -> bool {
    lab.traced(&format!("--schema-cache {options}"), "plan").ok().says("1 to add");
    lab.report().healthy().calls("GetProviderSchema")[0]["cached"] == true
}

#[test]
#[ignore = "heavy"]
fn the_second_run_starts_no_provider_for_the_schema() {
    for cli in [TERRAFORM, TOFU] {
        let lab = lab_for(cli).with(&["random"], PET);
        assert!(!was_cached(&lab, ""));
        lab.apply("--schema-cache")
            .exits(0)
            .says("1 added")
            .says("The schema cache answered")
            .says("spared 1 provider start");
        let report = lab.report().healthy();
        assert_eq!(
            report.launches().iter().map(|launch| launch["pid"].is_u64()).collect::<Vec<_>>(),
            [false, true, true, true]
        );
        assert_eq!(named(&stored_spans(&lab), "GetProviderSchema").tags["tfshim.cached"], true);
        let schemas = [lab.plain("providers schema -json"), lab.traced("--schema-cache", "providers schema -json")]
            .map(|mut command| command.ok().stdout);
        assert_eq!(schemas[0], schemas[1]);
        lab.assert_nothing_is_left();
    }
}

#[test]
fn ctrl_c_does_not_end_a_launch_that_is_reading_the_providers_checksum() {
    let lab = pet();
    let large = lab.script("large", "");
    std::fs::File::options().write(true).open(&large).unwrap().set_len(1 << 30).unwrap();
    let real = programs::provider("random");
    lab.script("provider", &format!(": {}\nsleep 0.5\nexec {}", large.display(), real.display()));
    let run = lab.traced("--schema-cache --provider random=./provider", "validate").start();
    lab.report_when(|report| !report.launches().is_empty());
    for (pid, line) in lab.processes() {
        if line.contains("/hashicorp/random/terraform-provider-random") {
            let _ = kill(Pid::from_raw(pid), Signal::SIGINT);
        }
    }
    run.wait().exits(0);
}

#[test]
fn a_kill_fault_has_a_provider_to_kill() {
    let lab = pet();
    assert!(!was_cached(&lab, ""));
    lab.traced("--schema-cache --fault kill=KILL,rpc=GetProviderSchema", "plan").run().exits(1);
    assert_eq!(lab.report().problems(), ["killed"]);
}

#[tokio::test]
async fn an_answer_from_disk_is_the_same_in_every_byte_and_only_for_the_same_protocols() {
    let lab = lab();
    let mut answers = Vec::new();
    let idle_run = IdleRun::new(&lab, &programs::provider("random"), "--schema-cache");
    for protocols in ["5,6", "6,5", "5"] {
        let plugin = Plugin::offering(protocols, lab.command(&idle_run.link));
        let client = plugin.connect().await;
        let (head, mut body) = client.call("/tfplugin5.Provider/GetSchema", b"").await.unwrap().into_parts();
        answers.push((head.headers, read_all(&mut body).await.unwrap(), body.trailers().await.unwrap()));
        plugin.shut_down(client).await;
    }
    idle_run.finish();
    assert!(answers[0] == answers[1]);
    assert_eq!(
        lab.report().calls("GetProviderSchema").iter().map(|call| &call["cached"]).collect::<Vec<_>>(),
        [false, true, false]
    );
}

#[test]
fn a_changed_binary_or_environment_and_a_damaged_entry_all_miss() {
    let mut lab = pet();
    let build = |lab: &Lab, provider: &str| lab.program("build", std::fs::read(programs::provider(provider)).unwrap());
    build(&lab, "random");
    let is_hit = |lab: &Lab| was_cached(lab, "--provider random=build");
    assert!(!is_hit(&lab) && is_hit(&lab));
    lab.set("TRACEPARENT", "00-4bf92f3577b34da6a3ce929d0e0e4736-10f067aa0ba902b7-01");
    assert!(is_hit(&lab));
    lab.set("FEATURE_FLAG", "on");
    assert!(!is_hit(&lab) && is_hit(&lab));
    build(&lab, "random@3.6.0");
    assert!(!is_hit(&lab) && is_hit(&lab));
    let wrapper = format!("--provider random={}", lab.script("wrapper", "exec ./build").display());
    assert!(!was_cached(&lab, &wrapper) && was_cached(&lab, &wrapper));
    build(&lab, "random");
    assert!(!was_cached(&lab, &wrapper));
    for (path, mut content) in
        files_under(&lab.path("store/cache/schemas")).into_iter().filter(|(_, content)| content.len() > 1000)
    {
        content[999] ^= 1;
        lab.write(path, content);
    }
    assert!(!is_hit(&lab) && is_hit(&lab));
}

#[tokio::test]
async fn only_a_good_answer_is_cached() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "--schema-cache").await;
    for attempt in 0..4 {
        let response = launch.client.call("/tfplugin6.Provider/GetProviderSchema", b"");
        match attempt {
            0 => launch.arrival().await.fail(13, "broken"),
            1 => launch.arrival().await.answer(&field(4, [8, 1])),
            2 => launch.arrival().await.answer(&field(6, [16, 1])),
            _ => {}
        }
        read_all(response.await.unwrap().body_mut()).await.unwrap();
    }
    launch.finish().await;
    assert_eq!(
        lab.report().calls("GetProviderSchema").iter().map(|call| &call["cached"]).collect::<Vec<_>>(),
        [false, false, false, true]
    );
}

#[test]
fn concurrent_runs_are_safe() {
    let lab = pet();
    let runs: Vec<_> = (0..6).map(|_| lab.traced("--schema-cache", "plan -lock=false").start()).collect();
    runs.into_iter().for_each(|run| drop(run.wait().exits(0).says("1 to add")));
    assert!(was_cached(&lab, ""));
}

#[test]
#[ignore = "heavy"]
fn a_provider_that_needs_its_schema_request_gets_it() {
    // This version is from before the capability.
    let mut lab = lab().with(&["random@3.4.3"], PET);
    lab.set("TF_LOG", "trace");
    lab.traced("--schema-cache", "plan").ok();
    let log = lab.traced("--schema-cache", "plan").ok().stderr;
    let received = log
        .lines()
        .filter(|line| line.contains("Received request"))
        .filter_map(|line| line.split("tf_rpc=").nth(1)?.split(' ').next());
    let received: Vec<_> = received.collect();
    assert_eq!(
        (received[0], received.iter().filter(|rpc| **rpc == "GetProviderSchema").count()),
        ("GetProviderSchema", 2),
        "{received:?}"
    );
    assert!(lab.report().launches()[0]["pid"].is_null());
    assert!(lab.report().calls("GetProviderSchema").iter().all(|call| call["cached"] == true));
}

#[test]
fn a_provider_that_fails_at_its_late_start_is_explained() {
    let lab = pet();
    lab.script(
        "moody",
        &format!("[ -e broken ] && echo no licence >&2 && exit 3\nexec {}", programs::provider("random").display()),
    );
    assert!(!was_cached(&lab, "--provider random=moody"));
    lab.write("broken", "");
    lab.traced("--quiet --schema-cache --provider random=moody", "plan")
        .run()
        .exits(1)
        .says("exit code 3 before its handshake: no licence");
    let report = lab.report();
    assert_eq!((report.problems(), list(&report["findings"][0]["launches"]).len()), (vec!["start-failed"], 1));
    lab.assert_nothing_is_left();
}

//! Each kind of failure, as it really happens. The kinds about the API are in `api.rs`.

use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM, TOFU};
use tfshim_tests::scripted::{APPLY, IdleRun, Plugin, ScriptedLaunch, field};
use tfshim_tests::{list, scenarios};

use crate::{assert_only, lab, lab_for, pet};

pub const BAD_KEY: &str = r#"data "tls_public_key" "a" { private_key_pem = "nope" }"#;

fn external(script: &str) -> Lab {
    lab().with(&["external"], &format!("data \"external\" \"a\" {{ program = [\"sh\", \"-c\", {script:?}] }}"))
}

/// Runs `before`, then becomes the random provider.
fn wrapped(lab: &Lab, before: &str) -> String {
    format!(
        "--provider random={}",
        lab.script("wrapper", &format!("{before}\nexec {}", programs::provider("random").display())).display()
    )
}

/// A control group of version 2 with these files, in a tree of the test's own.
fn confine(lab: &mut Lab, files: &[(&str, &str)]) -> std::path::PathBuf {
    lab.write(lab.path("system/proc/self/cgroup"), "0::/pod\n");
    files.iter().for_each(|(name, content)| drop(lab.write(lab.path("system/sys/fs/cgroup/pod").join(name), content)));
    lab.set("_TFSHIM_SYSTEM_ROOT", lab.path("system"));
    lab.path("system/sys/fs/cgroup/pod")
}

#[test]
#[ignore = "heavy"]
fn a_long_call_that_fails_is_one_finding_with_its_error() {
    let lab = external("sleep 3; echo no such machine >&2; exit 1");
    lab.apply("--long-call 1s").exits(1).never_says("EOF");
    let report = lab.report();
    assert_eq!(report.problems(), ["child-process"]);
    report.finding("child-process", &["ReadDataSource of data.external.a failed after", "`sleep`", "no such machine"]);
    lab.tfshim("report --fail-on error").run().exits(1).says("[child-process]");
}

#[test]
#[ignore = "heavy"]
fn a_slow_start_tells_waiting_from_throttling() {
    let mut lab = pet();
    lab.traced(&format!("--slow-start 1s {}", wrapped(&lab, "sleep 1.5")), "validate")
        .ok()
        .says("is still starting after");
    assert_only(&lab, "slow-start", &["to start", "waiting, not working", "Its binary is", "2 launches were slow"]);

    let group = confine(
        &mut lab,
        &[("cpu.max", "10000 100000"), ("cpu.stat", "throttled_usec 0"), ("memory.max", "1073741824")],
    );
    let throttle = format!(
        "sleep 0.5; echo throttled_usec $(($$ * 1000000)) > {0}/new; mv {0}/new {0}/cpu.stat; sleep 1",
        group.display()
    );
    lab.traced(&format!("--slow-start 1s {}", wrapped(&lab, &throttle)), "validate").ok();
    assert_only(
        &lab,
        "slow-start",
        &["held back by its CPU limit", "0.10 of a core", "of a limit of 1.0 GiB", "raise the CPU limit"],
    );
}

/// The header of a 64-bit program for the processor with this number.
fn elf_for(machine: u8) -> Vec<u8> {
    [&b"\x7fELF\x02\x01\x01"[..], &[0; 9], &[2, 0, machine, 0, 1], &[0; 99]].concat()
}

#[test]
fn a_failed_start_names_the_platform_or_the_interpreter_and_never_our_own_file() {
    let lab = pet();
    let (machine, platform) = if cfg!(target_arch = "aarch64") { (62, "linux_amd64") } else { (183, "linux_arm64") };
    for (content, cause) in [
        (elf_for(machine), platform),
        (b"\xcf\xfa\xed\xfe\x0c\0\0\x01".to_vec(), "darwin_arm64"),
        (b"#!/opt/none/python3 -u\n".to_vec(), "/opt/none/python3"),
        (b"#!/bin/sh\r\nexit\r\n".to_vec(), "CRLF line ends"),
    ] {
        lab.program("provider", content);
        let ran = lab.traced("--quiet --provider random=provider", "validate").run().exits(1);
        ran.says(cause).never_says("ELF architecture");
        assert_only(&lab, "start-failed", &[cause]);
    }
}

#[test]
#[ignore = "heavy"]
fn each_cause_of_a_failed_start_reaches_terraforms_error_and_has_its_remedy() {
    let lab = pet();
    let foreign = elf_for(22);
    let long_folder = lab.path(&"deep".repeat(30));
    std::fs::create_dir(&long_folder).unwrap();
    let long_socket = format!(
        "#!/bin/sh\nPLUGIN_UNIX_SOCKET_DIR={} exec {}",
        long_folder.display(),
        programs::provider("random").display()
    );
    for (name, content, reason, remedy) in [
        ("chatty", &b"#!/bin/sh\necho hello\nexec sleep 60"[..], "printed \"hello\"", "stderr"),
        ("page", b"<html>404</html>", "exec format error", "failed download"),
        ("foreign", &foreign, "another platform", "this system and processor"),
        ("unmarked", b"#!/bin/sh", "permission denied", "chmod +x"),
        ("orphan", b"#!/no/such/loader", "no such file or directory", "loader"),
        ("busy", &std::fs::read("/bin/true").unwrap(), "text file busy", "plugin cache"),
        (
            "old",
            b"#!/bin/sh\necho '1|4|unix|/dev/null|netrpc'\nexec sleep 60",
            "incompatible API version",
            "protocol 5 or 6",
        ),
        (
            "quitter",
            b"#!/bin/sh\necho no licence >&2\nexit 3",
            "exit code 3 before its handshake: no licence",
            "by hand",
        ),
        ("deep", long_socket.as_bytes(), "before its handshake", "short path"),
    ] {
        let path = if name == "unmarked" { lab.write(name, content) } else { lab.program(name, content) };
        let _writer = (name == "busy").then(|| std::fs::OpenOptions::new().append(true).open(&path).unwrap());
        lab.traced(&format!("--quiet --provider random={name}"), "validate").run().exits(1).says(reason);
        assert_only(&lab, "start-failed", &[remedy]);
    }
    lab.assert_nothing_is_left();
}

#[test]
#[ignore = "heavy"]
fn a_panic_names_its_frame_and_its_call_under_either_cli() {
    for cli in [TERRAFORM, TOFU] {
        let lab = lab_for(cli).with(&["tls@2.0.1"], BAD_KEY);
        lab.apply("").exits(1).says("nil pointer dereference");
        assert_only(
            &lab,
            "panic",
            &["in ReadDataSource of data.tls_public_key.a", "data_source_public_key.go:", "Memory was fine"],
        );
        lab.tfshim("report").ok().says("goroutine");
    }
    let lab = lab().with(&["random"], crate::tracing::OVERFLOW);
    lab.apply("").exits(1);
    assert_only(&lab, "panic", &["in ApplyResourceChange of random_integer.a", "resource_integer.go:"]);
}

#[test]
fn a_kill_is_out_of_memory_only_if_the_kernel_counted_one() {
    let mut lab = external(". ./before; kill -9 $PPID");
    let group = confine(&mut lab, &[("memory.max", "1073741824"), ("memory.events", "oom_kill 4\n")]);
    lab.write("before", "sleep 0.2");
    lab.apply("").exits(1);
    assert_only(&lab, "killed", &["SIGKILL", "data.external.a", "counted no OOM kill"]);
    lab.write("before", format!("sleep 0.2; echo oom_kill 5 > {}/memory.events", group.display()));
    lab.apply("").exits(1);
    assert_only(&lab, "out-of-memory", &["rose by 1", "of a limit of 1.0 GiB"]);
}

#[test]
fn a_provider_under_ulimit_runs_out_of_memory() {
    let lab = pet();
    lab.apply(&wrapped(&lab, "ulimit -v 400000")).exits(1);
    assert_only(&lab, "out-of-memory", &["Go said"]);
}

#[test]
#[ignore = "heavy"]
fn thirty_aliases_are_named_as_the_cause_of_launches_and_memory() {
    let alias = |number| {
        format!(
            "provider \"random\" {{ alias = \"a{number}\" }}\nresource \"random_pet\" \"p{number}\" {{ provider = random.a{number} }}\n"
        )
    };
    let mut lab = lab().with(&["random"], &(0..30).map(alias).collect::<String>());
    confine(&mut lab, &[("memory.max", "67108864")]);
    lab.traced("--slow-start 50s", "plan").ok();
    let report = lab.report();
    assert_eq!(report.problems(), ["memory-pressure"]);
    report.finding("memory-pressure", &["each alias is a process of its own", "of the 64.0 MiB available"]);
    report.finding("launch-storm", &["launched 61 times", "about 30 aliases"]);
}

pub async fn fetch_schemas(lab: &Lab, launches: usize, options: &str) {
    let idle_run = IdleRun::new(lab, &programs::provider("random"), options);
    for _ in 0..launches {
        let plugin = Plugin::launch(lab.command(&idle_run.link));
        let client = plugin.connect().await;
        assert!(client.unary("/tfplugin5.Provider/GetSchema", b"").await.unwrap().len() > 10_000);
        plugin.shut_down(client).await;
    }
    idle_run.finish();
}

#[tokio::test]
#[ignore = "heavy"]
async fn a_hundred_schema_fetches_are_a_launch_storm() {
    let lab = lab();
    fetch_schemas(&lab, 100, "").await;
    assert_only(&lab, "launch-storm", &["100 of them only to fetch its schema", "needs 2 to 4", "--schema-cache"]);
}

#[test]
#[ignore = "heavy"]
fn an_old_providers_message_limit_is_named() {
    let large = scenarios::files(&[("large", 1000)]).replace("format(\"%1000s\", \"\")", "file(\"content\")");
    for (provider, code) in [("local@2.1.0", 1), ("local", 0)] {
        let lab = lab().with(&[provider], &large);
        lab.write("content", "x".repeat(3_000_000));
        lab.apply("").exits(code);
        match code {
            0 => drop(lab.report().healthy()),
            _ => assert_only(
                &lab,
                "message-too-large",
                &["PlanResourceChange", "over the 4.0 MiB that the provider accepts", "twice"],
            ),
        }
    }
}

#[tokio::test]
async fn a_status_a_reset_and_an_exit_are_three_findings() {
    let lab = lab();
    let mut launch = ScriptedLaunch::new(&lab, "").await;
    let call = |launch: &ScriptedLaunch| launch.client.call(APPLY, &field(1, "demo_thing"));
    let response = call(&launch);
    launch.arrival().await.fail(13, "broken");
    response.await.unwrap();
    let response = call(&launch);
    launch.arrival().await.respond.send_reset(h2::Reason::PROTOCOL_ERROR);
    response.await.unwrap_err();
    let _response = call(&launch);
    let _call = launch.arrival().await;
    launch.end_with("exit 1").await;
    let report = lab.report();
    assert_eq!(report.problems(), ["exited", "rpc-stream-reset", "rpc-error"]);
    assert_eq!(
        list(&report.finding("exited", &["code 1 during ApplyResourceChange of demo_thing"])["calls"]),
        ["L1.3"]
    );
    report.finding("rpc-stream-reset", &["PROTOCOL_ERROR from the provider"]);
    report.finding("rpc-error", &["INTERNAL: broken"]);
}

#[test]
#[ignore = "heavy"]
fn the_wall_time_adds_up_and_parallelism_is_named_when_it_binds() {
    let lab = lab().with(&["time"], "resource \"time_sleep\" \"a\" {\n count = 6\n create_duration = \"1s\"\n}");
    lab.traced("", "apply -auto-approve -parallelism=2").ok();
    lab.tfshim("report").ok().says("No traced provider at work");
    let report = lab.report().healthy();
    let parts =
        ["start_up_ms", "schema_ms", "calls_ms", "idle_ms"].map(|part| report["wall_time"][part].as_f64().unwrap());
    assert!(parts.iter().all(|&part| part > 0.0) && parts[2] >= 3000.0);
    assert!((parts.iter().sum::<f64>() - report["run"]["duration_ms"].as_f64().unwrap()).abs() < 0.001);
    lab.traced("", "destroy -auto-approve").ok().never_says("would save");
}

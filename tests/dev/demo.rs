//! Real runs under the shim, and one failure followed from its first sight to a reproduction with no server.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tfshim_tests::cloud::Cloud;
use tfshim_tests::jaeger::Jaeger;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::Run as _;
use tfshim_tests::programs::{self, TERRAFORM};
use tfshim_tests::scenarios;
use tfshim_tests::server::{Reply, Seen, Server, Speaks};

/// The runs outlast the demo, so that there is something to explore afterwards.
fn lab(tfshim: &Path) -> Lab {
    let mut lab = Lab::new(tfshim, TERRAFORM);
    lab.set("TFSHIM_HOME", programs::cache().join("demo"));
    lab
}

fn healthy(tfshim: &Path) -> Lab {
    lab(tfshim).with(&["random", "local", "time"], include_str!("../scenarios/demo.tf"))
}

fn perform(title: &str, mut command: Command, exit_code: i32) {
    let words: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
    println!("\n=== {title}\n$ tfshim {}", words.join(" "));
    assert_eq!(command.status().unwrap().code(), Some(exit_code), "the demo did not go as planned");
}

pub fn show(tfshim: &Path) {
    perform("A healthy apply", healthy(tfshim).traced("", "apply -auto-approve"), 0);

    let files = lab(tfshim).with(&["local"], &scenarios::files(&[("small", 4_000), ("large", 18_000)]));
    let fault = "--fault reset=INTERNAL_ERROR,rpc=ApplyResourceChange,over=16KiB";
    perform("INTERNAL_ERROR between Terraform and the provider", files.traced(fault, "apply -auto-approve"), 1);

    recover_from_a_kill(tfshim);
    let uploads = follow_a_reset(tfshim);
    let page = programs::cache().join("demo/timeline.html");
    uploads.tfshim("report --format html -o").arg(&page).ok();
    println!("\nThe timeline of the last run: {}", page.display());
    println!("To explore these runs: {} --home {} runs", tfshim.display(), programs::cache().join("demo").display());
}

fn recover_from_a_kill(tfshim: &Path) {
    let backend = Cloud::start();
    let configuration = backend.backend_with_no_lock() + include_str!("../scenarios/killed.tf");
    let lab = lab(tfshim).with(&["random", "time"], &configuration);
    println!("\n=== A killed apply, with a remote state\n$ tfshim run --protect -- terraform apply -auto-approve");
    let status = lab.traced("--protect", "apply -auto-approve").status().unwrap();
    assert_eq!(status.code(), None, "the demo did not go as planned");
    perform("Recover: what had finished goes back into the state", lab.tfshim("recover --write"), 0);
}

fn follow_a_reset(tfshim: &Path) -> Lab {
    const LIMIT: usize = 16 * 1024;
    let answer = |seen: &Seen| if seen.body.len() > LIMIT { Reply::Reset } else { Reply::With(200, "{}".into()) };
    let api = Server::start(Speaks::Http2, answer);
    let configuration = scenarios::uploads(&[("small", 7_680), ("large", 18_432)]).replace("?key=CANARY", "");
    let mut lab = lab(tfshim).with(&["http"], &configuration);
    let options = format!("--record --api {}", lab.use_api(&api));

    perform("Fail and explain: the API resets a large upload", lab.traced(&options, "plan"), 1);
    perform("Shrink: the smallest request that fails", lab.tfshim("shrink --allow-changes -o repro/main.tf"), 0);
    println!("\n$ cat repro/main.tf\n{}", lab.read("repro/main.tf"));
    perform("Bundle: one redacted file for the maintainers", lab.tfshim("bundle -o reset.tfshim"), 0);

    drop(api);
    symlink(programs::provider("http"), lab.work.join("terraform-provider-http")).unwrap();
    let replay = lab.tfshim("replay reset.tfshim --against ./terraform-provider-http --offline --bisect");
    perform("Reproduce: from the bundle alone, with the API stopped", replay, 1);
    lab
}

pub fn in_jaeger(tfshim: &Path) {
    let (jaeger, zipkin) = Jaeger::with_ui();
    let mut lab = healthy(tfshim);
    lab.set("OTEL_EXPORTER_ZIPKIN_ENDPOINT", &zipkin);
    perform("A healthy apply", lab.traced("", "apply -auto-approve"), 0);
    let trace = lab.report()["run"]["trace_id"].as_str().unwrap().to_owned();
    drop(lab);
    jaeger.trace(&trace, |spans| !spans.is_empty());
    println!("\nThe trace: {}/trace/{trace}?uiFind=tfshim.phase.id", jaeger.url);
    println!("To send your own runs: export OTEL_EXPORTER_ZIPKIN_ENDPOINT={zipkin}\nCtrl-C stops Jaeger.");
    // Jaeger has a process group of its own, so it is stopped by being dropped.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async {
        use tokio::signal::unix::{SignalKind, signal};
        let [mut interrupt, mut terminate, mut hang_up] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()].map(|kind| signal(kind).unwrap());
        tokio::select! { _ = interrupt.recv() => {} _ = terminate.recv() => {} _ = hang_up.recv() => {} }
    });
    jaeger.process.signal(nix::sys::signal::Signal::SIGTERM);
    jaeger.process.wait_up_to(Duration::from_secs(30));
}

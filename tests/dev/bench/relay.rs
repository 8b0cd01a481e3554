//! The relay alone, against other proxies, with h2load as the client and no TLS.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use tfshim_tests::lab::Lab;
use tfshim_tests::process::{Run as _, Running, peak_memory, private_memory};
use tfshim_tests::programs::{self, TERRAFORM};
use tfshim_tests::scripted::{Arrived, IdleRun, Plugin, field, message, status};
use tfshim_tests::{eventually, files_under};

use super::{mebibytes, race};

const HEALTH: &str = "/grpc.health.v1.Health/Check";

/// Gives the requests a second.
fn load(lab: &Lab, socket: &Path, path: &str, body: &Path, requests: u32, streams: u32) -> f64 {
    let mut command = lab.command(programs::system("h2load"));
    command
        .args([
            "-c1",
            &format!("-n{requests}"),
            &format!("-m{streams}"),
            "-Hcontent-type: application/grpc",
            "-Hte: trailers",
            "-d",
        ])
        .arg(body);
    let ran = command
        .arg(format!("-Bunix:{}", socket.display()))
        .arg(format!("http://unused{path}"))
        .ok()
        .says(&format!("{requests} succeeded"));
    ran.stdout.split(" req/s").next().unwrap().rsplit(' ').next().unwrap().parse().unwrap()
}

/// nghttpx, the shim, nothing, and socat, each in front of `provider`, with what keeps them running.
struct Proxies {
    sockets: [(&'static str, PathBuf); 4],
    shim: Plugin,
    _others: (IdleRun, [Running; 2]),
}

impl Proxies {
    fn before(lab: &Lab, provider: &Path) -> Self {
        let [nghttpx, socat] = ["nghttpx.socket", "socat.socket"].map(|name| lab.path(name));
        let mut first = lab.command(programs::system("nghttpx"));
        first
            .args(["--conf=/dev/null", "--workers=1", "--log-level=ERROR"])
            .arg(format!("-funix:{};no-tls", nghttpx.display()))
            .arg(format!("-bunix:{};;proto=h2", provider.display()));
        // The shim's own windows, since nghttpx's defaults of 64 KiB would hold it back.
        first.args(["frontend", "backend"].iter().flat_map(|side| {
            [format!("--{side}-http2-window-size=1M"), format!("--{side}-http2-connection-window-size=1G")]
        }));
        let mut second = lab.command(programs::system("socat"));
        second.args([
            "-b131072",
            &format!("UNIX-LISTEN:{},fork", socat.display()),
            &format!("UNIX-CONNECT:{}", provider.display()),
        ]);
        let running = [first.start(), second.start()];
        eventually("the proxies", || (nghttpx.exists() && socat.exists()).then_some(()));

        let announcer = lab
            .script(lab.path("announcer"), &format!("echo '1|5|unix|{}|grpc|'\nexec sleep 3600", provider.display()));
        let idle_run = IdleRun::new(lab, &announcer, "--quiet");
        let shim = Plugin::launch(lab.command(&idle_run.link));
        let sockets =
            [("nghttpx", nghttpx), ("tfshim", shim.socket.clone()), ("direct", provider.to_owned()), ("socat", socat)];
        Self { sockets, shim, _others: (idle_run, running) }
    }

    fn race(&self, title: &str, unit: &str, measure: impl Fn(&Path) -> f64) {
        let runs = self.sockets.each_ref().map(|(name, socket)| (*name, || measure(socket)));
        race(title, unit, 9, &runs.each_ref().map(|(name, run)| (*name, run as &dyn Fn() -> f64)));
    }
}

pub fn calls(tfshim: &Path) {
    let lab = Lab::new(tfshim, TERRAFORM);
    let provider = Plugin::launch(lab.command(programs::provider("random")));
    let proxies = Proxies::before(&lab, &provider.socket);
    let body = lab.write("body", message(&field(1, "plugin")));
    for streams in [1, 10] {
        proxies.race(&format!("Health calls to the random provider, {streams} at a time"), "calls/s", |socket| {
            load(&lab, socket, HEALTH, &body, 10_000, streams)
        });
    }
}

/// Takes any request, and answers `/b.B/Down` with `bytes`. A real provider would spend most of the time decoding.
fn serve_bulk(lab: &Lab, bytes: usize) -> PathBuf {
    let socket = lab.path("bulk.socket");
    let content = message(&vec![7; bytes]);
    let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    listener.set_nonblocking(true).unwrap();
    let answer = |mut call: Arrived, content: Bytes| async move {
        let body = call.request.body_mut();
        while let Some(Ok(data)) = body.data().await {
            body.flow_control().release_capacity(data.len()).unwrap();
        }
        let mut stream = call.begin();
        stream.send_data(if call.request.uri().path() == "/b.B/Down" { content } else { message(b"") }, false).unwrap();
        stream.send_trailers(status(0)).unwrap();
    };
    let serve = async move {
        let listener = tokio::net::UnixListener::from_std(listener).unwrap();
        while let Ok((socket, _)) = listener.accept().await {
            let content = content.clone();
            tokio::spawn(async move {
                // The most that grpc-go's windows grow to.
                let mut connection = h2::server::Builder::new()
                    .initial_window_size(1 << 24)
                    .initial_connection_window_size(1 << 24)
                    .handshake(socket)
                    .await
                    .unwrap();
                while let Some(Ok((request, respond))) = connection.accept().await {
                    tokio::spawn(answer(Arrived { request, respond }, content.clone()));
                }
            });
        }
    };
    std::thread::spawn(|| tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(serve));
    socket
}

pub fn large_messages(tfshim: &Path) {
    const MEBIBYTES: usize = 64;
    let lab = Lab::new(tfshim, TERRAFORM);
    let proxies = Proxies::before(&lab, &serve_bulk(&lab, MEBIBYTES << 20));
    let [large, empty] = [MEBIBYTES << 20, 0].map(|bytes| lab.write(bytes.to_string(), message(&vec![7; bytes])));
    for (title, path, body) in [("A 64 MiB request", "/b.B/Up", &large), ("A 64 MiB response", "/b.B/Down", &empty)] {
        proxies.race(title, "MiB/s", |socket| load(&lab, socket, path, body, 5, 1) * MEBIBYTES as f64);
    }
}

fn footprint(pid: u32) -> String {
    format!("{} ({} private)", mebibytes(peak_memory(pid)), mebibytes(private_memory(pid)))
}

pub fn memory(tfshim: &Path) {
    println!("\nPeak resident memory of one shim");
    let lab = Lab::new(tfshim, TERRAFORM).with(
        &["time"],
        "resource \"time_sleep\" \"a\" {\n count = 200\n create_duration = count.index == 199 ? \"5s\" : \"1ms\"\n}",
    );
    let run = lab.traced("", "apply -auto-approve").start();
    let report = lab.report_when(|report| report.calls("ApplyResourceChange").len() == 200);
    println!(
        "  an apply of 200 resources      {}",
        footprint(report.launches()[3]["shim_pid"].as_u64().unwrap().try_into().unwrap())
    );
    run.wait().exits(0);
    let stored: usize = files_under(&lab.path("store/runs")).iter().map(|(_, content)| content.len()).sum();
    let calls = tfshim_tests::list(&lab.report()["calls"]).len();

    let lab = Lab::new(tfshim, TERRAFORM);
    let proxies = Proxies::before(&lab, &serve_bulk(&lab, 200_000_000));
    let [large, empty] = [200_000_000, 0].map(|bytes| lab.write(bytes.to_string(), message(&vec![7; bytes])));
    let after = |path, body: &Path, requests, streams| {
        load(&lab, &proxies.shim.socket, path, body, requests, streams);
        footprint(proxies.shim.child.id())
    };
    println!("  after 100,000 calls            {}", after(HEALTH, &empty, 100_000, 10));
    println!("  after 1,000,000 calls          {}", after(HEALTH, &empty, 900_000, 10));
    println!("  and 200 MB each way            {}", after("/b.B/Down", &large, 1, 1));
    println!("\nJournal of that apply: {} bytes a call", stored / calls);
}

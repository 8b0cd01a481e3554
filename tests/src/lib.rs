//! What the end-to-end tests, the demo and the benchmark share. A helper that cannot do its job panics.

pub mod browser;
pub mod cloud;
pub mod corporate;
pub mod jaeger;
pub mod lab;
pub mod moto;
pub mod pki;
pub mod process;
pub mod programs;
pub mod scenarios;
pub mod scripted;
pub mod server;
pub mod shapes;
pub mod synthetic;

use std::net::TcpListener;
use std::path::Path;
use std::time::{Duration, Instant};

/// Only a guard against hanging for ever: no test passes or fails by its speed.
pub const TIMEOUT: Duration = Duration::from_secs(300);

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

#[track_caller]
pub fn eventually<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(90);
    loop {
        if let Some(found) = attempt() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Distinct loopback addresses that were free a moment ago.
pub fn free_addresses<const N: usize>() -> [String; N] {
    [(); N].map(|()| TcpListener::bind("127.0.0.1:0").unwrap()).map(|held| held.local_addr().unwrap().to_string())
}

/// The body of a successful GET from a server on loopback.
pub fn get(url: &str) -> Option<String> {
    let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.get(url).send().ok()?.error_for_status().ok()?.text().ok()
}

/// The items of a JSON list.
#[track_caller]
pub fn list(value: &serde_json::Value) -> &[serde_json::Value] {
    value.as_array().unwrap_or_else(|| panic!("not a list: {value}"))
}

/// The content of every file under a folder.
pub fn files_under(folder: &Path) -> Vec<(std::path::PathBuf, Vec<u8>)> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| match path.is_file() {
            true => vec![(path.clone(), std::fs::read(path).unwrap())],
            false => files_under(&path),
        })
        .collect()
}

/// The blocks of a recording, decompressed and joined. docs/reference/formats.md has the layout.
pub fn unpacked_recording(file: &[u8]) -> Vec<u8> {
    let mut rest = file.strip_prefix(b"tfshim recording 1\n").unwrap();
    let mut all = Vec::new();
    while let Some((length, after)) = rest.split_first_chunk() {
        let frame;
        (frame, rest) = after.split_at(u32::from_le_bytes(*length) as usize);
        all.extend(zstd::decode_all(frame).unwrap());
    }
    all
}

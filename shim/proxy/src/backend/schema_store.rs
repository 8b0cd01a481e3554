//! The files of the schema cache. Each carries its own digest, so a damaged one is a miss.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use bytes::Bytes;
use facts::token::fingerprint;
use os::files;
use serde::Serialize;
use serde::de::DeserializeOwned;
use wildmatch::WildMatch;

const MOST_BYTES: u64 = 256 * 1024 * 1024;
const DIGEST_BYTES: usize = 16;
/// Variables that change from run to run and that no schema depends on. docs/performance.md lists them.
const IGNORED: &[&str] = &[
    "PLUGIN_CLIENT_CERT",
    "PLUGIN_UNIX_SOCKET_DIR",
    "TFSHIM_*",
    "_TFSHIM_*",
    "TRACEPARENT",
    "TRACESTATE",
    "_",
    "SHLVL",
    "PWD",
    "OLDPWD",
    "GITHUB_RUN_*",
    "CI_JOB_*",
    "CI_PIPELINE_*",
];

#[derive(Clone)]
pub struct SchemaStore {
    folder: PathBuf,
    key: String,
}

impl SchemaStore {
    /// For the provider that `command` would start, whose program has this checksum.
    pub fn new(folder: PathBuf, checksum: &str, command: &Command) -> Self {
        let mut environment: BTreeMap<_, _> = std::env::vars_os().map(|(name, value)| (name, Some(value))).collect();
        environment.extend(command.get_envs().map(|(name, value)| (name.to_owned(), value.map(OsString::from))));
        environment.retain(|name, value| {
            value.is_some() && !IGNORED.iter().any(|pattern| WildMatch::new(pattern).matches(&name.to_string_lossy()))
        });
        // Terraform lists these in no fixed order.
        let offered = environment.remove(&OsString::from("PLUGIN_PROTOCOL_VERSIONS")).flatten().unwrap_or_default();
        let offered: std::collections::BTreeSet<_> = offered.to_string_lossy().split(',').map(String::from).collect();
        let identity = format!("{} {checksum} {offered:?} {environment:?}", env!("CARGO_PKG_VERSION"));
        Self { folder, key: fingerprint(identity, DIGEST_BYTES) }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{}-{}", self.key, fingerprint(name, 4)))
    }

    pub(super) fn get<T: DeserializeOwned>(&self, name: &str) -> Option<(T, Bytes)> {
        let path = self.path(name);
        let mut content = Bytes::from(std::fs::read(&path).ok()?);
        let digest = content.split_to((2 * DIGEST_BYTES).min(content.len()));
        if digest != fingerprint(&content, DIGEST_BYTES) {
            return None;
        }
        let head = content.split_to(memchr::memchr(b'\n', &content)? + 1);
        // The cap removes what was used longest ago.
        let _ = std::fs::File::open(path).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        Some((serde_json::from_slice(&head).ok()?, content))
    }

    /// A cache that cannot be written is only slower.
    pub(super) fn put(&self, name: &str, head: &impl Serialize, body: &[u8]) {
        let Ok(head) = serde_json::to_vec(head) else { return };
        let mut content = [&[0; 2 * DIGEST_BYTES][..], &head, b"\n", body].concat();
        let digest = fingerprint(&content[2 * DIGEST_BYTES..], DIGEST_BYTES);
        content[..2 * DIGEST_BYTES].copy_from_slice(digest.as_bytes());
        let _ = files::ensure_folder(&self.folder).and_then(|()| files::replace(&self.path(name), &content));
        files::trim_cache(&self.folder, MOST_BYTES);
    }
}

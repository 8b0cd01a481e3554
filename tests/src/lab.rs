//! A home, a temporary folder and a working directory of one's own, cut off from the machine's and from the network.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{PermissionsExt as _, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Once};

use serde_json::Value;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT};
use tempfile::TempDir;

use crate::pki::Pki;
use crate::process::{Ran, Run as _};
use crate::programs::{self, Cli};
use crate::server::{API_HOST, Server};
use crate::{eventually, list};

pub struct Lab {
    pub cli: Cli,
    /// Where commands start.
    pub work: PathBuf,
    variables: Vec<(String, OsString)>,
    root: TempDir,
}

impl Lab {
    pub fn new(tfshim: &Path, cli: Cli) -> Self {
        undo_ignored_signals();
        let root =
            tempfile::Builder::new().prefix("lab").tempdir_in(Path::new("/tmp").canonicalize().unwrap()).unwrap();
        let mut lab = Self { cli, work: root.path().join("work"), variables: Vec::new(), root };
        ["bin", "home", "mirror", "tmp", "work"].iter().for_each(|name| fs::create_dir(lab.path(name)).unwrap());
        symlink(tfshim, lab.path("bin/tfshim")).unwrap();
        symlink(cli.path(), lab.path("bin").join(cli.program)).unwrap();
        lab.write(lab.path("home/.terraformrc"), format!("provider_installation {{\n{}\n}}\n", lab.mirror_block()));
        lab.set("PATH", format!("{}:/usr/bin:/bin", lab.path("bin").display()));
        lab.set("HOME", lab.path("home"));
        lab.set("TMPDIR", lab.path("tmp"));
        lab.set("TFSHIM_HOME", lab.path("store"));
        lab.set("CHECKPOINT_DISABLE", "1");
        lab.set("AWS_EC2_METADATA_DISABLED", "true");
        lab
    }

    /// Installs the providers, and runs `init` on the configuration.
    pub fn with(self, providers: &[&str], configuration: &str) -> Self {
        providers.iter().for_each(|provider| self.offer("hashicorp", provider));
        self.write("main.tf", configuration);
        self.plain("init").ok();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn mirror_block(&self) -> String {
        format!("filesystem_mirror {{ path = {:?} }}", self.path("mirror"))
    }

    /// Puts a provider in the mirror, under both CLIs' registries.
    pub fn offer(&self, namespace: &str, provider: &str) {
        self.offer_as(namespace, provider, programs::pinned(provider).1);
    }

    /// Like [`Self::offer`], under a version that the provider does not really have.
    pub fn offer_as(&self, namespace: &str, provider: &str, version: &str) {
        let (name, _) = programs::pinned(provider);
        for host in ["registry.terraform.io", "registry.opentofu.org"] {
            let folder = self.path("mirror").join(format!("{host}/{namespace}/{name}/{version}/{}", go_platform()));
            fs::create_dir_all(&folder).unwrap();
            symlink(programs::provider(provider), folder.join(format!("terraform-provider-{name}_v{version}")))
                .unwrap();
        }
    }

    /// Puts a script first on `PATH` that starts the CLI as its child and passes on no signal.
    pub fn use_version_manager(&mut self) {
        let real = self.path("bin").join(self.cli.program);
        self.script(self.path("manager").join(self.cli.program), &format!("{} \"$@\"\nexit $?", real.display()));
        self.set("PATH", format!("{}:{}:/usr/bin:/bin", self.path("manager").display(), self.path("bin").display()));
    }

    /// Overrides the provider with a link to tfshim, as a user would by hand. Gives the link.
    pub fn link_by_hand(&self, name: &str) -> PathBuf {
        let folder = self.path("overrides");
        let link = folder.join(format!("terraform-provider-{name}"));
        fs::create_dir_all(&folder).unwrap();
        symlink(self.path("bin/tfshim").canonicalize().unwrap(), &link).unwrap();
        let overrides = format!("dev_overrides {{ \"hashicorp/{name}\" = {folder:?} }}");
        let config = format!("provider_installation {{\n{overrides}\n{}\n}}\n", self.mirror_block());
        self.write(self.path("home/.terraformrc"), config);
        link
    }

    pub fn set(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.push((name.to_owned(), value.as_ref().to_owned()));
    }

    pub fn trust(&mut self, pki: &Pki) {
        self.set("SSL_CERT_FILE", self.write(self.path("authority.pem"), &pki.authority));
    }

    /// Trusts the server's certificate, and gives the option that sends the API's name to it.
    pub fn use_api(&mut self, server: &Server) -> String {
        self.trust(&server.pki);
        format!("--connect-to {API_HOST}={}", server.address)
    }

    /// A relative path is in the working directory.
    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.work.join(path)).unwrap()
    }

    /// Written by another process: a file that one of our threads holds open during another's fork is "busy".
    pub fn program(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.work.join(path);
        let draft = self.write(path.with_file_name(".draft"), content);
        self.command("cp").args([&draft, &path]).ok();
        fs::remove_file(draft).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        path
    }

    pub fn script(&self, path: impl AsRef<Path>, body: &str) -> PathBuf {
        self.program(path, format!("#!/bin/sh\n{body}\n"))
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(self.variables.iter().cloned()).current_dir(&self.work);
        command
    }

    /// The CLI with no shim. Here and below, `words` are split at spaces.
    pub fn plain(&self, words: &str) -> Command {
        let mut command = self.command(self.cli.program);
        command.args(words.split_whitespace());
        command
    }

    pub fn tfshim(&self, words: &str) -> Command {
        let mut command = self.command("tfshim");
        command.args(words.split_whitespace());
        command
    }

    /// The CLI under `tfshim run` with these options.
    pub fn traced(&self, options: &str, words: &str) -> Command {
        self.tfshim(&format!("run {options} -- {} {words}", self.cli.program))
    }

    pub fn apply(&self, options: &str) -> Ran {
        self.traced(options, "apply -auto-approve").run()
    }

    pub fn report(&self) -> Report {
        Report(self.tfshim("report --format json").ok().json())
    }

    /// Waits until the report of the newest run has what `wanted` looks for.
    #[track_caller]
    pub fn report_when(&self, wanted: impl Fn(&Report) -> bool) -> Report {
        eventually("the report", || {
            let ran = self.tfshim("report --format json").run();
            ran.status.success().then(|| Report(ran.json())).filter(&wanted)
        })
    }

    pub fn state(&self) -> Value {
        serde_json::from_str(&self.read("terraform.tfstate")).unwrap()
    }

    /// A state file that is missing or torn has none.
    pub fn instances_in_state(&self) -> usize {
        let text = fs::read_to_string(self.work.join("terraform.tfstate")).unwrap_or_default();
        let Ok(state) = serde_json::from_str::<Value>(&text) else { return 0 };
        list(&state["resources"]).iter().map(|resource| list(&resource["instances"]).len()).sum()
    }

    pub fn holds_state_lock(&self) -> bool {
        self.work.join(".terraform.tfstate.lock.info").exists()
    }

    /// The id and command line of each process that has this lab's environment.
    pub fn processes(&self) -> Vec<(i32, String)> {
        let mark = format!("HOME={}\0", self.path("home").display());
        let read = |pid: i32, name| {
            fs::read(format!("/proc/{pid}/{name}")).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
        };
        let pids =
            fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| read(pid, "environ").is_ok_and(|variables| variables.contains(&mark)))
            .filter_map(|pid| Some((pid, read(pid, "cmdline").ok()?.replace('\0', " "))))
            .collect()
    }

    #[track_caller]
    pub fn wait_for_every_process(&self) {
        eventually("every process to end", || self.processes().is_empty().then_some(()));
    }

    #[track_caller]
    pub fn assert_nothing_is_left(&self) {
        self.wait_for_every_process();
        let left: Vec<_> = fs::read_dir(self.path("tmp")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        assert!(left.is_empty(), "{left:?}");
    }
}

/// Under `nohup` or in a background job, every command would inherit these as ignored. It inherits no handler.
fn undo_ignored_signals() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        for signal in [SIGHUP, SIGINT, SIGQUIT] {
            signal_hook::flag::register_conditional_default(signal, Arc::new(true.into())).unwrap();
        }
    });
}

pub fn go_platform() -> String {
    let system = if cfg!(target_os = "macos") { "darwin" } else { "linux" };
    format!("{system}_{}", if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" })
}

/// The JSON report.
pub struct Report(pub Value);

impl std::ops::Deref for Report {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Report {
    pub fn calls(&self, rpc: &str) -> Vec<&Value> {
        list(&self["calls"]).iter().filter(|call| call["rpc"] == rpc).collect()
    }

    /// The only call of this kind.
    #[track_caller]
    pub fn call(&self, rpc: &str) -> &Value {
        let calls = self.calls(rpc);
        assert_eq!(calls.len(), 1, "calls of {rpc}: {calls:#?}");
        calls[0]
    }

    pub fn open(&self, rpc: &str) -> usize {
        self.calls(rpc).iter().filter(|call| call["outcome"] == "open" && call["type"].is_string()).count()
    }

    pub fn launches(&self) -> &[Value] {
        list(&self["launches"])
    }

    /// The kinds of the warnings and errors, in order.
    pub fn problems(&self) -> Vec<&str> {
        let findings = list(&self["findings"]).iter().filter(|finding| finding["severity"] != "note");
        findings.map(|finding| finding["kind"].as_str().unwrap()).collect()
    }

    /// Asserts that there is a finding of this kind, and that it holds each of the phrases.
    #[track_caller]
    pub fn finding(&self, kind: &str, phrases: &[&str]) -> &Value {
        let found = list(&self["findings"]).iter().find(|finding| finding["kind"] == kind);
        let found = found.unwrap_or_else(|| panic!("no {kind} in {:#}", self["findings"]));
        let parts = [&found["summary"], &found["advice"]].into_iter().chain(list(&found["evidence"]));
        let text = parts.filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
        phrases.iter().for_each(|phrase| assert!(text.contains(phrase), "`{phrase}` is not in {found:#}"));
        found
    }

    #[track_caller]
    pub fn healthy(self) -> Self {
        assert!(self.problems().is_empty(), "{:#}", self["findings"]);
        assert_eq!((&self["run"]["complete"], &self["run"]["events_lost"]), (&true.into(), &0.into()));
        assert!(!self.launches().is_empty(), "nothing was traced: {}", self["run"]["notes"]);
        for launch in self.launches() {
            assert!(
                launch["exit"]["code"] == 0 || (launch["pid"].is_null() && launch["start_error"].is_null()),
                "{launch:#}"
            );
        }
        for call in list(&self["calls"]) {
            assert!(call["outcome"] == "ok" || call["grpc_status"] == "UNIMPLEMENTED", "{call:#}");
        }
        self
    }
}

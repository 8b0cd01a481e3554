//! Running a command, and looking at what it printed.

use std::io::{Read, Write as _};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

use crate::{TIMEOUT, eventually};

pub trait Run {
    /// In a process group of its own, as a shell would.
    fn start(&mut self) -> Running;

    fn run(&mut self) -> Ran {
        self.start().wait()
    }

    #[track_caller]
    fn ok(&mut self) -> Ran {
        self.run().exits(0)
    }
}

impl Run for Command {
    fn start(&mut self) -> Running {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = self.spawn().unwrap_or_else(|error| panic!("cannot start {self:?}: {error}"));
        let (open, closed) = mpsc::channel();
        let stdout = collect(child.stdout.take().unwrap(), open.clone());
        let stderr = collect(child.stderr.take().unwrap(), open);
        Running { child, stdout, stderr, closed }
    }
}

type Collected = Arc<Mutex<Vec<u8>>>;

pub fn collect(mut pipe: impl Read + Send + 'static, open: mpsc::Sender<()>) -> Collected {
    let collected = Collected::default();
    let shared = collected.clone();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 65536];
        while let Ok(count @ 1..) = pipe.read(&mut buffer) {
            shared.lock().unwrap().extend(&buffer[..count]);
        }
        drop(open);
    });
    collected
}

pub fn text(collected: &Collected) -> String {
    String::from_utf8_lossy(&collected.lock().unwrap()).into_owned()
}

pub struct Running {
    child: Child,
    stdout: Collected,
    stderr: Collected,
    closed: mpsc::Receiver<()>,
}

impl Running {
    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// As a terminal does for Ctrl-C.
    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    pub fn stdout(&self) -> String {
        text(&self.stdout)
    }

    pub fn stderr(&self) -> String {
        text(&self.stderr)
    }

    pub fn type_line(&mut self, line: &str) {
        writeln!(self.child.stdin.as_mut().unwrap(), "{line}").unwrap();
    }

    #[track_caller]
    pub fn wait_for(&self, words: &str) {
        eventually(words, || {
            let ended = self.closed.try_recv() == Err(mpsc::TryRecvError::Disconnected);
            let output = self.stdout() + &self.stderr();
            let found = flowing(&output).contains(words);
            assert!(found || !ended, "it ended without saying `{words}`:\n{output}");
            found.then_some(())
        });
    }

    /// Also waits for everything that holds its pipes, as a CI runner does.
    #[track_caller]
    pub fn wait(self) -> Ran {
        self.wait_up_to(TIMEOUT)
    }

    #[track_caller]
    pub fn wait_up_to(mut self, timeout: Duration) -> Ran {
        drop(self.child.stdin.take());
        let hung = self.closed.recv_timeout(timeout) == Err(mpsc::RecvTimeoutError::Timeout);
        assert!(!hung, "it hangs:\n{}{}", self.stdout(), self.stderr());
        Ran { status: self.child.wait().unwrap(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Ok(None) = self.child.try_wait() {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}{}", self.stdout, self.stderr);
        self
    }

    /// Looks in both streams, however the lines were wrapped.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.flowing().contains(words), "`{words}` is not in:\n{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.flowing().contains(words), "`{words}` is in:\n{}{}", self.stdout, self.stderr);
        self
    }

    pub fn flowing(&self) -> String {
        flowing(&format!("{}\n{}", self.stdout, self.stderr))
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}

/// Without colours, the bar beside Terraform's diagnostics, or line breaks.
pub fn flowing(text: &str) -> String {
    let plain = anstream::adapter::strip_str(text).to_string().replace('│', " ");
    plain.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The most memory that a running process has had, in bytes.
pub fn peak_memory(pid: u32) -> u64 {
    status_bytes(pid, "VmHWM:")
}

/// The part of its memory now that is not shared with other processes of the same program.
pub fn private_memory(pid: u32) -> u64 {
    status_bytes(pid, "RssAnon:")
}

fn status_bytes(pid: u32, key: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(key)).unwrap();
    line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() * 1024
}

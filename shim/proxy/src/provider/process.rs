//! The provider's process. Only this file starts, signals and reaps it.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use journal::Journal;
use journal::event::{Event, KillReason, ProviderExit};
use os::exit::Exit;
use os::pipe::{self, ReaderThread};
use os::signal::{Arrivals, Signal};
use os::spawn;
use tokio::io::{AsyncBufReadExt as _, AsyncRead, AsyncReadExt as _, BufReader};
use tokio::sync::{mpsc, watch};

use super::handshake::{Handshake, LONGEST_LINE};
use super::sampler::Sampler;
use super::signals::Pending;
use super::start_error::StartError;
pub use super::stderr::Logs;
use super::stderr::Stderr;
use super::{Receipts, Warnings};

/// Providers write each log line on its own. Gathering them spares us and Terraform a wake-up for each.
const GATHER_LOGS: Duration = Duration::from_millis(10);
const LOG_PIPE_BYTES: i32 = 256 * 1024;
/// A provider that has closed its stdout and is still there after this long is not exiting.
const EXIT_AFTER_CLOSE: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Process {
    pub pid: u32,
    journal: Journal,
    signals: mpsc::UnboundedSender<Pending>,
    ended: watch::Receiver<Option<Ended>>,
}

#[derive(Clone, Default)]
pub struct Ended {
    pub exit: Exit,
    pub crash: Option<String>,
    last_lines: String,
}

/// The provider's stdout, until its first line has been read.
pub struct FirstLine(BufReader<Box<dyn AsyncRead + Send + Unpin>>);

impl Process {
    /// The provider gets pipes of its own: Terraform waits for as long as any process holds one of its pipes.
    pub fn spawn(
        mut command: Command,
        journal: &Journal,
        logs: Logs,
        receipts: Receipts,
        warnings: Warnings,
    ) -> Result<(Self, FirstLine), StartError> {
        let exits = Arrivals::of(Signal::SIGCHLD).map_err(StartError::system("watch the provider"))?;
        let (stdout, stdout_end) = pipe::open_async().map_err(StartError::system("make a pipe"))?;
        let (stderr, stderr_end) = pipe::ReadEnd::open(LOG_PIPE_BYTES).map_err(StartError::system("make a pipe"))?;
        command.stdout(stdout_end).stderr(stderr_end);
        let spawned = spawn::tied_without_shell(&mut command);
        let (child, tie) = spawned.map_err(|error| StartError::spawn(Path::new(command.get_program()), error))?;
        drop(command);
        let pid = child.id();
        journal.record(Event::Spawned { pid });
        let sampler = Sampler::start(pid, journal.clone());
        let stderr = ReaderThread::start(stderr, GATHER_LOGS, Stderr::new(journal.clone(), logs, receipts, warnings));
        let stderr = stderr.map_err(StartError::system("start a thread"))?;

        let (signals, pending) = mpsc::unbounded_channel();
        let (announce, ended) = watch::channel(None);
        let process = Self { pid, journal: journal.clone(), signals, ended };
        let journal = journal.clone();
        tokio::spawn(async move {
            let exited = signal_until_exit(child, exits, pending).await;
            tie.release();
            if !exited.exit.is_success() {
                sampler.look_for_oom_kills();
            }
            let ended = record_end(&journal, exited, stderr, logs);
            announce.send_replace(Some(ended));
        });
        Ok((process, FirstLine(BufReader::new(Box::new(stdout)))))
    }

    pub fn signal(&self, signal: Signal, reason: Option<KillReason>) {
        let _ = self.signals.send((signal, reason));
    }

    /// Waits until it has exited and all of its stderr has been passed on.
    pub async fn ended(&self) -> Ended {
        match self.ended.clone().wait_for(Option::is_some).await {
            Ok(ended) => ended.clone().unwrap_or_default(),
            Err(_) => Ended::default(),
        }
    }

    pub async fn handshake(&self, FirstLine(mut stdout): FirstLine) -> Result<Handshake, StartError> {
        let mut line = Vec::new();
        let mut first_line = (&mut stdout).take(LONGEST_LINE as u64);
        tokio::select! {
            biased;
            _ = first_line.read_until(b'\n', &mut line) => {}
            // A child of the provider may hold the pipe open.
            _ = self.ended() => {}
        }
        // Terraform discards all later lines.
        tokio::spawn(async move { tokio::io::copy_buf(&mut stdout, &mut tokio::io::sink()).await });
        if line.is_empty() {
            return Err(match tokio::time::timeout(EXIT_AFTER_CLOSE, self.ended()).await {
                Ok(Ended { exit, last_lines, .. }) => {
                    StartError::Exited { exit, last_lines: self.journal.masked(&last_lines) }
                }
                Err(_) => StartError::Output(String::new()),
            });
        }
        let line = String::from_utf8_lossy(&line);
        Handshake::parse(&line)
            .ok_or_else(|| StartError::Output(text::clip(&self.journal.masked(line.trim()), 200).into_owned()))
    }
}

async fn signal_until_exit(
    mut child: std::process::Child,
    mut exits: Arrivals,
    mut pending: mpsc::UnboundedReceiver<Pending>,
) -> ProviderExit {
    let mut killed_because = None;
    loop {
        // The system adds up all the children that we have reaped.
        let of_others = os::process::children_usage().map_or(0, |usage| usage.cpu);
        if let Some(status) = child.try_wait().transpose() {
            let usage = os::process::children_usage();
            return ProviderExit {
                exit: status.map(Exit::from).unwrap_or_default(),
                cpu: usage.as_ref().map(|usage| usage.cpu.saturating_sub(of_others)),
                peak_rss_bytes: usage.map(|usage| usage.peak_rss_bytes),
                killed_because,
            };
        }
        tokio::select! {
            _ = exits.next() => {}
            Some((signal, reason)) = pending.recv() => {
                tracing::debug!(%signal, ?reason, "signalling the provider");
                killed_because = killed_because.or(reason);
                // The child has not been reaped, so its id is still its own.
                match reason {
                    Some(KillReason::TerraformGone) => os::signal::kill_with_own_group(child.id()),
                    _ => os::signal::send(child.id(), signal),
                }
            }
        }
    }
}

fn record_end(journal: &Journal, exited: ProviderExit, stderr: ReaderThread<Stderr>, logs: Logs) -> Ended {
    let ProviderExit { exit, killed_because, .. } = exited;
    journal.record(Event::ProviderExited(exited));
    let output = stderr.finish().map(Stderr::into_final_output).unwrap_or_default();
    let crash = output.crash.filter(|text| killed_because.is_none() && has_crashed(exit, text, logs));
    if let Some(text) = crash.clone() {
        if logs == Logs::CrashOnly {
            let _ = pipe::Stream::Err.write(format!("{text}\n").as_bytes());
        }
        journal.record(Event::Crash { text });
    }
    Ended { exit, crash, last_lines: output.last_lines }
}

/// A logged body can look like a crash, so the exit must too. Go exits with 2, or under `GOTRACEBACK=crash` aborts.
fn has_crashed(exit: Exit, text: &str, logs: Logs) -> bool {
    let is_gos = exit == Exit::code(2) || exit == Exit::signal(Signal::SIGABRT);
    // A provider that catches its panic, or a script in front of one, may choose another code.
    let may_be_caught = exit.code.is_some_and(|code| code != 0) && text.contains("\ngoroutine ");
    is_gos || (may_be_caught && logs != Logs::CrashOnly)
}

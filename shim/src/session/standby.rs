//! A process that does nothing unless the CLI outlives the tfshim process that started it.
//!
//! Then it passes on the rest of the CLI's output, keeps the run from being pruned, and removes the command's folder.

use std::io::{self, Read as _, Write as _};
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

use journal::InUse;
use os::environment::variable;
use os::memory_file::MemoryFile;
use os::pipe::{self, ReaderThread, Stream};
use os::{platform, scratch, spawn, threads};
use terraform::cli_log;

use super::forwarder::Forwarder;
use super::protection;
use super::running_cli::RunningCli;

pub const ROLE: &str = "cli-standby";
const RUN_FOLDER: &str = "_TFSHIM_RUN_FOLDER";
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// The CLI's plugins end a moment after it does.
const LOOKS_FOR_PLUGINS: usize = 30;
/// The calls that a protected CLI makes before it has heeded its interrupt still get their addresses from the log.
const LOG_FOR_LAST_CALLS: Duration = Duration::from_secs(10);

pub struct Standby(Child);

impl Standby {
    /// `output` is the end from which the CLI's output is read, if we stand in it, and the stream that it goes to.
    pub fn start(
        command_folder: &Path,
        run_folder: &Path,
        output: Option<(pipe::ReadEnd, Stream)>,
    ) -> io::Result<Self> {
        let mut command = spawn::own_program_as(ROLE)?;
        command.env(RUN_FOLDER, run_folder).current_dir(command_folder).stdin(Stdio::piped());
        // It has nothing to say, so the place of its stderr is free to carry the output.
        match output {
            Some((output, Stream::Out)) => command.stdout(io::stdout()).stderr(output),
            Some((output, Stream::Err)) => command.stdout(io::stderr()).stderr(output),
            None => command.stdout(Stdio::null()).stderr(Stdio::null()),
        };
        // No signal that is meant for the command concerns it.
        spawn::in_own_group(&mut command);
        spawn::with_signals_blocked(&mut command);
        command.spawn().map(Self)
    }

    /// For when the CLI has ended.
    pub fn dismiss(mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }

    /// For when our child has ended, and a CLI that it started may be running.
    pub fn hand_over(mut self) {
        if let Some(mut pipe) = self.0.stdin.take() {
            let _ = pipe.write_all(b"!");
        }
    }
}

pub fn serve() -> io::Result<()> {
    platform::set_process_name(c"cli-standby");
    let _in_use = variable(RUN_FOLDER).map(|folder| InUse::mark(folder.as_ref()));
    let folder = std::env::current_dir()?;
    let cli = RunningCli::in_folder(&folder);
    let log = MemoryFile::open(&cli_log::link_for_us(&folder));

    let parent_was_killed = io::stdin().read_exact(&mut [0]).is_err();
    // With nobody to read it, it would grow for as long as the CLI runs.
    if let Ok(log) = log {
        let rest = if protection::destination_in(&folder).is_some() { LOG_FOR_LAST_CALLS } else { Duration::ZERO };
        let _ = threads::spawn("log", move || {
            std::thread::sleep(rest);
            log.shut();
        });
    }
    if parent_was_killed {
        cli.pass_on_kill();
    }
    let output = pipe::ReadEnd::inherited_as_stderr()?;
    ReaderThread::start(output, Duration::ZERO, Forwarder::new(cli.clone(), Stream::Out))?.wait_for_end();

    while cli.is_running() {
        std::thread::sleep(LOOK_EVERY);
    }
    for _ in 0..LOOKS_FOR_PLUGINS {
        if scratch::remove_unless_needed(&folder) {
            break;
        }
        std::thread::sleep(LOOK_EVERY);
    }
    scratch::sweep();
    Ok(())
}

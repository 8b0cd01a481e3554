//! A run that no `tfshim run` began. Its first launch makes it, and a follower process keeps its journals.

use std::io;
use std::process::Stdio;

use journal::event::{CommandStart, Event, RunStart};
use journal::ids::{RunId, TraceId};
use journal::{Home, InUse, Source, Writer};
use os::clock::Timestamp;
use os::process::ProcessIdentity;
use os::{files, spawn};
use serde::{Deserialize, Serialize};
use text::token::fingerprint;

use super::Session;
use super::assignment::{SAID, SHARED_SCHEMA, SHARED_WAITS};
use super::command::describe_command;
use super::parent::Parent;
use super::settings::Settings;

pub const FOLLOWER_ROLE: &str = "tfshim-follower";
const FOLLOWER_SETUP: &str = "_TFSHIM_FOLLOW";

/// What the first launch of a run hands to the follower.
#[derive(Serialize, Deserialize)]
pub struct FollowerSetup {
    pub session: Session,
    started: Timestamp,
    run: RunStart,
    command: CommandStart,
}

/// Finds the run of the Terraform process that started us. Its first launch makes it, and starts its follower.
pub fn join(home: Home, settings: Settings, terraform: u32, started: Timestamp) -> Session {
    let watched = ProcessIdentity::of(terraform);
    let id = RunId(fingerprint(format!("{watched:?}"), 6));
    let session = Session {
        run_folder: home.run_folder(&id),
        scratch: None,
        home,
        settings,
        id_key: None,
        trace: None,
        directory: Default::default(),
        countdown: None,
        may_be_cancelled: false,
        has_protection_key: false,
    };
    let begun = session.home.create_run(&id).and_then(|_| {
        let directory = std::env::current_dir()?;
        let parent = Parent::inspect(terraform, &directory);
        let command = describe_command(parent.cli, &parent.invocation, &directory);
        let directory = parent.started_in(&directory).display().to_string();
        let run = RunStart { watched: Some(watched), directory, ..session.run_start(command.line.clone(), true) };
        start_follower(&FollowerSetup { session: session.clone(), started, run, command })
    });
    let another_launch_was_first =
        |error: &io::Error| error.kind() == io::ErrorKind::AlreadyExists && session.run_folder.is_dir();
    if let Err(error) = begun
        && !another_launch_was_first(&error)
    {
        let warning =
            format!("this run is not being kept: {} is unusable ({})", session.home.path().display(), error.kind());
        // Terraform shows a plugin's stderr only in its log.
        let _ = io::Write::write_all(&mut io::stderr(), format!("[WARN] tfshim: {warning}\n").as_bytes());
    }
    session
}

/// It holds none of Terraform's pipes, and a group of its own keeps Ctrl-C from it.
fn start_follower(setup: &FollowerSetup) -> io::Result<()> {
    let mut command = spawn::own_program_as(FOLLOWER_ROLE)?;
    spawn::in_own_group(&mut command);
    command.env(FOLLOWER_SETUP, serde_json::to_string(setup)?);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

impl FollowerSetup {
    pub fn received() -> Option<Self> {
        serde_json::from_str(&std::env::var(FOLLOWER_SETUP).ok()?).ok()
    }

    pub fn trace_id(&self) -> &TraceId {
        &self.run.trace_id
    }

    pub fn mark_in_use(&self) -> InUse {
        InUse::mark(&self.session.run_folder)
    }

    /// Keeps the run's and the command's journals until Terraform has gone. Only its parent learns its exit status.
    pub fn keep_journals(&self) {
        let folder = &self.session.run_folder;
        let command = Writer::open(folder, Source::command, None);
        let run = Writer::open(folder, |_| Source::Run, None);
        command.journal().record_at(self.started, Event::CommandStarted(Box::new(self.command.clone())));
        if let Some(terraform) = &self.run.watched {
            command.journal().record_at(self.started, Event::Spawned { pid: terraform.pid });
        }
        run.journal().record_at(self.started, Event::RunStarted(Box::new(self.run.clone())));
        while self.run.watched.as_ref().is_some_and(ProcessIdentity::is_running) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        // With no temporary folder of the command's, its launches have used the run's.
        let is_shared = |name: &str| name.starts_with(SHARED_SCHEMA) || name.starts_with(SAID) || name == SHARED_WAITS;
        for path in files::entries(folder).iter().filter(|path| is_shared(files::name(path))) {
            let _ = std::fs::remove_file(path);
        }
        command.close(None);
        run.close(None);
    }
}

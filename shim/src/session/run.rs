//! The start and the end of a run under `tfshim run`.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::process::Command;

use journal::event::Event;
use journal::ids::{RunId, TraceId};
use journal::{Home, InUse, Source, StoreError, Writer};
use os::exit::Exit;
use os::files;
use os::random::random_hex;
use os::scratch::Scratch;
use os::supervise::{SpawnError, Supervised};
use protocol::cli::Cli;
use terraform::invocation::Invocation;
use text::describe;
use text::token::TokenKey;

use super::settings::Settings;
use super::time_keeper::{TimeKeeper, TimeLimits};
use super::{Session, Trace, command, countdown, wrapper};
use crate::messages::say;

pub struct OpenRun {
    pub session: Session,
    /// Why the run is only in the temporary folder, and will not be kept.
    pub not_kept: Option<String>,
    pub trace_id: TraceId,
    may_leave_jobs: bool,
    writer: Option<Writer>,
    scratch: Scratch,
    /// The summary is read from the run's folder after its journal has closed.
    _in_use: InUse,
}

impl OpenRun {
    /// Fails only if there is no temporary folder to be had.
    pub fn begin(
        home: Result<Home, StoreError>,
        settings: Settings,
        program: &OsStr,
        arguments: &[OsString],
    ) -> io::Result<Self> {
        let scratch = Scratch::new()?;
        let id = RunId(random_hex(6));
        let stored = home.map_err(|error| describe(&error)).and_then(|home| match home.create_run(&id) {
            Ok(folder) => Ok((folder, home)),
            Err(error) => Err(format!("{} is unusable ({})", home.path().display(), error.kind())),
        });
        let not_kept = stored.as_ref().err().cloned();
        let (run_folder, home) = stored.or_else(|_| {
            let home = Home::locate(Some(scratch.path())).map_err(io::Error::other)?;
            home.create_run(&id).map(|folder| (folder, home))
        })?;

        let name = files::name(program.as_ref());
        let direct = Cli::named(program.as_ref()).is_some();
        // The arguments of an unknown program could be anything.
        let line = if direct { Invocation::parse(arguments).redacted(name) } else { name.to_owned() };
        let writer = Writer::open(&run_folder, |_| Source::Run, Some(scratch.path()));
        let mut session = Session {
            directory: std::env::current_dir().unwrap_or_default(),
            countdown: countdown::starting_at(os::clock::now(), &settings),
            has_protection_key: os::environment::variable(journal::protection::KEY_VARIABLE).is_some(),
            may_be_cancelled: countdown::may_be_cancelled(&settings),
            run_folder,
            scratch: Some(scratch.path().to_owned()),
            home,
            settings,
            id_key: TokenKey::generate().ok(),
            trace: None,
        };
        let start = session.run_start(line, direct);
        session.trace = Some(Trace::of(&start));
        let trace_id = start.trace_id.clone();
        writer.journal().record(Event::RunStarted(Box::new(start)));
        let in_use = InUse::mark(&session.run_folder);
        let may_leave_jobs = !direct || Invocation::parse(arguments).may_apply();
        Ok(Self { session, not_kept, trace_id, may_leave_jobs, writer: Some(writer), scratch, _in_use: in_use })
    }

    pub fn execute(&self, program: &OsStr, arguments: &[OsString]) -> Result<Exit, SpawnError> {
        let cli = Cli::named(Path::new(program));
        let mut command = match cli {
            Some(_) => wrapper::real_command(program, arguments)?,
            None => plain_command(program, arguments),
        };
        // Also for a CLI, since a provisioner may start another.
        if let Err(error) = wrapper::offer(&self.session, self.scratch.path(), &mut command) {
            say(format!("cannot write to {} ({error}), so scripts run untraced", self.scratch.path().display()));
        }
        match cli {
            Some(cli) => command::trace(&self.session, cli, command),
            None => self.execute_script(command),
        }
    }

    fn execute_script(&self, mut command: Command) -> Result<Exit, SpawnError> {
        self.session.pass_trace_on(&mut command, None);
        let journal = self.writer.as_ref().map(|writer| writer.journal().clone()).unwrap_or_default();
        let child = Supervised::start(command)?;
        journal.record(Event::Spawned { pid: child.id() });
        let limits = TimeLimits::of(&self.session);
        let keeper = limits.as_ref().and_then(|limits| limits.keep_for_script(child.id(), &journal));
        let note_interrupt = || {
            journal.record(Event::Interrupted);
            limits.as_ref().is_none_or(TimeLimits::note_interrupt)
        };
        let exit = child.wait(note_interrupt, None)?;
        keeper.into_iter().for_each(TimeKeeper::finish);
        let has_failed_all_the_same =
            exit.code.is_none_or(|code| code == 0) && limits.is_some_and(|it| it.was_work_left());
        Ok(if has_failed_all_the_same { Exit::code(1) } else { exit })
    }

    /// Closes the journal. The temporary folder stays until this is dropped.
    pub fn end(&mut self, exit: Exit) {
        if let Some(writer) = self.writer.take() {
            writer.close(Some(exit));
        }
    }

    /// A job that a script or a provisioner left running may still call `terraform`, and its shell remembers where it
    /// found that.
    pub fn tidy_up(self) {
        if self.may_leave_jobs && self.scratch.is_needed() {
            self.scratch.leave();
        }
    }
}

pub fn plain_command(program: &OsStr, arguments: &[OsString]) -> Command {
    let mut command = Command::new(program);
    command.args(arguments);
    command
}

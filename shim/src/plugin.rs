//! The role of a plugin: finds what one launch is to run, and hands that to the proxy.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use journal::event::{Event, LaunchStart};
use journal::ids::LaunchNumber;
use journal::{Journal, Source, Writer};
use os::clock::Timestamp;
use os::exit::Exit;
use os::files;
use proxy::fault::FaultSettings;
use proxy::launch::{Answers, CheckSettings, InspectorSettings, Launch, ProtectionSettings, RecordingPlace, Waiting};
use proxy::provider::StartError;
use reproduce::replay::script;
use reproduce::snapshot::environment::Digests;
use terraform::workdir::{Binary, Verified};
use text::token::fingerprint;

use crate::messages::{say, say_beside};
use crate::session::assignment::{Assignment, SAID, SHARED_SCHEMA, SHARED_WAITS};
use crate::session::known_locks::Recalled;
use crate::session::{Session, cache, declared, protection, unprotected};

/// go-plugin sets this variable for each plugin that it starts.
pub fn was_started_by_a_cli() -> bool {
    os::environment::variable("TF_PLUGIN_MAGIC_COOKIE").is_some()
}

/// Tells whoever started us why there is no provider.
pub fn refuse(reason: &str, terraform: u32) -> Exit {
    if was_started_by_a_cli() {
        return proxy::launch::refuse(reason, terraform);
    }
    say(reason);
    Exit::code(1)
}

/// Runs one launch, and returns the provider's exit status for us to repeat.
pub fn run(assignment: &Assignment, session: &Session, terraform: u32, started: Timestamp) -> Exit {
    // A panic's message would land among the provider's own output. The journal counts what it cost.
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    let writer = Writer::open(&session.run_folder, Source::launch, session.scratch.as_deref());
    let id = writer.launch().map(tracing::field::display);
    let _span = tracing::debug_span!("launch", id, provider = %assignment.provider).entered();

    let recalled = assignment.mend_lock_file(session, terraform);
    let verified = assignment.resolve(session, terraform, recalled.as_ref().map(|recalled| &recalled.lock));
    record_start(writer.journal(), assignment, verified.as_ref().ok(), started);
    if let Some(Recalled { outcome, .. }) = recalled {
        say_once(session, terraform, &outcome);
        writer.journal().record(Event::LockFileMended { outcome });
    }
    if assignment.command_folder().is_none() && (session.settings.protect || session.settings.deadline.is_some()) {
        say_once(session, terraform, "--protect and --deadline are not in force; put `tfshim` in front of the command");
    }
    os::platform::keep_freed_buffers();
    let outcome = match verified {
        Ok(Verified { binary, .. }) => launch(assignment, session, &binary, &writer, terraform),
        Err(refusal) => Err(StartError::Refused(refusal.into())),
    };
    if let Err(error) = &outcome {
        writer.journal().record(Event::StartFailed(error.to_failure()));
    }
    // Closed first, because Terraform kills us as soon as it has read a line that is no handshake.
    writer.close(None);
    match outcome {
        Ok(exit) => exit,
        Err(error) if was_started_by_a_cli() => proxy::launch::report_failure(&error, &assignment.provider, terraform),
        Err(error) => refuse(&format!("{}: {}", assignment.provider, error.to_failure().message), terraform),
    }
}

/// For what each launch of a command would say.
fn say_once(session: &Session, terraform: u32, message: &str) {
    let said = session.run_folder.join(format!("{SAID}{}", fingerprint(message, 6)));
    if !files::create(&said).is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists) {
        say_beside(terraform, message.to_owned());
    }
}

fn record_start(journal: &Journal, assignment: &Assignment, verified: Option<&Verified>, started: Timestamp) {
    let mut start = LaunchStart {
        command: assignment.command(),
        provider: assignment.provider.to_string(),
        shim_pid: std::process::id(),
        ..LaunchStart::default()
    };
    if let Some(Verified { binary, .. }) = verified {
        start.version = binary.version.clone();
        start.binary = Some(binary.path.display().to_string());
        start.binary_bytes = binary.path.metadata().ok().map(|file| file.len());
    }
    journal.record_at(started, Event::LaunchStarted(Box::new(start)));
    if let Some(Verified { doubt: Some(doubt), .. }) = verified {
        journal.record(Event::Unchecked { reason: doubt.clone() });
    }
}

fn launch(
    assignment: &Assignment,
    session: &Session,
    binary: &Binary,
    writer: &Writer,
    terraform: u32,
) -> Result<Exit, StartError> {
    let settings = &session.settings;
    let provider = &assignment.provider;
    let sockets = assignment.socket_folder().map_err(StartError::system("make a folder for the socket"))?;
    let protection = protection_settings(assignment, session, writer, terraform);
    let is_protected = protection.is_some();
    let command = || {
        let mut command = Command::new(&binary.path);
        session.leave(&mut command);
        // A signal to the job's whole group would end it in the middle of its calls.
        if is_protected {
            os::spawn::in_own_session(&mut command);
        }
        command
    };
    let recording = match writer.launch() {
        Some(launch) if settings.record => {
            keep_environment(session, &command(), launch);
            let provider_identity = format!("{provider} {binary:?}");
            Some(RecordingPlace { run_folder: session.run_folder.clone(), launch, provider_identity })
        }
        _ => None,
    };
    let launch = Launch {
        provider,
        program: &binary.path,
        journal: writer.journal(),
        terraform,
        socket_folder: sockets.path(),
        id_key: session.id_key.clone(),
        command_folder: assignment.command_folder(),
        waiting: match settings.names_every_call() {
            true => Waiting::AsNeeded,
            false => Waiting::Briefly(shared_folder(assignment, session).join(SHARED_WAITS)),
        },
        inspector: InspectorSettings {
            long_call: Duration::from_micros(settings.thresholds().long_call),
            request_file: session.run_folder.join(journal::INSPECTION_REQUEST),
        },
        checks: check_settings(assignment, session, binary),
        declared: declared::reader(terraform, assignment.command_folder().is_some()),
        faults: FaultSettings {
            rules: &settings.faults,
            seed: session.seed(),
            allows_lost_state: settings.allow_lost_state,
            run_folder: &session.run_folder,
        },
        recording,
        protection,
        countdown: session.countdown,
        may_be_cancelled: session.may_be_cancelled,
    };
    if let Some(replay) = &settings.replay {
        let load_script = || {
            let script = script::load(replay, provider, &session.run_folder, writer.launch());
            script.map_err(|error| StartError::Replay(error.into()))
        };
        return launch.run(Answers::Recording(&load_script));
    }
    let cache = || cache::settings(session, binary, &command(), terraform, shared_folder(assignment, session));
    launch.run(Answers::Provider {
        command: &command,
        raises_log: settings.raises_provider_log(),
        api: settings.api().as_ref(),
        cache: &cache,
    })
}

fn protection_settings(
    assignment: &Assignment,
    session: &Session,
    writer: &Writer,
    terraform: u32,
) -> Option<ProtectionSettings> {
    let folder = assignment.command_folder().filter(|_| session.settings.protect)?;
    Some(ProtectionSettings {
        destination: protection::destination_in(folder)?,
        // With no journal to number it, its process does.
        launch: writer.launch().unwrap_or(LaunchNumber(std::process::id())),
        command_folder: folder.to_owned(),
        warn: Box::new(move |reason| say_beside(terraform, unprotected::warning(reason))),
    })
}

/// If that fails, `shrink` says that the recording has no digests.
fn keep_environment(session: &Session, provider: &Command, launch: LaunchNumber) {
    if let Some(key) = session.home.lasting_key() {
        let _ = Digests::of(os::spawn::environment_of(provider), &key).write(&session.run_folder, launch);
    }
}

/// Where the launches of one command leave files for each other.
fn shared_folder<'a>(assignment: &'a Assignment, session: &'a Session) -> &'a Path {
    assignment.command_folder().unwrap_or(&session.run_folder)
}

fn check_settings(assignment: &Assignment, session: &Session, binary: &Binary) -> CheckSettings {
    let provider = &assignment.provider;
    let folder = shared_folder(assignment, session);
    let directory = std::env::current_dir().ok().filter(|_| session.settings.replay.is_none());
    CheckSettings {
        schema_file: folder.join(format!("{SHARED_SCHEMA}{}", fingerprint(format!("{provider} {binary:?}"), 6))),
        earlier_applies: directory.map(|here| (session.home.cache("applies"), format!("{here:?} {provider}"))),
        key: session.id_key.clone(),
        home: session.settings.replay.is_none().then(|| session.home.clone()),
        plans_twice: assignment.plans_and_applies(),
    }
}

//! Puts the parts of one launch together: the listener, the stack of layers, and the backend.

mod listener;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use journal::Journal;
use journal::fault_rule::Channel;
use listener::Listener;
use os::exit::Exit;
use os::memory_file::MemoryFile;
use os::scratch::Scratch;
use os::threads;
use protocol::address::Address;
use terraform::cli_log;
use text::token::TokenKey;

use crate::api::{ApiSettings, ProxyArgument};
use crate::backend::script::Script;
use crate::backend::{Backend, CacheSettings, CachedProvider, LiveProvider, Player, Refusal};
pub use crate::checks::CheckSettings;
use crate::checks::Checks;
use crate::fault::{FaultLayer, FaultSettings, Faults};
use crate::masking::Masker;
pub use crate::masking::ReadDeclared;
pub use crate::protection::{GRAPH_IS_KEPT, ProtectionSettings};
use crate::protection::{Keeper, ProtectionLayer};
pub use crate::provider::inspector::InspectorSettings;
use crate::provider::signals::Signals;
use crate::provider::{self, Receipts, StartError, WaitBudget, Warnings};
use crate::recorder::Recorder;
pub use crate::recorder::RecordingPlace;
pub use crate::stack::Countdown;
use crate::stack::{DeadlineLayer, PacingLayer, Stack, TurnTakingLayer};
use crate::tls::Identity;

pub struct Launch<'a> {
    pub provider: &'a Address,
    pub program: &'a Path,
    pub journal: &'a Journal,
    /// The process that started us.
    pub terraform: u32,
    /// Private to this launch.
    pub socket_folder: &'a Path,
    /// For the tokens that stand for resources' ids.
    pub id_key: Option<TokenKey>,
    /// Where the CLI's log is to be found.
    pub command_folder: Option<&'a Path>,
    pub waiting: Waiting,
    pub inspector: InspectorSettings,
    pub checks: CheckSettings,
    /// Called only if there is a text to mask.
    pub declared: ReadDeclared,
    pub faults: FaultSettings<'a>,
    pub recording: Option<RecordingPlace>,
    pub protection: Option<ProtectionSettings>,
    pub countdown: Option<Countdown>,
    /// Whether an interrupt means that a CI job is being cancelled, and is to be ended in order.
    pub may_be_cancelled: bool,
}

/// How long calls may wait in order to be named, and to be paired with their API requests.
pub enum Waiting {
    /// Within a budget, which the launches of a command share through this file.
    Briefly(PathBuf),
    /// `--exact-addresses`
    AsNeeded,
}

/// Where the answers come from. What is slow to make is asked for only once a Ctrl-C can no longer end the launch.
pub enum Answers<'a> {
    Provider {
        command: &'a dyn Fn() -> Command,
        /// `--provider-log`
        raises_log: bool,
        api: Option<&'a ApiSettings>,
        cache: &'a dyn Fn() -> Option<CacheSettings>,
    },
    Recording(&'a dyn Fn() -> Result<Script, StartError>),
}

impl Launch<'_> {
    /// Serves Terraform until the launch is over, and gives the exit status that it is to see.
    pub fn run(self, answers: Answers) -> Result<Exit, StartError> {
        block_on(self.run_async(answers))
    }

    async fn run_async(self, answers: Answers<'_>) -> Result<Exit, StartError> {
        let journal = self.journal;
        let is_protected = self.protection.is_some();
        let signals = watch_signals(self.terraform, is_protected)?;
        let process = Arc::new(OnceLock::new());
        let faults = Faults::new(&self.faults, self.provider, journal, provider::killer(process.clone()));
        tokio::select! {
            biased;
            () = faults.delay_start() => {}
            (signal, _) = signals.next() => return Ok(Exit::signal(signal)),
        }

        let identity = identity_if_asked_for()?;
        let listener = Listener::bind(self.socket_folder, identity.as_ref(), journal)?;
        let mut recorder = self.recording.map(|place| Recorder::new(place, journal));
        let log = self.command_folder.and_then(open_cli_log);
        let masker = Masker::new(self.checks.schema_file.clone(), self.declared);
        journal.mask_with(Arc::new(masker.clone()));
        let mut stack = Stack::new(journal, self.id_key, log.clone(), Some(masker));
        if let (Some(log), Some(folder)) = (&log, self.command_folder)
            && (matches!(self.waiting, Waiting::AsNeeded) || (is_protected && is_for_the_apply(log, folder)))
        {
            stack.turn_taking = TurnTakingLayer::start(log.clone(), folder, journal).ok();
        }
        let keeper = self.protection.map(|it| Arc::new(Keeper::start(it, self.provider.to_string(), log, journal)));
        stack.protection = keeper.clone().map(ProtectionLayer);
        stack.deadline = DeadlineLayer::new(self.countdown, self.may_be_cancelled, journal);
        stack.record = recorder.as_mut().map(Recorder::record_calls);
        let warnings = Warnings::new(journal, self.program.to_owned());
        let checks = Checks::start(self.checks, process.clone(), warnings.clone(), journal);
        stack.checks = Some(checks.layer());
        stack.faults = FaultLayer::of(&faults, Channel::Rpc);

        let exit = match answers {
            Answers::Recording(load_script) => {
                serve(listener, &stack, Player::new(load_script()?, journal, signals, identity.is_some())).await
            }
            Answers::Provider { command, raises_log, api, cache } => {
                let proxy_argument = ProxyArgument::default();
                let mut api_record = None;
                if api.is_some() {
                    api_record = recorder.as_mut().map(Recorder::record_api_exchanges);
                    stack.proxy_argument = proxy_argument.layer(self.provider, journal);
                }
                let receipts = match self.waiting {
                    Waiting::Briefly(account) => Receipts::within(WaitBudget::shared_through(account, journal)),
                    Waiting::AsNeeded => Receipts::default(),
                };
                stack.pacing = Some(PacingLayer::new(receipts.clone()));
                let live = LiveProvider {
                    address: self.provider,
                    raises_log,
                    command,
                    socket_folder: self.socket_folder,
                    identity: identity.as_ref(),
                    journal,
                    signals,
                    api,
                    api_record,
                    api_faults: FaultLayer::of(&faults, Channel::Api),
                    proxy_argument,
                    process,
                    receipts,
                    warnings,
                    inspector: self.inspector,
                    call_ages: stack.call_ages.clone(),
                    on_demand: Default::default(),
                };
                // A fault that kills needs a process to kill.
                let cache = if faults.may_kill() { None } else { cache() };
                match cache {
                    Some(cache) => serve(listener, &stack, CachedProvider::new(live, cache)).await,
                    None => serve(listener, &stack, live).await,
                }
            }
        };
        if let Some(keeper) = keeper {
            keeper.finish().await;
        }
        checks.finish();
        if let Some(recorder) = recorder {
            recorder.finish();
        }
        exit
    }
}

/// Tells Terraform why a launch could not start.
pub fn report_failure(error: &StartError, provider: &Address, terraform: u32) -> Exit {
    let reason = format!("{provider}: {}", error.to_failure().message);
    match error {
        StartError::Protocol(protocol) => listener::announce_unsupported(*protocol),
        // The provider's own handshake failed, and Terraform gives the error that it would have given for that.
        StartError::Output(_) | StartError::Exited { .. } => {
            listener::fail_handshake(&format!("{reason}. Any notes below describe tfshim's file, not the provider's."));
        }
        _ => return refuse(&reason, terraform),
    }
    Exit::code(1)
}

/// Fails each of Terraform's calls with this reason.
pub fn refuse(reason: &str, terraform: u32) -> Exit {
    tracing::debug!(reason, "refusing the launch");
    let served = block_on(async {
        let signals = watch_signals(terraform, false)?;
        let sockets = Scratch::new().map_err(StartError::system("make a folder for the socket"))?;
        let unwritten = Journal::default();
        let listener = Listener::bind(sockets.path(), identity_if_asked_for()?.as_ref(), &unwritten)?;
        serve(listener, &Stack::new(&unwritten, None, None, None), Refusal::new(reason, signals)).await
    });
    served.unwrap_or_else(|_| {
        listener::fail_handshake(reason);
        Exit::code(1)
    })
}

async fn serve(listener: Listener, stack: &Stack, mut backend: impl Backend) -> Result<Exit, StartError> {
    let protocol = match &stack.deadline {
        None => backend.start().await?,
        Some(deadline) => tokio::select! {
            biased;
            protocol = backend.start() => protocol?,
            () = deadline.time_is_up() => return Err(StartError::TimeIsUp),
        },
    };
    listener.announce(protocol);
    Ok(listener.serve(stack, &backend).await)
}

fn block_on(launch: impl Future<Output = Result<Exit, StartError>>) -> Result<Exit, StartError> {
    let runtime = threads::runtime().map_err(StartError::system("start the runtime"))?;
    let exit = runtime.block_on(launch);
    // A name look-up that hangs must not hold the process.
    runtime.shutdown_background();
    exit
}

fn open_cli_log(command_folder: &Path) -> Option<Arc<MemoryFile>> {
    MemoryFile::open(&cli_log::link_for_us(command_folder)).ok().map(Arc::new)
}

/// The log is asked first, since the marker is made before the line that would have told is freed.
#[expect(clippy::disallowed_methods, reason = "no call is relayed yet")]
fn is_for_the_apply(log: &MemoryFile, command_folder: &Path) -> bool {
    cli_log::apply::has_just_begun(log) || command_folder.join(GRAPH_IS_KEPT).exists()
}

fn watch_signals(terraform: u32, is_protected: bool) -> Result<Signals, StartError> {
    Signals::watch(terraform, is_protected).map_err(StartError::system("watch for signals"))
}

/// Terraform asks for TLS by sending its own certificate.
fn identity_if_asked_for() -> Result<Option<Identity>, StartError> {
    match os::environment::variable(provider::CLIENT_CERTIFICATE) {
        Some(_) => Ok(Some(Identity::generate()?)),
        None => Ok(None),
    }
}

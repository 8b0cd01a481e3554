//! The real provider as a backend.

use std::convert::Infallible;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use journal::Journal;
use journal::event::Event;
use os::exit::Exit;
use os::signal::Signal;
use protocol::address::Address;

use super::Backend;
use super::on_demand::OnDemand;
use crate::api::{self, ApiSettings, ProxyArgument};
use crate::fault::FaultLayer;
use crate::provider::inspector::{CallAges, Inspector, InspectorSettings};
use crate::provider::process::Process;
use crate::provider::signals::Signals;
use crate::provider::{self, Provider, Receipts, START_TIMEOUT, StartError, Warnings};
use crate::relay::observe::ObserveLayer;
use crate::relay::{Notices, Relay};
use crate::tls::Identity;

pub struct LiveProvider<'a> {
    pub address: &'a Address,
    pub raises_log: bool,
    pub command: &'a dyn Fn() -> Command,
    pub socket_folder: &'a Path,
    /// Absent when TLS is off.
    pub identity: Option<&'a Identity>,
    pub journal: &'a Journal,
    pub signals: Signals,
    /// Present if its own requests are to be intercepted.
    pub api: Option<&'a ApiSettings>,
    pub api_record: Option<ObserveLayer>,
    pub api_faults: Option<FaultLayer>,
    pub proxy_argument: ProxyArgument,
    /// Set once it has been spawned. A fault that kills finds it here.
    pub process: Arc<OnceLock<Process>>,
    pub receipts: Receipts,
    pub warnings: Warnings,
    pub inspector: InspectorSettings,
    pub call_ages: CallAges,
    pub on_demand: OnDemand,
}

impl Backend for LiveProvider<'_> {
    async fn start(&mut self) -> Result<u32, StartError> {
        let provider = self.spawn().await?;
        let protocol = provider.protocol;
        self.on_demand.ready(provider);
        Ok(protocol)
    }

    fn connect(&self, notices: Notices) -> Relay {
        self.on_demand.service(notices, self.journal)
    }

    async fn wait_for_end(&self) -> Exit {
        match self.process.get() {
            Some(process) => process.ended().await.exit,
            None => Exit::code(1),
        }
    }
}

impl LiveProvider<'_> {
    /// Takes the place of `start` and `wait_for_end` when Terraform has already been told of `protocol`.
    pub async fn run_when_needed(&self, protocol: u32) -> Exit {
        let is_needed = tokio::select! {
            is_needed = self.on_demand.is_needed() => is_needed,
            exit = self.signals.until_fatal() => return exit,
        };
        if !is_needed {
            return Exit::code(0);
        }
        let error = match tokio::time::timeout(START_TIMEOUT, self.spawn()).await {
            Ok(Ok(provider)) if provider.protocol == protocol => {
                self.on_demand.ready(provider);
                return self.wait_for_end().await;
            }
            Ok(Ok(provider)) => StartError::Protocol(provider.protocol),
            Ok(Err(error)) => error,
            Err(_) => StartError::Timeout,
        };
        if let Some(process) = self.process.get() {
            provider::abandon(process).await;
        }
        let failure = error.to_failure();
        self.on_demand.failed(format!("tfshim: {}: {}", self.address, failure.message));
        self.journal.record(Event::StartFailed(failure));
        self.on_demand.shut_down_or_signalled(&self.signals).await
    }

    async fn spawn(&self) -> Result<Provider, StartError> {
        let mut command = (self.command)();
        provider::set_up(&mut command, self.identity, self.socket_folder);
        let logs = provider::log_levels::set_unless_user_reads_log(&mut command, self.raises_log);
        if let Some(settings) = self.api {
            let setup = api::Setup {
                settings,
                provider: self.address,
                folder: self.socket_folder,
                journal: self.journal,
                proxy_argument: self.proxy_argument.clone(),
                record: self.api_record.clone(),
                faults: self.api_faults.clone(),
                restraints: api::Restraints::default(),
            };
            api::start(setup, &mut command).await?;
        }
        let (process, first_line) =
            Process::spawn(command, self.journal, logs, self.receipts.clone(), self.warnings.clone())?;
        let process = self.process.get_or_init(|| process);
        let handshake = tokio::select! {
            handshake = process.handshake(first_line) => handshake,
            never = pass_on_all_but_ctrl_c(&self.signals, process) => match never {},
        };
        tokio::spawn(pass_signals_on(self.signals.clone(), process.clone()));

        let started = handshake.and_then(|handshake| Provider::new(handshake, self.identity));
        match &started {
            Ok(provider) => {
                self.journal.record(Event::Handshake { protocol: provider.protocol, tls: self.identity.is_some() });
                self.inspect_until_its_end(process.clone());
            }
            Err(_) => provider::abandon(process).await,
        }
        started
    }

    fn inspect_until_its_end(&self, process: Process) {
        let inspector = Inspector::start(
            process.pid,
            self.inspector.clone(),
            self.call_ages.clone(),
            self.warnings.clone(),
            self.journal.clone(),
        );
        tokio::spawn(async move {
            process.ended().await;
            drop(inspector);
        });
    }
}

/// A provider ignores Ctrl-C only once it has started, so one that came before it was spawned would kill it.
async fn pass_on_all_but_ctrl_c(signals: &Signals, process: &Process) -> Infallible {
    loop {
        let (signal, reason) = signals.next().await;
        if signal != Signal::SIGINT {
            process.signal(signal, reason);
        }
    }
}

async fn pass_signals_on(signals: Signals, process: Process) {
    loop {
        tokio::select! {
            biased;
            _ = process.ended() => return,
            (signal, reason) = signals.next() => process.signal(signal, reason),
        }
    }
}

//! Puts the parts of one launch together: the listener, the layers, and what stands behind them.

use std::path::Path;
use std::process::Command;
use std::sync::{Arc, OnceLock};

use facts::address::Address;
use facts::event::Event;
use facts::fault_rule::Connection;
use facts::journal::Journal;
use os::environment::variable;
use os::exit::Exit;
use os::scratch::Scratch;
use os::signal::Signal;
use os::{clock, files};
use tower::Layer as _;

use super::listener::Listener;
use super::on_demand::OnDemand;
use super::process::{Logs, Process};
use super::provider::{self, Provider, TERRAFORMS_PATIENCE};
use super::schema_cache::{Handshake, SchemaCache};
use super::schema_store::Store;
use super::signals::{self, Orders, fatal_order};
use super::start_error::StartError;
use super::tls::Identity;
use crate::api::{self, ProxyArgument};
use crate::fault::{Faults, Killer};
use crate::recorder::Recorder;
use crate::relay::Layers;
use crate::replay::player::Player;
use crate::session::Session;
use crate::session::assignment::CHECKSUM_CACHE;
use crate::terraform::checksum;
use crate::terraform::workdir::Binary;

pub struct Launch<'a> {
    pub session: &'a Session,
    pub journal: &'a Journal,
    pub provider: &'a Address,
    /// Absent if it has no journal file.
    pub number: Option<u32>,
    pub terraform: u32,
}

/// What is made once and used by each way of answering.
struct Parts<'a> {
    launch: &'a Launch<'a>,
    binary: &'a Binary,
    folder: &'a Path,
    identity: Option<Identity>,
    layers: Layers,
    faults: Arc<Faults>,
    running: Arc<OnceLock<Process>>,
    proxy_argument: ProxyArgument,
}

impl Launch<'_> {
    pub async fn relay(&self, binary: &Binary, sockets: &Scratch) -> Result<Exit, StartError> {
        let mut orders = signals::watch(self.terraform).map_err(StartError::system("watch for signals"))?;
        let running = Arc::new(OnceLock::new());
        let faults = Faults::new(self.session, self.provider, self.journal, killer(running.clone()));
        tokio::select! {
            biased;
            () = faults.delay_start() => {}
            Some((signal, _)) = orders.recv() => return Ok(Exit::signal(signal)),
        }
        let recorder = self.number.filter(|_| self.session.settings.record).map(|number| {
            Recorder::start(&self.session.run_folder, number, &format!("{} {binary:?}", self.provider), self.journal)
        });
        let parts = Parts {
            launch: self,
            binary,
            folder: sockets.path(),
            identity: variable(provider::CLIENT_CERTIFICATE).map(|_| Identity::generate()).transpose()?,
            layers: Layers::new(
                self.journal,
                self.session.id_key.clone(),
                recorder.as_ref().map(Recorder::layer),
                faults.layer(Connection::Rpc),
            ),
            faults,
            running,
            proxy_argument: ProxyArgument::default(),
        };
        let exit =
            if self.session.settings.replay.is_some() { parts.replay(orders).await } else { parts.serve(orders).await };
        recorder.into_iter().for_each(Recorder::finish);
        exit
    }
}

impl Parts<'_> {
    async fn serve(&self, orders: Orders) -> Result<Exit, StartError> {
        let (journal, cache, provider) = (self.launch.journal, self.schema_cache(), OnDemand::default());
        let service = |notices| {
            let mut real = provider.service(notices, journal);
            if self.launch.session.settings.api.is_some() {
                real = self.proxy_argument.read_from(real, self.launch.provider, journal);
            }
            self.layers.around(cache.iter().fold(real, |real, cache| cache.layer(real)))
        };
        let listener = Listener::bind(self.folder, self.identity.as_ref())?;
        if let Some(Handshake { protocol, took }) = cache.as_ref().and_then(SchemaCache::handshake) {
            journal.record(Event::StoodIn { protocol, tls: self.identity.is_some(), saved: Some(took) });
            listener.announce(protocol);
            return Ok(listener.serve(journal, service, self.start_when_needed(&provider, protocol, orders)).await);
        }
        let started = clock::now();
        let (process, real) = self.start(orders).await?;
        listener.announce(real.protocol);
        cache.iter().for_each(|cache| {
            cache.remember_handshake(&Handshake { protocol: real.protocol, took: clock::now() - started })
        });
        provider.ready(real);
        Ok(listener.serve(journal, service, process.ended()).await.exit)
    }

    async fn start_when_needed(&self, provider: &OnDemand, protocol: u32, mut orders: Orders) -> Exit {
        tokio::select! {
            needed = provider.is_needed() => if !needed { return Exit::code(0) },
            exit = fatal_order(&mut orders) => return exit,
        }
        let failure = match tokio::time::timeout(TERRAFORMS_PATIENCE, self.start(orders)).await {
            Ok(Ok((process, real))) if real.protocol == protocol => {
                provider.ready(real);
                return process.ended().await.exit;
            }
            Ok(Ok((_, real))) => StartError::Protocol(real.protocol).to_failure(),
            Ok(Err(error)) => error.to_failure(),
            Err(_) => StartError::Timeout.to_failure(),
        };
        if let Some(process) = self.running.get() {
            provider::abandon(process).await;
        }
        provider.failed(format!("tfshim: {}: {}", self.launch.provider, failure.message));
        self.launch.journal.record(Event::StartFailed(failure));
        let Ok(orders) = signals::watch(self.launch.terraform) else { return Exit::code(1) };
        provider.dismissed_or_signalled(orders).await
    }

    async fn start(&self, mut orders: Orders) -> Result<(Process, Provider), StartError> {
        let (Launch { session, journal, provider, .. }, mut command) = (self.launch, self.command());
        if let Some(settings) = &session.settings.api {
            api::start(
                api::Setup {
                    settings,
                    provider,
                    folder: self.folder,
                    journal,
                    proxy_argument: self.proxy_argument.clone(),
                    faults: self.faults.layer(Connection::Api),
                },
                &mut command,
            )
            .await?;
        }
        let (process, greeting) = Process::spawn(command, journal, Logs::PassedOn)?;
        let signalled = self.running.get_or_init(|| process.clone()).clone();
        tokio::spawn(async move {
            while let Some((signal, reason)) = orders.recv().await {
                signalled.signal(signal, reason);
            }
        });
        let started =
            process.handshake(greeting).await.and_then(|handshake| Provider::new(handshake, self.identity.as_ref()));
        match &started {
            Ok(real) => journal.record(Event::Handshake { protocol: real.protocol, tls: self.identity.is_some() }),
            Err(_) => provider::abandon(&process).await,
        }
        Ok((process, started?))
    }

    async fn replay(&self, mut orders: Orders) -> Result<Exit, StartError> {
        let Launch { session, journal, provider, number, .. } = self.launch;
        let (player, listener) =
            (Player::load(session, provider, *number, journal)?, Listener::bind(self.folder, self.identity.as_ref())?);
        journal.record(Event::StoodIn { protocol: player.protocol(), tls: self.identity.is_some(), saved: None });
        listener.announce(player.protocol());
        let done = async {
            tokio::select! {
                exit = player.ended() => exit,
                exit = fatal_order(&mut orders) => exit,
            }
        };
        Ok(listener.serve(journal, |_| self.layers.around(player.service()), done).await)
    }

    fn command(&self) -> Command {
        let mut command = provider::command(&self.binary.path, self.identity.as_ref(), self.folder);
        self.launch.session.leave(&mut command);
        command
    }

    fn schema_cache(&self) -> Option<SchemaCache> {
        let (session, path) = (self.launch.session, &self.binary.path);
        let (checksums, package) =
            (session.home.cache(CHECKSUM_CACHE), path.parent().filter(|_| self.binary.version.is_some()));
        // A fault that kills needs a process to kill.
        let checksum = (session.settings.schema_cache && !self.faults.may_kill()).then(|| {
            package.map_or_else(
                || checksum::of_file(path, &checksums),
                |package| checksum::of_package(package, &checksums),
            )
        });
        let mut checksum = checksum?.ok()?;
        for wrapped in programs_named_by_script(path) {
            checksum += &checksum::of_file(&wrapped, &checksums).ok()?;
        }
        Some(SchemaCache::new(
            Store::new(session.home.cache("schemas"), &checksum, &self.command()),
            self.launch.journal,
        ))
    }
}

/// A wrapper stays the same while the provider behind it is rebuilt.
fn programs_named_by_script(path: &Path) -> Vec<std::path::PathBuf> {
    const LARGEST_SCRIPT: u64 = 64 * 1024;
    let script = path
        .metadata()
        .ok()
        .filter(|file| file.len() <= LARGEST_SCRIPT)
        .and_then(|_| files::read_text(path).ok())
        .unwrap_or_default();
    let words = script.split(|c: char| c.is_whitespace() || "\"'=;".contains(c)).filter(|word| word.contains('/'));
    words.map(Into::into).filter(|path: &std::path::PathBuf| files::is_executable(path)).collect()
}

fn killer(running: Arc<OnceLock<Process>>) -> Killer {
    Box::new(move |signal: Signal| {
        let process = running.get().cloned();
        Box::pin(async move {
            if let Some(process) = process {
                process.signal(signal, None);
                process.ended().await;
            }
        })
    })
}

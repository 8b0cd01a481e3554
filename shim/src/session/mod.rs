//! Putting the shim in place for a run, and telling each of its processes what it needs to know.

pub mod assignment;
pub mod cache;
mod cli_inspector;
pub mod command;
pub mod countdown;
pub mod declared;
mod execution;
mod forwarder;
pub mod hand_made_link;
pub mod install;
pub mod joined_run;
pub mod known_locks;
mod log_watcher;
mod note_keeper;
mod output;
pub mod overrides;
pub mod parent;
mod preparation;
pub mod protection;
pub mod real_cli;
pub mod run;
pub mod running_cli;
mod safeguards;
pub mod settings;
pub mod standby;
mod time_keeper;
pub mod unfinished_applies;
pub mod unprotected;
pub mod wrapper;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use export::{sampling, trace_context};
use journal::Home;
use journal::event::RunStart;
use journal::ids::{CommandNumber, RunId, TraceId};
use os::environment::{text_variable, variable};
use os::random::random_hex;
use os::{files, stored_path};
use proxy::launch::Countdown;
use serde::{Deserialize, Serialize};
use settings::Settings;
use terraform::cli_config;
use text::token::TokenKey;

/// The folder that `run` puts first on `PATH`, with links to us named `terraform` and `tofu`.
const WRAPPERS: &str = "bin";
/// Holds a digest of the traced command, for the case that the real `terraform` is itself a script that calls one.
const ACTIVE_COMMAND: &str = "_TFSHIM_ACTIVE_COMMAND";

/// What all the processes of one run share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    #[serde(with = "stored_path")]
    pub run_folder: PathBuf,
    /// The run's temporary folder. A lasting install has none.
    pub scratch: Option<PathBuf>,
    pub home: Home,
    pub settings: Settings,
    /// For the tokens that stand for ids. A lasting install cannot read the output that they are matched with.
    pub id_key: Option<TokenKey>,
    /// A lasting install starts no command to pass it to.
    pub trace: Option<Trace>,
    /// Where the run began.
    #[serde(with = "stored_path")]
    pub directory: PathBuf,
    pub countdown: Option<Countdown>,
    /// Whether an interrupt means that a CI job is being cancelled, and is to be ended in order.
    pub may_be_cancelled: bool,
    /// The key is kept from the CLI, so a command that a provisioner starts does not have it.
    pub has_protection_key: bool,
}

/// What it takes to make the spans of the programs that we start part of the run's trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Trace {
    id: TraceId,
    is_sampled: bool,
    /// The run's command is the CLI itself, and the two share a span.
    is_direct: bool,
    /// What the run was started with.
    users_variable: Option<String>,
}

impl Trace {
    fn of(start: &RunStart) -> Self {
        Self {
            id: start.trace_id.clone(),
            is_sampled: sampling::is_sampled(&start.trace_id),
            is_direct: start.direct,
            users_variable: text_variable(trace_context::VARIABLE),
        }
    }
}

impl Session {
    pub fn run_id(&self) -> RunId {
        RunId(files::name(&self.run_folder).to_owned())
    }

    /// Without `--seed`, it follows from the run's id, so that all the launches of an install agree on it.
    pub fn seed(&self) -> u64 {
        let start_of_id = files::name(&self.run_folder).get(..6).unwrap_or_default();
        self.settings.seed.unwrap_or_else(|| u64::from_str_radix(start_of_id, 16).unwrap_or(0))
    }

    /// What to tell the user before the first command starts.
    pub fn announcements(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for rule in &self.settings.faults {
            let seed = if rule.chance.is_some() { format!(" (--seed {})", self.seed()) } else { String::new() };
            lines.push(format!("injecting the fault {}{seed}", rule.text));
        }
        if self.settings.record {
            lines.push(format!(
                "recording to {}. A recording holds secrets: share only what `tfshim bundle` makes of it",
                self.run_folder.display()
            ));
        }
        lines
    }

    fn run_start(&self, command: String, direct: bool) -> RunStart {
        let (trace_id, parent_span_id) = trace_context::incoming_ids().unzip();
        let routes = self.settings.api().filter(|_| self.settings.record).unwrap_or_default();
        RunStart {
            connect_to: routes.connect_to,
            tunnelled: routes.tunnelled,
            tfshim_version: env!("CARGO_PKG_VERSION").to_owned(),
            platform: os::platform::go_platform(),
            trace_id: TraceId(trace_id.unwrap_or_else(|| random_hex(16))),
            parent_span_id,
            command,
            direct,
            directory: std::env::current_dir().unwrap_or_default().display().to_string(),
            faults: self.settings.faults.iter().map(|rule| rule.text.clone()).collect(),
            seed: self.settings.faults.iter().any(|rule| rule.chance.is_some()).then(|| self.seed()),
            thresholds: self.settings.thresholds(),
            recorded: self.settings.record,
            replay_of: self.settings.replay.as_ref().map(|replay| replay.run.clone()),
            intercepts_api: self.settings.api().is_some(),
            raises_provider_log: self.settings.raises_provider_log(),
            is_fast: self.settings.fast,
            ..RunStart::default()
        }
    }

    /// `number` is that of the command which it is, or absent for the run's wrapper.
    fn pass_trace_on(&self, command: &mut Command, number: Option<CommandNumber>) {
        let Some(trace) = &self.trace else { return };
        let number = number.filter(|&number| !trace.is_direct || number != CommandNumber::FIRST);
        if let Some(parent) = trace_context::outgoing(&self.run_id(), &trace.id, number, trace.is_sampled) {
            command.env(trace_context::VARIABLE, parent);
        }
    }

    /// They tell in which variables the commands of a script differ.
    fn environment_tokens(&self) -> BTreeMap<String, String> {
        let has_several_commands = self.trace.as_ref().is_some_and(|trace| !trace.is_direct);
        let Some(key) = self.id_key.as_ref().filter(|_| has_several_commands) else { return BTreeMap::new() };
        let mut tokens = proxy::variables::tokens(std::env::vars_os(), key);
        // What comes of an input is in the calls' own arguments.
        tokens.retain(|name, _| !proxy::variables::is_incidental(name) && !name.starts_with("TF_VAR_"));
        tokens
    }

    /// Gives a command the environment that it would have had without us.
    pub fn leave(&self, command: &mut Command) {
        cli_config::restore(command);
        log_watcher::restore(command);
        command.env_remove(ACTIVE_COMMAND);
        match &self.trace {
            Some(Trace { users_variable: Some(parent), .. }) => drop(command.env(trace_context::VARIABLE, parent)),
            Some(_) => drop(command.env_remove(trace_context::VARIABLE)),
            None => {}
        }
        if let Some(scratch) = &self.scratch {
            remove_from_path(command, &scratch.join(WRAPPERS));
        }
    }
}

fn remove_from_path(command: &mut Command, folder: &Path) {
    let Some(path) = variable("PATH") else { return };
    if let Ok(path) = std::env::join_paths(std::env::split_paths(&path).filter(|entry| entry != folder)) {
        command.env("PATH", path);
    }
}

//! Putting the shim in place for a run, and telling each of its processes what it needs to know.

pub mod assignment;
pub mod command;
mod forwarder;
pub mod hand_made_link;
pub mod install;
pub mod joined_run;
mod output;
pub mod overrides;
pub mod parent;
mod preparation;
pub mod run;
pub mod running_cli;
pub mod settings;
pub mod standby;
pub mod wrapper;

use std::path::{Path, PathBuf};
use std::process::Command;

use analysis::export::trace_context;
use facts::event::RunStart;
use facts::ids::TraceId;
use facts::journal::Home;
use facts::token::TokenKey;
use os::environment::variable;
use os::random::random_hex;
use os::{files, stored_path};
use serde::{Deserialize, Serialize};
use settings::Settings;

use crate::terraform::cli_config;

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
}

impl Session {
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
        RunStart {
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
            ..RunStart::default()
        }
    }

    /// Gives a command the environment that it would have had without us.
    pub fn leave(&self, command: &mut Command) {
        cli_config::restore(command);
        command.env_remove(ACTIVE_COMMAND);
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

//! Putting the shim in place for a run, and telling each of its processes what it needs to know.

pub mod assignment;
pub mod command;
pub mod install;
pub mod overrides;
pub mod run;
pub mod settings;
pub mod supervise;
pub mod witness;
pub mod wrapper;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::{Deserialize, Serialize};
use settings::Settings;

use crate::base::{random_hex, text_variable, variable};
use crate::journal::Home;
use crate::journal::event::RunStart;
use crate::terraform::cli_config;

/// The folder that `run` puts first on `PATH`, with links to us named `terraform` and `tofu`.
const WRAPPERS: &str = "bin";
/// Holds a digest of the traced command, for the case that the real `terraform` is itself a script that calls one.
const ACTIVE_COMMAND: &str = "_TFSHIM_ACTIVE_COMMAND";

/// What all the processes of one run share.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Session {
    pub run_folder: PathBuf,
    /// The run's temporary folder. A lasting install has none.
    pub scratch: Option<PathBuf>,
    pub home: Home,
    pub settings: Settings,
}

impl Session {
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

fn run_start(command: String, direct: bool) -> RunStart {
    let (trace_id, parent_span_id) = text_variable("TRACEPARENT").as_deref().and_then(parse_traceparent).unzip();
    RunStart {
        tfshim_version: env!("CARGO_PKG_VERSION").to_owned(),
        platform: crate::terraform::workdir::go_platform(),
        trace_id: trace_id.unwrap_or_else(|| random_hex(16)),
        parent_span_id,
        command,
        direct,
        directory: std::env::current_dir().unwrap_or_default().display().to_string(),
        ..RunStart::default()
    }
}

/// The trace and the span of a W3C `traceparent`. One that is not valid is ignored, as the standard says.
fn parse_traceparent(text: &str) -> Option<(String, String)> {
    let fields: Vec<_> = text.split('-').collect();
    let [version, trace, span, flags, ..] = fields[..] else { return None };
    let is_hex = |field: &str, length| field.len() == length && field.bytes().all(|digit| digit.is_ascii_hexdigit());
    let is_id = |field: &str, length| is_hex(field, length) && field.bytes().any(|digit| digit != b'0');
    (is_hex(version, 2) && version != "ff" && is_id(trace, 32) && is_id(span, 16) && is_hex(flags, 2))
        .then(|| (trace.to_lowercase(), span.to_lowercase()))
}

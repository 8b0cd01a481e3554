//! The folder of a CLI's own files.

use std::path::{Path, PathBuf};

use os::environment::variable;
use protocol::cli::Cli;

/// `~/.terraform.d`, or what OpenTofu uses in its absence.
pub fn config_folder(cli: Cli) -> Option<PathBuf> {
    let classic = std::env::home_dir()?.join(".terraform.d");
    match tofu_xdg_folder(cli) {
        Some(folder) if !classic.exists() => Some(folder),
        _ => Some(classic),
    }
}

pub fn tofu_xdg_folder(cli: Cli) -> Option<PathBuf> {
    if cli != Cli::Tofu {
        return None;
    }
    Some(Path::new(&variable("XDG_CONFIG_HOME")?).join("opentofu"))
}

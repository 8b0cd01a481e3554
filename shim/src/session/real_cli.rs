//! Finds the user's own CLI, past the links to us that bear its name.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use os::environment::variable;
use os::files;
use protocol::cli::Cli;
use terraform::invocation::ConstraintCheck;
use terraform::workdir::Workdir;

/// The file beside those links that holds the run's `Session`.
pub const SESSION: &str = "tfshim-session.json";

pub fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&variable("PATH").unwrap_or_default()).collect()
}

pub fn is_ours(folder: &Path) -> bool {
    folder.join(SESSION).exists()
}

/// The program that a shell would find if our links were not there.
pub fn find_real(program: &OsStr) -> Option<PathBuf> {
    if Path::new(program).components().count() > 1 {
        return Some(program.into());
    }
    let us = std::env::current_exe().ok();
    let candidates = search_path().into_iter().map(|folder| Path::new(".").join(folder).join(program));
    candidates
        .filter(|path| files::is_executable(path))
        .find(|path| path.canonicalize().ok() != us && !path.parent().is_some_and(is_ours))
}

/// The CLI that initialised the directory, judged by the registry in its lock file.
pub fn likely_cli(directory: &Path) -> Cli {
    let workdir = Workdir::open(directory, Cli::Tofu, ConstraintCheck::Skipped);
    let is_tofus = workdir.is_ok_and(|workdir| workdir.providers().any(|provider| provider.is_hosted_for(Cli::Tofu)));
    let is_on_path = |cli: Cli| find_real(cli.program().as_ref()).is_some();
    if is_tofus || (is_on_path(Cli::Tofu) && !is_on_path(Cli::Terraform)) { Cli::Tofu } else { Cli::Terraform }
}

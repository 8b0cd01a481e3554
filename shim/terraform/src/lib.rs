//! What the CLIs' files, arguments, output and log say.
//!
//! Every item here is internal to tfshim, and may change in any release.
#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)]

pub mod blocks;
pub mod checksum;
pub mod cli_config;
pub mod cli_log;
pub mod config_folder;
mod constraint;
pub mod declarations;
mod extra_arguments;
pub mod hcl1;
pub mod invocation;
pub mod lock_file;
pub mod mirrors;
pub mod modules;
pub mod override_warning;
pub mod own_commands;
mod parsed;
pub mod progress;
pub mod requirements;
pub mod resource;
pub mod sensitive;
pub mod state;
pub mod unused_types;
pub mod workdir;

use std::path::{Path, PathBuf};

use os::files;

/// A file of the user's that could not be read.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot read {}", path.display())]
    Unreadable { path: PathBuf, source: std::io::Error },
    #[error("{}, line {line}: {problem}", path.display())]
    Malformed { path: PathBuf, line: usize, problem: String },
}

/// The text of a file, or `None` if there is no such file.
fn read_optional(path: &Path) -> Result<Option<String>, FileError> {
    match files::read_text(path) {
        Ok(text) => Ok(Some(text)),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        Err(source) => Err(FileError::Unreadable { path: path.to_owned(), source }),
    }
}

/// Parses HCL 2, the syntax of lock files and configurations.
pub fn parse_hcl2(path: &Path, text: &str) -> Result<hcl_edit::structure::Body, FileError> {
    // The parser recurses, and a stack overflow cannot be caught.
    const DEEPEST: usize = 128;
    let malformed = |line, problem| FileError::Malformed { path: path.to_owned(), line, problem };
    let mut depth = 0usize;
    for (index, line) in text.lines().enumerate() {
        for byte in line.bytes() {
            match byte {
                b'{' | b'[' | b'(' => depth += 1,
                b'}' | b']' | b')' => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > DEEPEST {
                return Err(malformed(index + 1, format!("brackets are nested more than {DEEPEST} deep")));
            }
        }
    }
    hcl_edit::parser::parse_body(text).map_err(|error| malformed(error.location().line(), error.message().to_owned()))
}

//! The configuration, variables and state with which a command began, as a compressed tar archive.
//!
//! Files keep their absolute paths under `root/`, so that a module at `../shared` is still found there.

pub mod environment;
mod references;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use analysis::model::Launch;
use journal::ids::CommandNumber;
use os::scratch::Scratch;
use os::{files, stored_path};
use serde::{Deserialize, Serialize};
use terraform::invocation::Invocation;
use terraform::own_commands::{LONGEST_PULL, OwnCommands};
use terraform::sensitive::{Inputs, Sensitive};
use terraform::workdir;

use crate::archive;

const FORMAT: u32 = 1;
const LARGEST_FILE: u64 = 64 * 1024 * 1024;
const MOST_BYTES: u64 = 512 * 1024 * 1024;
const MOST_FILES: usize = 50_000;
const FACTS: &str = "facts.json";

#[derive(Serialize, Deserialize)]
pub struct StartingPoint {
    format: u32,
    #[serde(with = "stored_path")]
    pub directory: PathBuf,
    pub workspace: String,
    /// The `TF_VAR_` variables.
    pub variables: BTreeMap<String, String>,
    /// Each `-var` and `-var-file`, with its value.
    pub options: Vec<(String, String)>,
    /// Empty if there was none yet, and absent if it could not be read.
    pub state: Option<String>,
    pub module_manifest: Option<serde_json::Value>,
}

pub fn path(run_folder: &Path, command: CommandNumber) -> PathBuf {
    run_folder.join(format!("command-{}.tar.zst", command.0))
}

/// Gives what had to be left out.
pub fn take(archive: &Path, cli: &OsStr, invocation: &Invocation, directory: &Path) -> io::Result<Vec<String>> {
    let data = workdir::data_folder(directory);
    let workspace = workdir::workspace(directory);
    let state = match invocation.effective.value_of("state") {
        Some(path) => Ok(files::read_text(&directory.join(path)).unwrap_or_default()),
        None => OwnCommands::new(cli, directory, &workspace).with_time_limit(LONGEST_PULL).pull_state(),
    };
    let manifest = files::read_text(&data.join("modules/modules.json")).unwrap_or_default();
    let start = StartingPoint {
        format: FORMAT,
        directory: directory.to_owned(),
        workspace,
        variables: given_variables(),
        options: invocation.effective.variable_options(),
        state: state.as_ref().ok().cloned(),
        module_manifest: serde_json::from_str(&manifest).ok(),
    };
    let mut walk =
        FileSearch { found: BTreeSet::new(), bytes: 0, left_out: Vec::new(), skipped: data.join("providers") };
    let variable_files = start.options.iter().filter(|(name, _)| name == "var-file").map(|(_, path)| path.as_str());
    for place in ["."].into_iter().chain(start.module_folders()).chain(variable_files) {
        walk.add(&path_clean::clean(directory.join(place)), 0);
    }
    for module in BTreeSet::from_iter(["."].into_iter().chain(start.module_folders())) {
        for path in references::of_module(&directory.join(module), directory) {
            walk.add(&path, 0);
        }
    }
    let mut tar = tar::Builder::new(zstd::Encoder::new(files::create(archive)?, 1)?);
    archive::append(&mut tar, FACTS, &serde_json::to_vec(&start)?)?;
    for path in &walk.found {
        match std::fs::read(path) {
            Ok(content) => archive::append(&mut tar, within(Path::new(""), path), &content)?,
            Err(error) => walk.left_out.push(format!("{} is unreadable ({})", path.display(), error.kind())),
        }
    }
    tar.into_inner()?.finish()?;
    walk.left_out.truncate(5);
    if let Err(error) = state {
        walk.left_out.push(format!("{}, so it has no starting state", error.without_output()));
    }
    Ok(walk.left_out)
}

struct FileSearch {
    found: BTreeSet<PathBuf>,
    bytes: u64,
    left_out: Vec<String>,
    skipped: PathBuf,
}

impl FileSearch {
    /// Any file may be read by `file()`, so all are kept but those that tools keep for themselves.
    fn add(&mut self, path: &Path, depth: usize) {
        let Ok(metadata) = path.metadata() else { return };
        if metadata.is_dir() {
            self.add_folder(path, depth);
        } else if metadata.is_file() {
            self.add_file(path, metadata.len());
        }
    }

    fn add_folder(&mut self, folder: &Path, depth: usize) {
        const DEEPEST: usize = 20;
        const TOOLS_FOLDERS: [&str; 6] =
            [".git", ".terraform", ".terragrunt-cache", "node_modules", ".venv", "terraform.tfstate.d"];
        let is_a_tools = depth > 0 && TOOLS_FOLDERS.contains(&files::name(folder));
        if is_a_tools || depth >= DEEPEST || folder == self.skipped || self.found.len() > MOST_FILES {
            return;
        }
        for entry in files::entries(folder) {
            self.add(&entry, depth + 1);
        }
    }

    fn add_file(&mut self, path: &Path, bytes: u64) {
        const LIMITS: &str = "64 MiB a file, 512 MiB in all and 50,000 files";
        let name = files::name(path);
        if self.found.contains(path) || name.starts_with("terraform.tfstate") || name.starts_with("terraform-provider-")
        {
            return;
        }
        if bytes > LARGEST_FILE || self.bytes + bytes > MOST_BYTES || self.found.len() >= MOST_FILES {
            self.left_out.push(format!("{} is beyond the limits of {LIMITS}", path.display()));
            return;
        }
        self.bytes += bytes;
        self.found.insert(path.to_owned());
    }
}

/// Where an absolute path is in a snapshot that was unpacked into `folder`.
pub fn within(folder: &Path, path: &Path) -> PathBuf {
    folder.join("root").join(path_clean::clean(path).strip_prefix("/").unwrap_or(path))
}

pub fn unpack(archive: &Path, into: &Path) -> io::Result<StartingPoint> {
    tar::Archive::new(zstd::Decoder::new(std::fs::File::open(archive)?)?).unpack(into)?;
    let start: StartingPoint = serde_json::from_slice(&std::fs::read(into.join(FACTS))?)?;
    if start.format > FORMAT { Err(io::Error::other("a newer tfshim wrote it; upgrade")) } else { Ok(start) }
}

/// Unpacks that of the launch's command, if the run has it.
pub fn of_launch(run_folder: &Path, launch: &Launch, into: &Path) -> io::Result<Option<StartingPoint>> {
    let archive = launch.start.command.map(|command| path(run_folder, command));
    archive.filter(|archive| archive.exists()).map(|archive| unpack(&archive, into)).transpose()
}

/// Absent if the run has no starting point for the launch's command.
pub fn sensitive_for(run_folder: &Path, launch: &Launch) -> io::Result<Option<Sensitive>> {
    let unpacked = Scratch::new()?;
    let Some(start) = of_launch(run_folder, launch, unpacked.path())? else { return Ok(None) };
    Ok(Some(start.sensitive(start.variables.clone(), |path| within(unpacked.path(), path))))
}

/// The `TF_VAR_` variables of this process.
pub fn given_variables() -> BTreeMap<String, String> {
    let variables =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    variables.filter(|(name, _)| name.starts_with("TF_VAR_")).collect()
}

impl StartingPoint {
    /// What the command's files and these variables of the environment say. `place` says where a file is now.
    pub fn sensitive(&self, variables: BTreeMap<String, String>, place: impl Fn(&Path) -> PathBuf) -> Sensitive {
        let folders = self.module_folders().into_iter().map(Path::new);
        Sensitive::read(&Inputs::new(folders, &self.options, variables, |path| place(&self.directory.join(path))))
    }

    /// As the manifest has them: relative to the directory, or absolute.
    pub fn module_folders(&self) -> Vec<&str> {
        let Some(modules) = self.module_manifest.as_ref().and_then(|manifest| manifest["Modules"].as_array()) else {
            return Vec::new();
        };
        modules.iter().filter_map(|module| module["Dir"].as_str()).collect()
    }
}

//! Builds the scratch copy in which a CLI can run against a recording and touch nothing real.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use analysis::model::{self, Run};
use analysis::recording::Recording;
use journal::ids::CommandNumber;
use journal::recording_file::RecordingError;
use os::files;
use os::platform::go_platform;
use os::scratch::Scratch;
use protocol::address::Address;
use protocol::cli::Cli;
use terraform::hcl1::{self, Item, Value};
use terraform::invocation::Invocation;
use terraform::{FileError, cli_config, lock_file, mirrors};

use super::side_effects;
use crate::snapshot::{self, StartingPoint};

const SUBCOMMANDS: [&str; 6] = ["plan", "apply", "destroy", "refresh", "import", "validate"];
/// These name real files of state, or write outside the copy.
const REFUSED_OPTIONS: [&str; 7] =
    ["json-into", "state", "state-out", "backup", "config", "generate-config-out", "out"];
/// Apart from the usual places, from which `init` would want to migrate it.
const STATE_FOLDER: &str = ".terraform/tfshim-state";

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error("the replay is refused: {0}")]
    Refused(String),
    #[error(transparent)]
    Recording(#[from] RecordingError),
    #[error("the replay is refused, because its configuration cannot be checked: {0}")]
    File(#[from] FileError),
    #[error("cannot set up the replay's scratch copy")]
    Io(#[from] io::Error),
    #[error(
        "`init` failed in the replay's scratch copy, which has only the providers that were recorded, and for the CLI \
         that recorded them:\n{0}"
    )]
    Init(String),
}

pub struct ScratchCopy {
    /// The one in the recording.
    pub command: CommandNumber,
    pub directory: PathBuf,
    pub arguments: Vec<OsString>,
    /// Whether the CLI is held to one resource at a time.
    pub is_serial: bool,
    pub subcommand: String,
    pub cli: Cli,
    start: StartingPoint,
    providers: BTreeMap<Address, String>,
    scratch: Scratch,
}

/// Where the CLI will look for a provider.
pub struct Package<'a> {
    pub provider: &'a Address,
    pub version: &'a str,
    pub folder: PathBuf,
}

fn refuse<T>(reason: impl Into<String>) -> Result<T, CopyError> {
    Err(CopyError::Refused(reason.into()))
}

impl ScratchCopy {
    pub fn build(run: &Run, folder: &Path, program: &OsStr, arguments: &[OsString]) -> Result<Self, CopyError> {
        let invocation = Invocation::parse(arguments);
        let cli = check_command(program, &invocation)?;
        let recording = Recording::read(folder, run, |_| true)?;
        let command = choose_command(run, folder, &invocation)?;
        let scratch = Scratch::new()?;
        let start = snapshot::unpack(&snapshot::path(folder, command.number), scratch.path())?;
        let inside = |path: &str| snapshot::within(scratch.path(), &start.directory.join(path));
        let modules: Vec<_> = ["."].into_iter().chain(start.module_folders()).map(inside).collect();
        if let Some((file, side_effect)) = side_effects::find(&modules)? {
            let original = Path::new("/").join(file.strip_prefix(scratch.path().join("root")).unwrap_or(&file));
            return refuse(format!("{} has {side_effect}", original.display()));
        }
        let directory = inside(".");
        let providers = recorded_providers(run, &directory, cli)?;

        let is_serial = invocation.walks_resources() && super::script::needs_addresses(run, &recording);
        let mut options = variable_options(&start, &invocation, &inside);
        if is_serial {
            options.push(("parallelism".to_owned(), "1".to_owned()));
        }
        let rewritten = invocation.in_another_directory(arguments, &options);
        let copy = Self {
            command: command.number,
            directory,
            arguments: rewritten,
            is_serial,
            subcommand: invocation.subcommand,
            cli,
            start,
            providers,
            scratch,
        };
        copy.make_state_local()?;
        Ok(copy)
    }

    /// Where the recorded command ran.
    pub fn origin(&self) -> &Path {
        &self.start.directory
    }

    fn make_state_local(&self) -> Result<(), CopyError> {
        let Some(state) = &self.start.state else {
            return refuse("the state could not be read when the run was recorded");
        };
        // The last override file wins, for `backend` and `cloud` blocks alike.
        let last_file = files::entries(&self.directory).pop().unwrap_or_default();
        let last_name = files::name(&last_file).trim_start_matches(['.', '#']).max("tfshim");
        files::ensure_folder(&self.directory.join(".terraform/modules"))?;
        let places = format!("path = \"{STATE_FOLDER}/default/terraform.tfstate\"\nworkspace_dir = \"{STATE_FOLDER}\"");
        let backend = format!("terraform {{\nbackend \"local\" {{\n{places}\n}}\n}}\n");
        files::replace(&self.directory.join(format!("{last_name}_override.tf")), backend.as_bytes())?;
        let home = self.directory.join(STATE_FOLDER).join(files::name(Path::new(&self.start.workspace)));
        files::ensure_folder(&home)?;
        if !state.is_empty() {
            files::replace(&home.join("terraform.tfstate"), state.as_bytes())?;
        }
        if let Some(mut manifest) = self.start.module_manifest.clone() {
            let modules = manifest["Modules"].as_array_mut().map(Vec::as_mut_slice).unwrap_or_default();
            for module in modules {
                if let Some(folder) = module["Dir"].as_str().filter(|folder| folder.starts_with('/')) {
                    module["Dir"] =
                        snapshot::within(self.scratch.path(), Path::new(folder)).display().to_string().into();
                }
            }
            files::replace(&self.directory.join(".terraform/modules/modules.json"), manifest.to_string().as_bytes())?;
        }
        Ok(())
    }

    pub fn folder(&self) -> &Path {
        self.scratch.path()
    }

    /// Makes a mirror the only source of providers, and gives the command to run. `install` puts us into a package.
    pub fn prepare(&self, program: &Path, install: impl Fn(&Package) -> io::Result<()>) -> Result<Command, CopyError> {
        let mirror = self.scratch.path().join("mirror");
        files::ensure_folder(&mirror)?;
        for (provider, version) in &self.providers {
            let folder = mirror.join(provider.folder()).join(version).join(go_platform());
            install(&Package { provider, version, folder })?;
        }
        let installation = Item::new("provider_installation", Value::Block(vec![mirrors::method_for(&mirror)]));
        files::replace(&self.scratch.path().join("replay.tfrc"), hcl1::render(&[installation]).as_bytes())?;
        let _ = std::fs::remove_file(self.directory.join(lock_file::NAME));

        let program = std::path::absolute(program)?;
        let init = self
            .command_for(&program)
            .args(["init", "-get=false", "-input=false", "-no-color"])
            .stdin(Stdio::null())
            .output()?;
        if !init.status.success() {
            return Err(CopyError::Init(String::from_utf8_lossy(&init.stderr).trim().to_owned()));
        }
        let mut command = self.command_for(&program);
        command.args(&self.arguments);
        Ok(command)
    }

    fn command_for(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        let steers_elsewhere = |name: &str| {
            name.starts_with("TF_") && !["TF_VAR_", "TF_LOG", "TF_IN"].iter().any(|kept| name.starts_with(kept))
        };
        for (name, _) in std::env::vars_os().filter(|(name, _)| steers_elsewhere(&name.to_string_lossy())) {
            command.env_remove(name);
        }
        command.envs(self.start.variables.iter().filter(|(name, _)| std::env::var_os(name).is_none()));
        command
            .env(cli_config::VARIABLE, self.scratch.path().join("replay.tfrc"))
            .env("TF_WORKSPACE", &self.start.workspace)
            .env("CHECKPOINT_DISABLE", "1");
        command.current_dir(&self.directory);
        command
    }
}

/// The recorded ones come first, so that the user's own win one variable at a time.
fn variable_options(
    start: &StartingPoint,
    invocation: &Invocation,
    inside: &dyn Fn(&str) -> PathBuf,
) -> Vec<(String, String)> {
    let mut options = Vec::new();
    let recorded = if invocation.walks_resources() { &start.options[..] } else { &[] };
    for (name, value) in recorded {
        if name != "var-file" {
            options.push((name.clone(), value.clone()));
        } else if inside(value).exists() {
            // A file that was a pipe, as with `<(sops …)`, was not kept.
            options.push((name.clone(), inside(value).display().to_string()));
        }
    }
    let here = invocation.directory(std::env::current_dir().unwrap_or_default());
    for (name, mut value) in invocation.typed.variable_options() {
        if name == "var-file" {
            let given = here.join(&value);
            let only_kept = !given.exists() && inside(&value).exists();
            value = if only_kept { inside(&value) } else { given }.display().to_string();
        }
        options.push((name, value));
    }
    options
}

fn check_command(program: &OsStr, invocation: &Invocation) -> Result<Cli, CopyError> {
    let Some(cli) = Cli::named(program.as_ref()) else {
        return refuse("only terraform and tofu are replayed, since a script could do anything");
    };
    if !SUBCOMMANDS.contains(&&*invocation.subcommand) {
        return refuse(format!("only {} are replayed", SUBCOMMANDS.join(", ")));
    }
    if invocation.names_saved_plan() {
        return refuse(
            "a saved plan carries its real backend; record the plan and its apply in one run, and replay a \
             plain `apply`",
        );
    }
    match REFUSED_OPTIONS.iter().find(|option| invocation.typed.value_of(option).is_some()) {
        Some(option) => refuse(format!("-{option} names a real file; leave it out")),
        None => Ok(cli),
    }
}

/// Of several, the first that ran in this directory, and then the first with this subcommand.
fn choose_command<'a>(run: &'a Run, folder: &Path, invocation: &Invocation) -> Result<&'a model::Command, CopyError> {
    let here = invocation.directory(std::env::current_dir().unwrap_or_default());
    let kept = run.commands.iter().filter(|command| snapshot::path(folder, command.number).exists());
    let chosen = kept.min_by_key(|command| {
        (
            command.start.directory != here.display().to_string(),
            // Its variables are in the snapshot of the plan that made it.
            command.applies_saved_plan(),
            command.start.subcommand != invocation.subcommand,
            command.number,
        )
    });
    match chosen {
        Some(command) => Ok(command),
        None => refuse(
            "the run holds no configuration or state. A bundle never does, and nor does a run under `install`; \
             use --against",
        ),
    }
}

fn recorded_providers(run: &Run, directory: &Path, cli: Cli) -> Result<BTreeMap<Address, String>, CopyError> {
    let locks = lock_file::read(directory)?.unwrap_or_default();
    let recorded: BTreeMap<_, _> = run
        .launches
        .iter()
        .filter_map(|launch| Some((Address::parse(&launch.start.provider, cli)?, launch.start.version.clone())))
        .collect();
    if let Some(missing) = locks.keys().find(|address| !recorded.contains_key(address)) {
        return refuse(format!(
            "{missing} was not recorded, so it would have to run for real; record again without --provider"
        ));
    }
    let version = |address: &Address, ran: Option<String>| {
        locks.get(address).map(|lock| lock.version.clone()).or(ran).unwrap_or_else(|| "0.0.1".into())
    };
    Ok(recorded.into_iter().map(|(address, ran)| (address.clone(), version(&address, ran))).collect())
}

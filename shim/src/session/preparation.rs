//! Gives one command the CLI configuration that it should run with.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use journal::Writer;
use journal::event::Event;
use os::environment::text_variable;
use os::files;
use protocol::address::Address;
use protocol::cli::Cli;
use terraform::FileError;
use terraform::cli_config::{self, CliConfig};
use terraform::invocation::Invocation;
use terraform::override_warning::WarningFilter;
use terraform::workdir::{self, Binary, Verified, Workdir};
use text::describe;

use super::assignment::{Assignment, CHECKSUM_CACHE, Scope};
use super::{Session, cache, overrides};

#[derive(Debug, thiserror::Error)]
pub enum OverrideError {
    #[error("{0}; tfshim left the command untraced")]
    File(#[from] FileError),
    #[error("cannot write the override to a temporary folder; check TMPDIR")]
    Write(#[from] io::Error),
    #[error("{0}")]
    NothingToTrace(String),
}

pub struct Preparation<'a> {
    pub session: &'a Session,
    pub cli: Cli,
    pub invocation: &'a Invocation,
    pub directory: &'a Path,
    pub writer: &'a Writer,
}

impl Preparation<'_> {
    /// Overrides each provider that the CLI would surely run, with links in `folder`.
    /// If there is any, gives what hides them from the CLI's warning.
    pub fn add_overrides(&self, command: &mut Command, folder: &Path) -> Result<Option<WarningFilter>, OverrideError> {
        let settings = &self.session.settings;
        let mut config = CliConfig::load(self.cli)?;
        let workdir = Workdir::open(self.directory, self.cli, self.invocation.constraint_check())?;
        let mut chosen = overrides::choose(settings, self.cli, &workdir, &config);
        if chosen.is_empty() {
            return Err(OverrideError::NothingToTrace(overrides::explain_none(settings, self.cli, &workdir, &config)));
        }
        if let Some(reason) = overrides::spare_state_store(&mut chosen, &workdir) {
            self.untraced(reason);
        }
        if text_variable("TF_REATTACH_PROVIDERS").is_some() {
            self.untraced("the providers in TF_REATTACH_PROVIDERS are already running, and cannot be traced".into());
        }

        let users_overrides = config.dev_overrides(self.directory);
        let mut warning = WarningFilter::default();
        if !users_overrides.is_empty() {
            warning.keep_users_overrides();
        }
        let mut links = BTreeMap::new();
        for (provider, named) in chosen {
            match self.binary_to_run(&workdir, &provider, named.clone()) {
                Ok(binary) => {
                    let link_folder = self.write_link(folder, &provider, named, binary)?;
                    let users = settings.binary_for(&provider).or_else(|| users_overrides.get(&provider).cloned());
                    warning.add_link(&link_folder, users.as_deref());
                    links.insert(provider, link_folder);
                }
                // With no override the CLI makes the check itself, and refuses in its own words.
                Err(reason) => self.untraced(reason),
            }
        }
        if links.is_empty() {
            return Ok(None);
        }
        cache::note_files_at_start(self.session, self.invocation, self.directory, folder);
        config.write_for_descendants(folder)?;
        if config.missing_file().is_some() {
            repeat_complaints(command);
        }
        config.add_overrides(&links);
        command.env(cli_config::VARIABLE, config.write(folder)?);
        Ok(Some(warning))
    }

    fn binary_to_run(&self, workdir: &Workdir, provider: &Address, named: Option<PathBuf>) -> Result<Binary, String> {
        if let Some(path) = named {
            return Ok(Binary { path, version: None });
        }
        match workdir.verified(provider, &self.session.home.cache(CHECKSUM_CACHE)) {
            Ok(Verified { binary, doubt: None }) => Ok(binary),
            Ok(Verified { doubt: Some(doubt), .. }) => Err(format!("{doubt}; that is left to {}", self.cli.program())),
            Err(refusal) => Err(describe(&refusal)),
        }
    }

    /// Gives the folder that holds the link.
    fn write_link(
        &self,
        folder: &Path,
        provider: &Address,
        named: Option<PathBuf>,
        binary: Binary,
    ) -> io::Result<PathBuf> {
        let real_name = files::name(&binary.path);
        let link_name =
            if workdir::is_program_name(real_name, provider) { real_name.to_owned() } else { provider.program_name() };
        let scope = Scope::Command {
            session: Box::new(self.session.clone()),
            number: self.writer.command(),
            subcommand: self.invocation.subcommand.clone(),
            scratch: folder.to_owned(),
            directory: self.directory.to_owned(),
            binary,
        };
        let link_folder = folder.join(provider.folder());
        Assignment { provider: provider.clone(), cli: self.cli, named, scope }.write(&link_folder, &link_name)?;
        Ok(link_folder)
    }

    pub fn untraced(&self, reason: String) {
        self.writer.journal().record(Event::Untraced { reason });
    }
}

/// Lets `init` install the providers for which the user's own `dev_overrides` name a link to us. Terraform 1.15 would
/// skip them. A configuration that we cannot read or write stays as it is.
pub fn hide_links_to_us(cli: Cli, directory: &Path, command: &mut Command, folder: &Path) {
    let Ok(mut config) = CliConfig::load(cli) else { return };
    let links = overrides::links_to_us(&config, directory);
    links.iter().for_each(|provider| config.remove_override(provider));
    if !links.is_empty()
        && let Ok(path) = config.write(folder)
    {
        command.env(cli_config::VARIABLE, path);
    }
}

/// The CLI warns of a configuration file that is missing, and ours is not. So it is asked for its words beforehand.
fn repeat_complaints(command: &Command) {
    let mut probe = Command::new(command.get_program());
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => probe.env(name, value),
            None => probe.env_remove(name),
        };
    }
    for (name, _) in std::env::vars_os() {
        if ["TF_LOG", "TF_CLI_ARGS", "OTEL_"].iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes()))
        {
            probe.env_remove(name);
        }
    }
    probe.arg("version").env("CHECKPOINT_DISABLE", "1").stdin(Stdio::null()).stderr(Stdio::inherit());
    let _ = probe.stdout(Stdio::null()).status();
}

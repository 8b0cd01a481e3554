//! The commands that tfshim itself gives the CLI, which knows every backend and every provider.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Seek as _, Write as _};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anstream::adapter::strip_str;
use journal::protection::KEY_VARIABLE;
use os::signal::{self, Signal};
use os::spawn;
use protocol::cli::Cli;

use crate::{cli_config, cli_log};

/// For a pull that the user's command waits for.
pub const LONGEST_PULL: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(5);
/// The user's log, traces and extra arguments are for the user's command.
const NOT_FOR_OURS: [&str; 4] = ["TF_LOG", "TF_CLI_ARGS", "OTEL_", cli_log::VARIABLE];

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("`{name}` failed:\n{said}")]
    Failed { name: String, said: String },
    #[error("cannot run `{name}`")]
    Io { name: String, source: io::Error },
    #[error("`{name}` did not end within {} s", limit.as_secs())]
    Timeout { name: String, limit: Duration },
}

impl CommandError {
    /// For a journal, since the CLI's words may quote a value.
    pub fn without_output(&self) -> String {
        match self {
            Self::Failed { name, .. } => format!("`{name}` failed"),
            other => other.to_string(),
        }
    }
}

#[derive(Clone)]
pub struct OwnCommands {
    program: OsString,
    pub directory: PathBuf,
    pub workspace: String,
    time_limit: Option<Duration>,
    variables: Vec<String>,
    environment: BTreeMap<String, String>,
}

impl OwnCommands {
    pub fn new(program: &OsStr, directory: &Path, workspace: &str) -> Self {
        Self {
            program: program.to_owned(),
            directory: directory.to_owned(),
            workspace: workspace.to_owned(),
            time_limit: None,
            variables: Vec::new(),
            environment: BTreeMap::new(),
        }
    }

    /// For a pull.
    pub fn with_time_limit(self, limit: Duration) -> Self {
        Self { time_limit: Some(limit), ..self }
    }

    /// The options and the `TF_VAR_` variables of the user's command. OpenTofu may need them to open its state.
    pub fn with_inputs(self, cli: Cli, options: &[String], mut environment: BTreeMap<String, String>) -> Self {
        // They may come from another machine's file.
        environment.retain(|name, _| name.starts_with("TF_VAR_"));
        let variables = options.iter().filter(|option| cli == Cli::Tofu && option.starts_with("-var"));
        Self { variables: variables.cloned().collect(), environment, ..self }
    }

    /// It is empty if there is no state yet.
    pub fn pull_state(&self) -> Result<String, CommandError> {
        self.run(&["state", "pull"], &[], |command| {
            spawn::in_own_group(command);
            let (child, _tie) = spawn::tied(command.stdin(Stdio::null()))?;
            self.wait(child)
        })
    }

    /// Runs a command that takes no lock and changes nothing, and gives its output. It is not killed with us, since
    /// its providers would then stay for ever.
    pub fn read(&self, subcommand: &[&str], arguments: &[OsString]) -> Result<String, CommandError> {
        self.run(subcommand, arguments, |command| command.stdin(Stdio::null()).status().map(Some))
    }

    /// If we are killed meanwhile it goes on, and gives its lock back.
    pub fn push_state(&self, state: &str) -> Result<(), CommandError> {
        let pushed = self.run(&["state", "push"], &["-".into()], |command| {
            spawn::in_own_group(command);
            let mut child = command.stdin(Stdio::piped()).spawn()?;
            // If it has not read all of it, it has failed and says why.
            let _ = child.stdin.take().map(|mut stdin| stdin.write_all(state.as_bytes()));
            child.wait().map(Some)
        });
        pushed.map(drop)
    }

    fn run(
        &self,
        subcommand: &[&str],
        arguments: &[OsString],
        run_to_end: impl FnOnce(&mut Command) -> io::Result<Option<ExitStatus>>,
    ) -> Result<String, CommandError> {
        let name = subcommand.join(" ");
        // Unlike a pipe, a file with no name needs no reader, and no credential helper can hold it open.
        let run = || {
            let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
            let mut command = self.command()?;
            let variables = if subcommand == ["version"] { &[][..] } else { &self.variables };
            command.args(subcommand).args(variables).args(arguments);
            let status = run_to_end(command.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?))?;
            Ok((status, text_of(stdout)?, text_of(stderr)?))
        };
        match run() {
            Ok((Some(status), output, _)) if status.success() => Ok(output),
            Ok((Some(_), _, said)) => Err(CommandError::Failed { name, said: strip_str(&said).to_string() }),
            Ok((None, ..)) => Err(CommandError::Timeout { name, limit: self.time_limit.unwrap_or_default() }),
            Err(source) => Err(CommandError::Io { name, source }),
        }
    }

    fn command(&self) -> io::Result<Command> {
        let mut command = Command::new(std::path::absolute(&self.program)?);
        command
            .current_dir(&self.directory)
            .envs(&self.environment)
            .env("CHECKPOINT_DISABLE", "1")
            .env_remove(KEY_VARIABLE);
        // Some backends have no workspaces, and some refuse the variable.
        if self.workspace != crate::workdir::workspace(&self.directory) {
            command.env("TF_WORKSPACE", &self.workspace);
        }
        cli_config::restore(&mut command);
        for (name, _) in std::env::vars_os() {
            if NOT_FOR_OURS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
                command.env_remove(name);
            }
        }
        Ok(command)
    }

    /// `None` if its time ran out.
    fn wait(&self, mut child: Child) -> io::Result<Option<ExitStatus>> {
        let began = Instant::now();
        while self.time_limit.is_none_or(|limit| began.elapsed() < limit) {
            match child.try_wait()? {
                Some(status) => return Ok(Some(status)),
                None => std::thread::sleep(LOOK_EVERY),
            }
        }
        signal::send_to_group(child.id(), Signal::SIGKILL);
        child.wait().map(|_| None)
    }
}

fn text_of(mut file: File) -> io::Result<String> {
    file.rewind()?;
    Ok(io::read_to_string(file)?.trim().to_owned())
}

//! The note beside each link to us that says which provider the link stands for. Terraform tells a plugin nothing.

use std::io;
use std::path::{Path, PathBuf};

use journal::Home;
use journal::ids::CommandNumber;
use os::scratch::Scratch;
use os::{files, stored_path};
use protocol::address::Address;
use protocol::cli::Cli;
use serde::{Deserialize, Serialize};
use terraform::FileError;
use terraform::lock_file::Lock;
use terraform::workdir::{Binary, Refusal, Verified, Workdir};

use super::known_locks::{KnownLocks, Recalled};
use super::parent::Parent;
use super::{Session, overrides};

const NOTE: &str = "tfshim.json";
pub const CHECKSUM_CACHE: &str = "checksums";
/// How the name begins of the file in which the launches of a command share their provider's schema.
pub const SHARED_SCHEMA: &str = "schema-";
/// The file in which they count how long calls have waited.
pub const SHARED_WAITS: &str = "waits";
/// How the name begins of a file that tells them that one of them has said something to the user.
pub const SAID: &str = "said-";

#[derive(Debug, Serialize, Deserialize)]
pub struct Assignment {
    pub provider: Address,
    pub cli: Cli,
    /// A binary that the user named, which no lock file governs.
    #[serde(with = "stored_path::optional")]
    pub named: Option<PathBuf>,
    pub scope: Scope,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Scope {
    /// Made for one command, which has found `binary` to be the one for `directory`.
    Command {
        session: Box<Session>,
        number: Option<CommandNumber>,
        subcommand: String,
        #[serde(with = "stored_path")]
        scratch: PathBuf,
        #[serde(with = "stored_path")]
        directory: PathBuf,
        binary: Binary,
    },
    /// It serves any directory.
    Install { home: Home },
    /// A link that the user made, which has no note.
    HandMade,
}

#[derive(Debug, thiserror::Error)]
pub enum ResolveError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}. Put `tfshim` in front of that, to switch the override off; or name a binary in TFSHIM_PROVIDER")]
    Refused(Refusal),
    #[error(
        "it is not in the lock file of {}. A plain `init` drops an overridden provider from that file. To mend it, \
         restore the file from version control if it is there, with `git checkout -- .terraform.lock.hcl`, and then \
         run `tfshim {} init`. Or name a binary in TFSHIM_PROVIDER",
        directory.display(),
        cli.program()
    )]
    NotLocked { directory: PathBuf, cli: Cli },
    #[error("{} is tfshim itself; name the real provider", .0.display())]
    Circular(PathBuf),
    #[error("cannot tell the working directory")]
    Directory(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("cannot read {}; run `tfshim install` again, or unset TF_CLI_CONFIG_FILE", path.display())]
pub struct UnreadableNote {
    path: PathBuf,
    source: io::Error,
}

impl Assignment {
    /// Makes the folder for `dev_overrides` to point at. Terraform names the link in its crash report.
    pub fn write(&self, folder: &Path, link_name: &str) -> io::Result<()> {
        files::ensure_folder(folder)?;
        files::replace(&folder.join(NOTE), &serde_json::to_vec(self)?)?;
        files::link_to_own_program(&folder.join(link_name))
    }

    /// `None` for a link that the user made.
    pub fn beside(link: &Path) -> Result<Option<Self>, UnreadableNote> {
        let path = link.with_file_name(NOTE);
        let read = std::fs::read(&path).and_then(|note| Ok(serde_json::from_slice(&note)?));
        match read {
            Ok(assignment) => Ok(Some(assignment)),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(source) => Err(UnreadableNote { path, source }),
        }
    }

    pub fn command(&self) -> Option<CommandNumber> {
        match self.scope {
            Scope::Command { number, .. } => number,
            Scope::Install { .. } | Scope::HandMade => Some(CommandNumber::FIRST),
        }
    }

    /// Puts the provider back into the lock file, if a plain `init` has dropped it.
    pub fn mend_lock_file(&self, session: &Session, terraform: u32) -> Option<Recalled> {
        let home = match &self.scope {
            Scope::Command { .. } => return None,
            Scope::Install { home } => home,
            Scope::HandMade => &session.home,
        };
        KnownLocks::of(home, &std::env::current_dir().ok()?)
            .mend_for_launch(&self.provider, &Parent::invocation(terraform))
    }

    /// The binary to run for the directory that Terraform started us in. `recalled` is an entry that the lock file may
    /// still lack.
    pub fn resolve(
        &self,
        session: &Session,
        terraform: u32,
        recalled: Option<&Lock>,
    ) -> Result<Verified, ResolveError> {
        if let Some(path) = session.settings.binary_for(&self.provider).or_else(|| self.named.clone()) {
            if overrides::is_tfshim(&path) {
                return Err(ResolveError::Circular(path));
            }
            return Ok(Verified { binary: Binary { path, version: None }, doubt: None });
        }
        let here = std::env::current_dir()?;
        if let Scope::Command { directory, binary, .. } = &self.scope
            && *directory == here
        {
            return Ok(Verified { binary: binary.clone(), doubt: None });
        }
        let parent = Parent::inspect(terraform, &here);
        let mut workdir = Workdir::open(&here, parent.cli, parent.invocation.constraint_check())?;
        if let Some((locks, lock)) = workdir.locks.as_mut().zip(recalled) {
            locks.insert(self.provider.clone(), lock.clone());
        }
        workdir.verified(&self.provider, &session.home.cache(CHECKSUM_CACHE)).map_err(|refusal| match refusal {
            Refusal::NotLocked { .. } => ResolveError::NotLocked { directory: here, cli: parent.cli },
            other => ResolveError::Refused(other),
        })
    }

    /// The command's temporary folder, if a `tfshim run` started the command.
    pub fn command_folder(&self) -> Option<&Path> {
        match &self.scope {
            Scope::Command { scratch, .. } => Some(scratch),
            Scope::Install { .. } | Scope::HandMade => None,
        }
    }

    pub fn plans_and_applies(&self) -> bool {
        matches!(&self.scope, Scope::Command { subcommand, .. } if subcommand == "apply" || subcommand == "test")
    }

    pub fn socket_folder(&self) -> io::Result<Scratch> {
        match self.command_folder() {
            Some(folder) => Scratch::within(folder).or_else(|_| Scratch::new()),
            None => Scratch::new(),
        }
    }
}

//! An initialised working directory, and the checks that Terraform makes before it runs a provider from one.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use journal::masking::is_named_like_a_credential;
use os::environment::{text_variable, variable};
use os::platform::go_platform;
use os::{files, stored_path};
use protocol::address::Address;
use protocol::cli::Cli;
use serde::{Deserialize, Serialize};

use super::declarations::Depth;
use super::invocation::ConstraintCheck;
use super::lock_file::{self, Locks};
use super::requirements::{Requirements, VersionVerdict};
use super::{FileError, checksum};

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("{provider} is not in the lock file of {}; run `{cli} init`", directory.display())]
    NotLocked { provider: String, directory: PathBuf, cli: &'static str },
    #[error("{provider} is not installed in {}; run `{cli} init`", package.display())]
    NotInstalled { provider: String, package: PathBuf, cli: &'static str },
    #[error("the lock file has {provider}, but {} asks for {constraint}; run `{cli} init -upgrade`", file.display())]
    WrongVersion { provider: String, constraint: String, file: PathBuf, cli: &'static str },
    #[error(
        "the lock file has the prerelease {provider}, which no constraint names exactly; run `{cli} init -upgrade`"
    )]
    UnnamedPrerelease { provider: String, cli: &'static str },
    #[error(
        "the package of {provider} in {} does not match any of the checksums recorded in the dependency lock file; \
         delete that package and run `{cli} init`",
        package.display()
    )]
    WrongChecksum { provider: String, package: PathBuf, cli: &'static str },
    #[error("cannot read the package in {} to verify its checksum", package.display())]
    Unverifiable { package: PathBuf, source: io::Error },
}

/// A provider's program.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Binary {
    #[serde(with = "stored_path")]
    pub path: PathBuf,
    /// Unknown for a binary that the user named.
    pub version: Option<String>,
}

/// A locked provider that no check refused.
pub struct Verified {
    pub binary: Binary,
    /// Why the CLI might refuse it all the same.
    pub doubt: Option<String>,
}

pub struct Workdir {
    pub directory: PathBuf,
    /// Absent if there is no lock file.
    pub locks: Option<Locks>,
    cli: Cli,
    check: ConstraintCheck,
    requirements: OnceCell<Requirements>,
}

impl Workdir {
    pub fn open(directory: &Path, cli: Cli, check: ConstraintCheck) -> Result<Self, FileError> {
        let locks = lock_file::read(directory)?;
        Ok(Self { directory: directory.to_owned(), locks, cli, check, requirements: OnceCell::new() })
    }

    pub fn providers(&self) -> impl Iterator<Item = &Address> {
        self.locks.as_ref().map(BTreeMap::keys).unwrap_or_default()
    }

    /// The binary that Terraform would run, if it would run any.
    pub fn verified(&self, address: &Address, checksum_cache: &Path) -> Result<Verified, Refusal> {
        let cli = self.cli.program();
        let Some(lock) = self.locks.as_ref().and_then(|locks| locks.get(address)) else {
            return Err(Refusal::NotLocked { provider: address.to_string(), directory: self.directory.clone(), cli });
        };
        let provider = format!("{address} {}", lock.version);
        let doubt = match self.verdict(address, &lock.version) {
            VersionVerdict::Allowed => None,
            VersionVerdict::Unsure(reason) => {
                Some(format!("the constraints on {provider} could not be checked, because {reason}"))
            }
            VersionVerdict::UnnamedPrerelease => return Err(Refusal::UnnamedPrerelease { provider, cli }),
            VersionVerdict::RuledOut { constraint, file } => {
                return Err(Refusal::WrongVersion { provider, constraint, file, cli });
            }
        };
        let versions = data_folder(&self.directory).join("providers").join(address.folder());
        let package = versions.join(&lock.version).join(go_platform());
        let Some(path) = program_in(&package, address) else {
            return Err(Refusal::NotInstalled { provider, package, cli });
        };
        // Terraform skips the check when it knows none of the schemes.
        if lock.hashes.iter().any(|hash| hash.starts_with("h1:") || hash.starts_with("zh:")) {
            match checksum::of_package(&package, checksum_cache) {
                Ok(checksum) if lock.hashes.contains(&checksum) => {}
                Ok(_) => return Err(Refusal::WrongChecksum { provider, package, cli }),
                Err(source) => return Err(Refusal::Unverifiable { package, source }),
            }
        }
        Ok(Verified { binary: Binary { path, version: Some(lock.version.clone()) }, doubt })
    }

    fn verdict(&self, address: &Address, version: &str) -> VersionVerdict {
        if self.check == ConstraintCheck::Skipped {
            return VersionVerdict::Allowed;
        }
        let Ok(version) = version.parse() else { return VersionVerdict::Unsure(format!("{version} is not a version")) };
        let requirements = self.requirements.get_or_init(|| {
            // Only a prerelease is refused for a provider that has no constraint at all.
            let has_prerelease =
                self.locks.as_ref().is_some_and(|locks| locks.values().any(|lock| lock.version.contains('-')));
            let depth = if has_prerelease { Depth::ImpliedProvidersToo } else { Depth::Constraints };
            Requirements::read(&self.directory, &data_folder(&self.directory), self.cli, depth)
        });
        let verdict = requirements.verdict(address, &version);
        if verdict != VersionVerdict::Allowed && self.check == ConstraintCheck::Unknown {
            return VersionVerdict::Unsure(
                "tfshim cannot tell whether this command line applies a saved plan".to_owned(),
            );
        }
        verdict
    }

    /// The provider that keeps the directory's state. The CLI takes an override of it for a change of state store.
    pub fn state_store_provider(&self) -> Option<Address> {
        let backend = backend_record(&self.directory);
        Address::parse(backend["state_store"]["provider"]["source"].as_str()?, self.cli)
    }
}

/// The file that the CLI would take as this provider's program from a package or an override's folder.
pub fn program_in(folder: &Path, address: &Address) -> Option<PathBuf> {
    files::entries(folder).into_iter().find(|path| is_program_name(files::name(path), address) && !path.is_dir())
}

pub fn is_program_name(name: &str, address: &Address) -> bool {
    name.strip_prefix(&address.program_name()).is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
}

/// Whether the directory's backend can run operations on another machine.
pub fn has_remote_backend(directory: &Path) -> bool {
    matches!(backend_record(directory)["backend"]["type"].as_str(), Some("remote" | "cloud"))
}

/// What `init` noted of where the state is kept. Null if it noted nothing.
pub(super) fn backend_record(directory: &Path) -> serde_json::Value {
    let text = files::read_text(&data_folder(directory).join("terraform.tfstate")).unwrap_or_default();
    serde_json::from_str(&text).unwrap_or_default()
}

pub fn data_folder(directory: &Path) -> PathBuf {
    directory.join(variable("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into()))
}

pub fn workspace(directory: &Path) -> String {
    let selected = || files::read_text(&data_folder(directory).join("environment")).ok();
    text_variable("TF_WORKSPACE").or_else(selected).as_deref().unwrap_or("default").trim().to_owned()
}

/// Where the state is kept: the backend's type, and those of its arguments that are not named like credentials.
pub fn backend(directory: &Path) -> BTreeMap<String, String> {
    let record = &backend_record(directory)["backend"];
    let arguments = record["config"].as_object().into_iter().flatten();
    // In an object store, `key` is the state's path.
    let places = arguments.filter(|(name, _)| *name == "key" || !is_named_like_a_credential(name));
    let mut backend: BTreeMap<_, _> =
        places.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect();
    backend.insert("type".to_owned(), record["type"].as_str().unwrap_or("local").to_owned());
    backend
}

/// Absent unless the backend is the local one.
pub fn local_state_file(directory: &Path, workspace: &str) -> Option<PathBuf> {
    let backend = Some(backend(directory)).filter(|backend| backend["type"] == "local")?;
    let argument = |name, usual| directory.join(backend.get(name).map_or(usual, String::as_str));
    Some(match workspace {
        "default" => argument("path", "terraform.tfstate"),
        _ => argument("workspace_dir", "terraform.tfstate.d").join(workspace).join("terraform.tfstate"),
    })
}

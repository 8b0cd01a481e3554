//! A link or a copy that the user has put into a `dev_overrides` folder. Its name is all that it is told.

use std::path::Path;

use os::files;
use protocol::address::{Address, type_of_program};
use protocol::cli::Cli;
use terraform::cli_config::CliConfig;
use terraform::lock_file;

#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("{0} does not name a provider; call the link terraform-provider-NAME, such as terraform-provider-aws")]
    Name(String),
    #[error("this link could stand for {first} or for {second}; give each of them a dev_overrides folder of its own")]
    Ambiguous { first: String, second: String },
}

/// The provider that the CLI takes the link for, when it works in `directory`.
pub fn provider_of(link: &Path, cli: Cli, directory: &Path) -> Result<Address, LinkError> {
    let name = files::name(link);
    let by_name = type_of_program(name).and_then(|type_name| Address::parse(type_name, cli));
    let by_name = by_name.ok_or_else(|| LinkError::Name(name.to_owned()))?;

    // A lock file that cannot be read is reported when the binary is looked up.
    let locks = lock_file::read(directory).ok().flatten().unwrap_or_default();
    let mut overridden = overridden_by(link, cli, directory);
    overridden.retain(|address| address.type_name == by_name.type_name);
    let mut fitting = locks.into_keys().filter(|address| {
        address.type_name == by_name.type_name && (overridden.is_empty() || overridden.contains(address))
    });
    match (fitting.next(), fitting.next()) {
        (Some(first), Some(second)) => {
            Err(LinkError::Ambiguous { first: first.to_string(), second: second.to_string() })
        }
        (Some(only), None) => Ok(only),
        (None, _) => {
            let likely = overridden.iter().max_by_key(|address| address.is_hosted_for(cli));
            Ok(likely.cloned().unwrap_or(by_name))
        }
    }
}

/// The addresses whose `dev_overrides` entries name the link's folder.
fn overridden_by(link: &Path, cli: Cli, directory: &Path) -> Vec<Address> {
    let Ok(config) = CliConfig::load(cli) else { return Vec::new() };
    let own_folder = link.parent().and_then(|folder| folder.canonicalize().ok());
    let entries = config.dev_overrides(directory).into_iter();
    entries.filter(|(_, folder)| folder.canonicalize().ok() == own_folder).map(|(address, _)| address).collect()
}

//! The local mirrors that a CLI uses unasked. Any `provider_installation` block turns them off, so ours lists them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use os::environment::variable;
use os::files;
use protocol::address::Address;
use protocol::cli::Cli;

use super::config_folder::config_folder;
use super::hcl1::{Item, Value};

pub fn implied_methods(cli: Cli) -> Vec<Item> {
    let mirrors = parent_folders(cli).into_iter().map(|parent| parent.join("plugins"));
    let mirrors: Vec<_> = mirrors.filter(|mirror| mirror.is_dir()).collect();
    let mut methods: Vec<_> = mirrors.iter().map(|mirror| method_for(mirror)).collect();

    // A provider that a mirror has is never looked up in its registry.
    let mirrored: BTreeSet<_> = mirrors.iter().flat_map(|mirror| providers_in(mirror)).collect();
    let exclude = Item::new("exclude", Value::List(mirrored.into_iter().map(Value::Text).collect()));
    methods.push(Item::new("direct", Value::Block(vec![exclude])));
    methods
}

pub fn method_for(mirror: &Path) -> Item {
    let path = Item::new("path", Value::Text(mirror.display().to_string()));
    Item::new("filesystem_mirror", Value::Block(vec![path]))
}

/// In the order in which the CLI looks.
fn parent_folders(cli: Cli) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Ok(local) = std::path::absolute("terraform.d") {
        folders.push(local);
    }
    if let Some(config) = config_folder(cli) {
        folders.push(config);
    }
    if cli == Cli::Tofu
        && let Some(data) = variable("XDG_DATA_HOME")
    {
        folders.push(Path::new(&data).join("opentofu"));
    }
    folders.extend(os::platform::terraform_data_folders());
    folders
}

/// The addresses under which a mirror has a zip file or a version's folder with something in it.
fn providers_in(mirror: &Path) -> Vec<String> {
    let is_package = |path: &PathBuf| files::name(path).ends_with(".zip") || !files::entries(path).is_empty();
    let hosts = files::entries(mirror);
    let namespaces = hosts.iter().flat_map(|host| files::entries(host));
    let mut addresses = Vec::new();
    for folder in namespaces.flat_map(|namespace| files::entries(&namespace)) {
        let name = folder.strip_prefix(mirror).ok().and_then(Path::to_str).unwrap_or_default();
        if let Some(address) = Address::parse(name, Cli::Terraform)
            && files::entries(&folder).iter().any(is_package)
        {
            addresses.push(address.to_string());
        }
    }
    addresses
}

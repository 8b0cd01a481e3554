//! The local mirrors that a CLI uses unasked. Any `provider_installation` block turns them off, so ours spells them out.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use facts::cli::Cli;
use os::environment::variable;
use os::files;

use super::cli_config::config_folder;
use super::hcl1::{Item, Value};

pub fn implied_methods(cli: Cli) -> Vec<Item> {
    let tofu_data =
        variable("XDG_DATA_HOME").filter(|_| cli == Cli::Tofu).map(|data| Path::new(&data).join("opentofu"));
    let parents = std::path::absolute("terraform.d").into_iter().chain(config_folder(cli)).chain(tofu_data);
    let mirrors = parents.chain(os::platform::terraform_data_folders()).map(|parent| parent.join("plugins"));
    let mirrors: Vec<_> = mirrors.filter(|mirror| mirror.is_dir()).collect();

    // A provider that a mirror has is never looked up in its registry.
    let mirrored: BTreeSet<_> = mirrors.iter().flat_map(|mirror| providers_in(mirror)).collect();
    let exclude = Item::new("exclude", Value::List(mirrored.into_iter().map(Value::Text).collect()));
    let path = |mirror: &PathBuf| Item::new("path", Value::Text(mirror.display().to_string()));
    let methods = mirrors.iter().map(|mirror| Item::new("filesystem_mirror", Value::Block(vec![path(mirror)])));
    methods.chain([Item::new("direct", Value::Block(vec![exclude]))]).collect()
}

/// The addresses under which a mirror has a zip file or a version's folder with something in it.
fn providers_in(mirror: &Path) -> Vec<String> {
    let below = |folders: Vec<PathBuf>| folders.iter().flat_map(|folder| files::entries(folder)).collect::<Vec<_>>();
    let is_package = |path: &PathBuf| files::name(path).ends_with(".zip") || !files::entries(path).is_empty();
    let types =
        below(below(files::entries(mirror))).into_iter().filter(|folder| files::entries(folder).iter().any(is_package));
    types
        .filter_map(|folder| {
            facts::address::Address::parse(folder.strip_prefix(mirror).ok()?.to_str()?, Cli::Terraform)
        })
        .map(|address| address.to_string())
        .collect()
}

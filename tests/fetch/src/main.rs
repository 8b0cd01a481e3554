//! Unpacks one conda-forge package, without its dependencies, on a machine that has no conda client.

use std::collections::HashMap;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use rattler_conda_types::{Channel, ChannelConfig, Subdir};
use serde::Deserialize;

#[derive(Deserialize)]
struct Index {
    packages: HashMap<String, Package>,
    #[serde(rename = "packages.conda")]
    newer_packages: HashMap<String, Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    version: String,
    build_number: u64,
    sha256: Option<String>,
}

fn main() -> Result<()> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [name, version, folder] = &arguments[..] else { bail!("usage: tfshim-fetch NAME VERSION FOLDER") };
    let channel = Channel::from_name("conda-forge", &ChannelConfig::default_with_root_dir(std::env::current_dir()?));
    let base = channel.platform_url(Subdir::current().context("conda-forge has no packages for this platform")?);
    let client = reqwest::blocking::Client::builder().timeout(None).build()?;
    let download = |file: &str| anyhow::Ok(client.get(base.join(file)?).send()?.error_for_status()?);

    let index: Index = serde_json::from_reader(BufReader::new(zstd::Decoder::new(download("repodata.json.zst")?)?))?;
    let builds = index.packages.into_iter().chain(index.newer_packages);
    let (file, package) = builds
        .filter(|(_, package)| package.name == *name && package.version == *version)
        .max_by_key(|(file, package)| (package.build_number, file.clone()))
        .with_context(|| format!("conda-forge has no {name} {version} for this platform"))?;

    std::fs::create_dir_all(folder)?;
    let archive = Path::new(folder).join(&file);
    download(&file)?.copy_to(&mut std::fs::File::create(&archive)?)?;
    let unpacked = rattler_package_streaming::fs::extract(&archive, Path::new(folder))?;
    ensure!(package.sha256 == Some(hex::encode(unpacked.sha256)), "{file} does not match its checksum; try again");
    Ok(std::fs::remove_file(archive)?)
}

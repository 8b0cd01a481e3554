//! `init`'s list of installed modules. It keeps those that the configuration no longer calls, and those of tests.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use os::files;
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Manifest {
    modules: Vec<Installed>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Installed {
    key: String,
    dir: PathBuf,
}

/// The folder of each, from the working directory, by a key such as `network.subnets`.
pub fn installed(data_folder: &Path) -> io::Result<HashMap<String, PathBuf>> {
    let text = match files::read_text(&data_folder.join("modules/modules.json")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(HashMap::new()),
        read => read?,
    };
    let manifest: Manifest = serde_json::from_str(&text)?;
    Ok(manifest.modules.into_iter().map(|module| (module.key, module.dir)).collect())
}

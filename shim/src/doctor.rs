//! Tries each thing that a traced run depends on, without running Terraform on the configuration.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use export::batch::Batch;
use export::collector::Collector;
use export::destination::{Configured, Destination};
use journal::{Home, StoreError};
use os::scratch::Scratch;
use os::{files, threads};
use protocol::address::Address;
use protocol::cli::Cli;
use terraform::cli_config::CliConfig;
use terraform::invocation::ConstraintCheck;
use terraform::workdir::{Binary, Workdir};
use text::{describe, units};

use crate::session::assignment::CHECKSUM_CACHE;
use crate::session::settings::Settings;
use crate::session::{overrides, real_cli};

/// Each is handed over as soon as it is made, since a provider's start can be slow.
pub fn run_checks<E>(
    home: Result<Home, StoreError>,
    settings: &Settings,
    directory: &Path,
    mut report: impl FnMut(&'static str, Result<String, String>) -> Result<(), E>,
) -> Result<(), E> {
    let cli = real_cli::likely_cli(directory);
    report("CLI", version(cli))?;
    let config = CliConfig::load(cli);
    report("config", config.as_ref().map(|config| name_files(&config.files)).map_err(|error| describe(error)))?;
    report("home", home.as_ref().map_err(|error| describe(error)).and_then(writable))?;

    let cache = home.map_or(os::platform::NULL_DEVICE.into(), |home| home.cache(CHECKSUM_CACHE));
    match (Workdir::open(directory, cli, ConstraintCheck::Made), config) {
        (Err(error), _) => report("lock file", Err(describe(&error)))?,
        (Ok(workdir), Err(_)) => report("lock file", Ok(count_locks(&workdir)))?,
        (Ok(workdir), Ok(config)) => {
            let chosen = overrides::choose(settings, cli, &workdir, &config);
            if chosen.is_empty() {
                report("lock file", Err(overrides::explain_none(settings, cli, &workdir, &config)))?;
            } else {
                report("lock file", Ok(count_locks(&workdir)))?;
            }
            for (address, named) in chosen {
                report("provider", start(&workdir, &address, named, &cache))?;
            }
        }
    }
    report("collector", reach_collectors())
}

fn count_locks(workdir: &Workdir) -> String {
    format!("locks {}", units::count(workdir.providers().count(), "provider"))
}

fn version(cli: Cli) -> Result<String, String> {
    let path = real_cli::find_real(cli.program().as_ref())
        .ok_or_else(|| format!("{} is not on PATH; install it", cli.program()))?;
    let output = Command::new(&path).arg("version").env("CHECKPOINT_DISABLE", "1").stdin(Stdio::null()).output();
    let output = output.map_err(|error| format!("cannot run {}: {error}", path.display()))?;
    match String::from_utf8_lossy(&output.stdout).lines().next() {
        Some(version) => Ok(format!("{version} at {}", path.display())),
        None => Err(format!("`{} version` printed no version; run it to see why", path.display())),
    }
}

fn name_files(paths: &[PathBuf]) -> String {
    let names: Vec<_> = paths.iter().map(|path| path.display().to_string()).collect();
    if names.is_empty() { "there is none, and none is needed".to_owned() } else { names.join(", ") }
}

fn writable(home: &Home) -> Result<String, String> {
    let path = home.path();
    let Err(error) = files::ensure_folder(path).and_then(|()| Scratch::within(path)) else {
        return Ok(path.display().to_string());
    };
    let reason = if path.is_file() { "it is a file".to_owned() } else { error.kind().to_string() };
    Err(format!("cannot write to {} ({reason}); choose another --home", path.display()))
}

fn start(workdir: &Workdir, address: &Address, named: Option<PathBuf>, cache: &Path) -> Result<String, String> {
    let binary = match named {
        Some(path) => Binary { path, version: None },
        None => workdir.verified(address, cache).map_err(|error| describe(&error))?.binary,
    };
    let name = format!("{address} {}", binary.version.unwrap_or_else(|| binary.path.display().to_string()));
    match proxy::provider::start_once(&binary.path) {
        Ok((protocol, time)) => {
            Ok(format!("{name} starts in {} and speaks protocol {protocol}", units::duration(time)))
        }
        Err(error) => Err(format!("{name}: {}", error.to_failure().message)),
    }
}

fn reach_collectors() -> Result<String, String> {
    let Configured { destinations, warnings } = Configured::read();
    if destinations.is_empty() && !warnings.is_empty() {
        return Err(warnings.join("; "));
    }
    let runtime = threads::runtime().map_err(|error| describe(&error))?;
    for destination in &destinations {
        let nothing = Batch { service: "tfshim".to_owned(), spans: Vec::new() };
        runtime
            .block_on(async { Collector::new(destination)?.send(&nothing, 0).await })
            .map_err(|error| format!("{destination}: {}; check the OTEL_EXPORTER_* variables", error.reason()))?;
    }
    let names: Vec<_> = destinations.iter().map(Destination::to_string).collect();
    Ok(if names.is_empty() {
        "none is set, so spans stay on this machine".to_owned()
    } else {
        [vec![format!("{} answers", names.join(" and "))], warnings].concat().join("; ")
    })
}

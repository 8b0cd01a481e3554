//! The product as its users run it. Tests marked `ignore` are the heavy ones of `make test-full`.

mod accounts;
mod action;
mod addresses;
mod api;
mod bundle;
mod calls;
mod cli_config;
mod cli_log;
mod confinement;
mod contract;
mod conventions;
mod deadline;
mod differential;
mod distribution;
mod disturbances;
mod errors;
mod export;
mod failed_commands;
mod fast;
mod faults;
mod findings;
mod gate;
mod harmless;
mod install;
mod kills;
mod layout;
mod limits;
mod lock_file;
mod manual;
mod no_waiting;
mod nothing_lost;
mod notices;
mod offline;
mod page;
mod plain_link;
mod privacy;
mod protect;
mod provider_log;
mod quoted_secrets;
mod recording;
mod recover;
mod reflection;
mod regressions;
mod relay;
mod replay;
mod reports;
mod schema_cache;
mod setups;
mod shrink;
mod shrink_creates;
mod shrink_safety;
mod signals;
mod stuck;
mod summary;
mod time;
mod tracing;
mod unchanged;
mod verdicts;
mod wrappers;

use std::path::Path;

use tfshim_tests::lab::Lab;
use tfshim_tests::programs::{Cli, TERRAFORM};
use tfshim_tests::server::Server;

fn lab_for(cli: Cli) -> Lab {
    Lab::new(Path::new(env!("CARGO_BIN_EXE_tfshim-under-test")), cli)
}

fn lab() -> Lab {
    lab_for(TERRAFORM)
}

const PET: &str = r#"resource "random_pet" "a" {}"#;

fn pet() -> Lab {
    lab().with(&["random"], PET)
}

/// How many rounds a seeded test plays. `ROUNDS` asks for more.
fn rounds(usual: u64) -> u64 {
    std::env::var("ROUNDS").map_or(usual, |text| text.parse().unwrap())
}

fn sleeper(duration: &str) -> Lab {
    lab().with(&["time"], &format!(r#"resource "time_sleep" "slow" {{ create_duration = "{duration}" }}"#))
}

/// The providers of `tests/providers`, with this server as their API.
fn using_api(cli: Cli, server: &Server, configuration: &str) -> Lab {
    let mut lab = lab_for(cli).with(&["legacy", "modern"], configuration);
    lab.set("FALLBACK_ENDPOINT", format!("http://{}", server.address));
    lab
}

/// Asserts that the newest run has one warning or error, and that it holds each of the phrases.
#[track_caller]
fn assert_only(lab: &Lab, kind: &str, phrases: &[&str]) {
    let report = lab.report();
    assert_eq!(report.problems(), [kind], "{:#}", report["findings"]);
    report.finding(kind, phrases);
}

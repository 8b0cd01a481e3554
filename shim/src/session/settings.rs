//! What the user asked for. Each field is an option of `tfshim run`, and so also a `TFSHIM_` variable.

use std::path::PathBuf;

use journal::event::Thresholds;
use journal::fault_rule::{self, Channel, Rule};
use os::clock::Micros;
use os::{files, stored_path};
use protocol::address::{Address, type_of_program};
use protocol::cli::Cli;
use proxy::api::ApiSettings;
use reproduce::replay::script::ReplaySettings;
use serde::{Deserialize, Serialize};
use text::units::parse_duration;

const PROTECTION: &str = "Losing nothing";
const FAULTS: &str = "Faults";
const API: &str = "The provider's own requests";

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
pub struct Settings {
    /// Trace only this provider; with a path, run that binary. Repeatable
    #[arg(long = "provider", value_name = "ADDRESS[=BINARY]", value_parser = parse_choice)]
    pub providers: Vec<Choice>,
    /// Print no summary and no notices. Faults, recordings, losses and a --provider that matched nothing are still said
    #[arg(long, short)]
    pub quiet: bool,
    /// When a call becomes a notice and a finding [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub long_call: Option<Micros>,
    /// When a provider's start becomes a notice and a finding [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub slow_start: Option<Micros>,
    /// Let answers take turns, so that every call gets its address. That can slow the run
    #[arg(long)]
    pub exact_addresses: bool,
    /// Keep payloads, configuration and state, for `show`, `replay` and `bundle`. They hold secrets. Implies
    /// --exact-addresses
    #[arg(long)]
    pub record: bool,
    /// Use every speed-up that leaves the plan identical. Includes --schema-cache
    #[arg(long)]
    pub fast: bool,
    /// Answer schema requests from disk, and start a provider only when it is needed
    #[arg(long)]
    pub schema_cache: bool,
    /// Keep what each apply returned until the state has it, for `recover --write`. TFSHIM_PROTECT_KEY encrypts that
    #[arg(long, help_heading = PROTECTION)]
    pub protect: bool,
    /// End the run in order within this time, with its state saved and unlocked
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = PROTECTION)]
    pub deadline: Option<Micros>,
    /// How long open calls may still finish before the deadline [default: a tenth of it, and at most 2m]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, help_heading = PROTECTION)]
    pub grace: Option<Micros>,
    /// Inject a fault: an action, then selectors, separated by commas. Repeatable
    #[arg(long = "fault", value_name = "RULE", value_parser = Rule::parse)]
    #[arg(long_help = fault_rule::HELP, help_heading = FAULTS)]
    pub faults: Vec<Rule>,
    /// Decides which calls `chance` picks [default: differs from run to run]
    #[arg(long, value_name = "N", help_heading = FAULTS)]
    pub seed: Option<u64>,
    /// Allow a fault that can cut off a change that the provider has begun
    #[arg(long, help_heading = FAULTS)]
    pub allow_lost_state: bool,
    /// Turn up the providers' logs, since some show their API requests only then. Terraform gets none of it
    #[arg(long, help_heading = API)]
    pub provider_log: bool,
    /// Intercept the provider's own HTTP requests. Implies --provider-log
    #[arg(long, help_heading = API)]
    pub api: bool,
    /// Send one host name to a stand-in, such as api.example.com=127.0.0.1:8443. Implies --api. Repeatable
    #[arg(long, value_name = "HOST=ADDRESS", value_parser = parse_route, help_heading = API)]
    pub connect_to: Vec<(String, String)>,
    /// Pass hosts that match this pattern through unread. Implies --api. Repeatable
    #[arg(long, value_name = "HOST", help_heading = API)]
    pub tunnel: Vec<String>,
    #[arg(skip)]
    pub replay: Option<ReplaySettings>,
}

/// A provider to trace.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Choice {
    /// An address, or its last parts.
    pub name: String,
    #[serde(with = "stored_path::optional")]
    pub binary: Option<PathBuf>,
}

impl Settings {
    pub fn traces(&self, provider: &Address) -> bool {
        self.providers.is_empty() || self.providers.iter().any(|choice| provider.is_meant_by(&choice.name))
    }

    /// Of several, the last counts.
    pub fn binary_for(&self, provider: &Address) -> Option<PathBuf> {
        let choices = self.providers.iter().filter(|choice| provider.is_meant_by(&choice.name));
        choices.rev().find_map(|choice| choice.binary.clone())
    }

    /// A replay must give each resource the answer that it got, also where two were sent the same request.
    pub fn names_every_call(&self) -> bool {
        self.exact_addresses || self.record
    }

    pub fn raises_provider_log(&self) -> bool {
        self.provider_log || self.api().is_some()
    }

    pub fn thresholds(&self) -> Thresholds {
        let usual = Thresholds::default();
        Thresholds {
            long_call: self.long_call.unwrap_or(usual.long_call),
            slow_start: self.slow_start.unwrap_or(usual.slow_start),
        }
    }

    /// Present if the provider's own requests are to be intercepted.
    pub fn api(&self) -> Option<ApiSettings> {
        let has_api_fault = self.faults.iter().any(|rule| rule.on == Channel::Api);
        let is_implied = has_api_fault || !self.connect_to.is_empty() || !self.tunnel.is_empty();
        (self.api || is_implied)
            .then(|| ApiSettings { connect_to: self.connect_to.clone(), tunnelled: self.tunnel.clone() })
    }
}

fn parse_route(text: &str) -> Result<(String, String), String> {
    let is_address = |part: &str| part.parse::<http::uri::Authority>().is_ok() && !part.contains('@');
    match text.split_once('=').map(|(host, address)| (host.trim(), address.trim())) {
        Some((host, address)) if is_address(host) && is_address(address) => {
            Ok((host.to_lowercase(), address.to_owned()))
        }
        _ => Err(format!("`{text}` is not HOST=ADDRESS, such as api.example.com=127.0.0.1:8443")),
    }
}

pub fn parse_choice(text: &str) -> Result<Choice, String> {
    let (name, binary) = name_and_binary(text)?;
    if Address::parse(name, Cli::Terraform).is_none() {
        return Err(format!("`{name}` is not a provider's address, such as aws or hashicorp/aws"));
    }
    Ok(Choice { name: name.trim().to_owned(), binary: binary.map(existing_file).transpose()? })
}

/// A path alone names its provider by its file's name.
fn name_and_binary(text: &str) -> Result<(&str, Option<&str>), String> {
    let is_path = ["/", "./", "../", "~/"].iter().any(|start| text.starts_with(start));
    if !is_path && let Some((name, binary)) = text.split_once('=') {
        return Ok((name, Some(binary)));
    }
    match type_of_program(files::name(text.as_ref())) {
        Some(type_name) => Ok((type_name, Some(text))),
        None if is_path => Err(format!("the name of `{text}` does not say which provider it is; write ADDRESS={text}")),
        None => Ok((text, None)),
    }
}

fn existing_file(typed: &str) -> Result<PathBuf, String> {
    // A shell leaves the `~` alone after `name=`.
    let path = match (typed.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(typed),
    };
    let path = std::path::absolute(&path).unwrap_or(path);
    if path.is_file() { Ok(path) } else { Err(format!("there is no file at `{}`", path.display())) }
}

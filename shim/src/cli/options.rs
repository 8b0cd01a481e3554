//! The settings of a run. Each is an option and a variable, and the option wins.

use std::path::Path;

use clap::{CommandFactory as _, Parser};
use facts::address::{Address, type_of_program};
use facts::cli::Cli;
use facts::event::Thresholds;
use facts::fault_rule::{self, Connection, Rule};
use facts::journal::Home;
use facts::units::parse_duration;
use os::clock::Micros;
use os::environment::{text_variable, variable};
use os::files;

use crate::session::settings::{ApiSettings, Choice, Settings};

pub const DEBUG_LOG: &str = "TFSHIM_DEBUG_LOG";
const HOME: &str = "TFSHIM_HOME";

/// The variables are read here and not by clap, which takes an empty one for a value and cannot split a list at more
/// than one character.
#[derive(Default, Parser)]
pub struct Options {
    /// Trace only this provider; with a path, run that binary. Repeatable
    #[arg(long, value_name = "ADDRESS[=BINARY]", value_parser = parse_choice)]
    provider: Vec<Choice>,
    /// Print no summary and no notices
    #[arg(long, short)]
    quiet: bool,
    /// When a call becomes a notice and a finding [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    long_call: Option<Micros>,
    /// When a provider's start becomes a notice and a finding [default: 5s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    slow_start: Option<Micros>,
    /// Keep payloads, configuration and state, for `show`, `replay` and `bundle`. They hold secrets
    #[arg(long)]
    record: bool,
    /// Answer schema requests from disk, and start a provider only when it is needed
    #[arg(long)]
    schema_cache: bool,
    /// Inject a fault: an action, then selectors, separated by commas. Repeatable
    #[arg(long, value_name = "RULE", long_help = fault_rule::HELP, help_heading = "Faults")]
    fault: Vec<String>,
    /// Decides which calls `chance` strikes [default: differs from run to run]
    #[arg(long, value_name = "N", help_heading = "Faults")]
    seed: Option<u64>,
    /// Allow a fault that can cut off a change that the provider has begun
    #[arg(long, help_heading = "Faults")]
    allow_lost_state: bool,
    /// Intercept the provider's own HTTP requests
    #[arg(long, help_heading = API)]
    api: bool,
    /// Send one host name to a stand-in, such as api.example.com=127.0.0.1:8443. Implies --api. Repeatable
    #[arg(long, value_name = "HOST=ADDRESS", value_parser = parse_route, help_heading = API)]
    connect_to: Vec<(String, String)>,
    /// Pass hosts that match this pattern through unread. Implies --api. Repeatable
    #[arg(long, value_name = "HOST", help_heading = API)]
    tunnel: Vec<String>,
}

const API: &str = "The provider's own requests";

impl Options {
    pub fn for_providers(provider: Vec<Choice>) -> Self {
        Self { provider, ..Self::default() }
    }

    pub fn into_settings(self) -> Result<Settings, String> {
        self.into_settings_for(true)
    }

    /// `may_apply` is false for a command that is known to change nothing.
    pub fn into_settings_for(self, may_apply: bool) -> Result<Settings, String> {
        let as_typed = |text: &str| Ok::<_, String>(text.to_owned());
        let faults = list(self.fault, "TFSHIM_FAULT", &[';'], as_typed)?;
        let faults = faults.iter().map(|text| Rule::parse(text).map_err(|error| error.to_string()));
        let faults = faults.collect::<Result<Vec<_>, _>>()?;
        let allow_lost_state = flag(self.allow_lost_state, "TFSHIM_ALLOW_LOST_STATE")?;
        if !allow_lost_state {
            faults
                .iter()
                .try_for_each(|rule| fault_rule::check_safety(rule, may_apply))
                .map_err(|error| error.to_string())?;
        }
        let api = ApiSettings {
            connect_to: list(self.connect_to, "TFSHIM_CONNECT_TO", &[',', ';'], parse_route)?,
            tunnelled: list(self.tunnel, "TFSHIM_TUNNEL", &[',', ';'], as_typed)?,
        };
        let implied =
            faults.iter().any(|rule| rule.on == Connection::Api) || api.connect_to.len() + api.tunnelled.len() > 0;
        Ok(Settings {
            api: (flag(self.api, "TFSHIM_API")? || implied).then_some(api),
            seed: single(self.seed, "TFSHIM_SEED", str::parse)?,
            faults,
            allow_lost_state,
            replay: None,
            record: flag(self.record, "TFSHIM_RECORD")?,
            schema_cache: flag(self.schema_cache, "TFSHIM_SCHEMA_CACHE")?,
            thresholds: Thresholds {
                long_call: single(self.long_call, "TFSHIM_LONG_CALL", parse_duration)?
                    .unwrap_or(Thresholds::default().long_call),
                slow_start: single(self.slow_start, "TFSHIM_SLOW_START", parse_duration)?
                    .unwrap_or(Thresholds::default().slow_start),
            },
            providers: list(self.provider, "TFSHIM_PROVIDER", &[',', ';'], parse_choice)?,
            quiet: flag(self.quiet, "TFSHIM_QUIET")?,
        })
    }
}

fn list<T, E: ToString>(
    given: Vec<T>,
    name: &str,
    separators: &[char],
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Vec<T>, String> {
    let Some(text) = text_variable(name).filter(|_| given.is_empty()) else { return Ok(given) };
    let items = text.lines().flat_map(|line| line.split(separators)).map(str::trim).filter(|item| !item.is_empty());
    items.map(|item| parse(item).map_err(|error| format!("{name}: {}", error.to_string()))).collect()
}

fn single<T, E: ToString>(
    given: Option<T>,
    name: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Result<Option<T>, String> {
    list(given.into_iter().collect(), name, &[], parse).map(|mut values| values.pop())
}

fn flag(given: bool, name: &str) -> Result<bool, String> {
    match text_variable(name).map(|text| text.to_lowercase()).as_deref() {
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some("0" | "false" | "no" | "off") | None => Ok(given),
        Some(other) => Err(format!("{name} is `{other}`; use 1 or 0")),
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
    let names_program = !text.contains('=') && type_of_program(files::name(text.as_ref())).is_some();
    let is_path = names_program || ["/", "./", "../", "~/"].iter().any(|start| text.starts_with(start));
    let (name, binary) = match text.split_once('=') {
        _ if is_path => {
            let type_name = type_of_program(files::name(text.as_ref()));
            (
                type_name
                    .ok_or(format!("the name of `{text}` does not say which provider it is; write ADDRESS={text}"))?,
                Some(text),
            )
        }
        Some((name, binary)) => (name, Some(binary)),
        None => (text, None),
    };
    if Address::parse(name, Cli::Terraform).is_none() {
        return Err(format!("`{name}` is not a provider's address, such as aws or hashicorp/aws"));
    }
    let found = |binary: &str| {
        // A shell leaves the `~` alone after `name=`.
        let path =
            binary.strip_prefix("~/").zip(std::env::home_dir()).map_or(binary.into(), |(rest, home)| home.join(rest));
        let path = std::path::absolute(&path).unwrap_or(path);
        if path.is_file() { Ok(path) } else { Err(format!("there is no file at `{}`", path.display())) }
    };
    Ok(Choice { name: name.trim().to_owned(), binary: binary.map(found).transpose()? })
}

/// The settings of a lasting install, and the home if one is chosen.
pub fn settings_from_variables() -> Result<(Option<Home>, Settings), String> {
    check_variable_names()?;
    let home = variable(HOME).and_then(|path| Home::locate(Some(Path::new(&path))).ok());
    Ok((home, Options::default().into_settings()?))
}

/// A near miss is an error. Any other unknown `TFSHIM_` variable may be a script's own, and gets a warning.
pub fn check_variable_names() -> Result<Vec<String>, String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let mut ours = names.filter(|name| name.to_uppercase().starts_with("TFSHIM_") && name != HOME).peekable();
    if ours.peek().is_none() {
        return Ok(Vec::new());
    }
    let options = Options::command();
    let longs = options.get_arguments().filter_map(|option| option.get_long());
    let known = longs.map(|long| format!("TFSHIM_{}", long.to_uppercase().replace('-', "_")));
    let known: Vec<_> = known.chain([HOME, DEBUG_LOG].map(String::from)).collect();
    let suffixes = || known.iter().filter_map(|name| name.strip_prefix("TFSHIM_"));
    ours.filter(|name| !known.contains(name))
        .map(|name| match facts::text::nearest(name.get("TFSHIM_".len()..).unwrap_or_default(), suffixes()) {
            Some(nearest) => Err(format!("{name} is not a setting; did you mean TFSHIM_{nearest}?")),
            None => Ok(format!("{name} is not a setting, and is ignored; `tfshim run --help` lists them")),
        })
        .collect()
}

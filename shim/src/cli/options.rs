//! Makes the settings of a run from its options and its variables. An option wins over its variable.
//!
//! Nothing here knows any one setting. clap's own reading of variables would take an empty one for a value, and cannot
//! split a list at more than one character.

use std::collections::BTreeMap;
use std::error::Error as _;
use std::ffi::OsString;
use std::path::Path;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use journal::protection::{KEY_VARIABLE, Key};
use journal::{Home, fault_rule};
use os::environment::{text_variable, variable};

use crate::session::countdown;
use crate::session::settings::{self, Settings};

pub const DEBUG_LOG: &str = "TFSHIM_DEBUG_LOG";
pub const HOME: &str = "TFSHIM_HOME";
const PREFIX: &str = "TFSHIM_";

/// The options that were typed, each with its values.
#[derive(Default)]
pub struct Options(BTreeMap<String, Vec<OsString>>);

impl Options {
    pub fn for_providers(providers: Vec<OsString>) -> Self {
        let mut options = Self::default();
        if !providers.is_empty() {
            options.0.insert("provider".to_owned(), providers);
        }
        options
    }

    /// `may_apply` is false for a command that is known to change nothing.
    pub fn into_settings(self, may_apply: bool) -> Result<Settings, String> {
        let mut words = Vec::new();
        for option in declared().get_arguments() {
            words.extend(self.words_for(option)?);
        }
        let settings = parse(&words)?;
        countdown::check(&settings)?;
        if settings.protect {
            Key::from_environment().map_err(|error| error.to_string())?;
        }
        if !settings.allow_lost_state {
            for rule in &settings.faults {
                fault_rule::check_safety(rule, may_apply).map_err(|error| error.to_string())?;
            }
        }
        Ok(settings)
    }

    /// The option as a command line would have it, whether it was typed or comes from its variable.
    fn words_for(&self, option: &Arg) -> Result<Vec<OsString>, String> {
        let long = option.get_long().unwrap_or_default();
        let name = variable_name(long);
        if matches!(option.get_action(), ArgAction::SetTrue) {
            let is_set = is_switched_on(&name)? || self.0.contains_key(long);
            return Ok(if is_set { vec![format!("--{long}").into()] } else { Vec::new() });
        }
        let word = |value: &OsString| OsString::from_iter([format!("--{long}=").into(), value.clone()]);
        if let Some(typed) = self.0.get(long) {
            return Ok(typed.iter().map(word).collect());
        }
        let words: Vec<_> = values_in_variable(option, &name).iter().map(word).collect();
        if !words.is_empty() {
            parse(&words).map_err(|problem| format!("{name}: {problem}"))?;
        }
        Ok(words)
    }
}

impl Args for Options {
    fn augment_args(command: Command) -> Command {
        Settings::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Settings::augment_args_for_update(command)
    }
}

impl FromArgMatches for Options {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = Self::default();
        options.update_from_arg_matches(matches)?;
        Ok(options)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for option in declared().get_arguments() {
            let id = option.get_id().as_str();
            if matches.value_source(id) == Some(ValueSource::CommandLine) {
                let values = matches.get_raw(id).unwrap_or_default().map(OsString::from).collect();
                self.0.insert(option.get_long().unwrap_or_default().to_owned(), values);
            }
        }
        Ok(())
    }
}

/// For a command that has only `--provider`, so that clap's error names the option.
pub fn checked_provider(text: &str) -> Result<OsString, String> {
    settings::parse_choice(text).map(|_| text.into())
}

pub fn is_declared(long: &str) -> bool {
    declared().get_arguments().any(|option| option.get_long() == Some(long))
}

fn declared() -> Command {
    Settings::augment_args(Command::new("tfshim").no_binary_name(true).args_override_self(true))
}

fn parse(words: &[OsString]) -> Result<Settings, String> {
    let parsed = declared().try_get_matches_from(words).and_then(|matches| Settings::from_arg_matches(&matches));
    parsed.map_err(|error| error.source().map_or_else(|| error.to_string(), ToString::to_string))
}

fn variable_name(long: &str) -> String {
    format!("{PREFIX}{}", long.to_uppercase().replace('-', "_"))
}

fn is_switched_on(name: &str) -> Result<bool, String> {
    match text_variable(name).map(|text| text.to_lowercase()).as_deref() {
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some("0" | "false" | "no" | "off") | None => Ok(false),
        Some(other) => Err(format!("{name} is `{other}`; use 1 or 0")),
    }
}

fn values_in_variable(option: &Arg, name: &str) -> Vec<OsString> {
    let holds_commas = option.get_value_names().is_some_and(|names| names == ["RULE"]);
    let separators: &[char] = match option.get_action() {
        ArgAction::Append if holds_commas => &['\n', ';'],
        ArgAction::Append => &['\n', ';', ','],
        _ => &['\n'],
    };
    let text = text_variable(name).unwrap_or_default();
    text.split(separators).map(str::trim).filter(|value| !value.is_empty()).map(OsString::from).collect()
}

/// The settings of a lasting install, and the home if one is chosen.
pub fn settings_from_variables() -> Result<(Option<Home>, Settings), String> {
    check_variable_names()?;
    let home = variable(HOME).and_then(|path| Home::locate(Some(Path::new(&path))).ok());
    Ok((home, Options::default().into_settings(true)?))
}

/// A near miss is an error. Any other unknown `TFSHIM_` variable may be a script's own, and gets a warning.
pub fn check_variable_names() -> Result<Vec<String>, String> {
    let mut known: Vec<_> = declared().get_arguments().filter_map(Arg::get_long).map(variable_name).collect();
    known.extend([HOME, DEBUG_LOG, KEY_VARIABLE].map(String::from));
    let mut warnings = Vec::new();
    for (name, _) in std::env::vars_os() {
        let Ok(name) = name.into_string() else { continue };
        if !name.to_uppercase().starts_with(PREFIX) || known.contains(&name) {
            continue;
        }
        let suffixes = known.iter().filter_map(|name| name.strip_prefix(PREFIX));
        if let Some(nearest) = text::nearest(name.get(PREFIX.len()..).unwrap_or_default(), suffixes) {
            return Err(format!("{name} is not a setting; did you mean {PREFIX}{nearest}?"));
        }
        warnings.push(format!("{name} is not a setting, and is ignored; `tfshim run --help` lists them"));
    }
    Ok(warnings)
}

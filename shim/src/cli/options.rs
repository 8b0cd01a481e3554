//! The settings of a run. Each is an option and a variable, and the option wins.

use std::path::Path;

use clap::{CommandFactory as _, Parser};

use crate::base::{text_variable, variable};
use crate::journal::Home;
use crate::session::settings::{Choice, Settings};
use crate::terraform::Cli;
use crate::terraform::address::Address;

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
}

impl Options {
    pub fn for_providers(provider: Vec<Choice>) -> Self {
        Self { provider, ..Self::default() }
    }

    pub fn into_settings(self) -> Result<Settings, String> {
        Ok(Settings {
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

fn flag(given: bool, name: &str) -> Result<bool, String> {
    match text_variable(name).map(|text| text.to_lowercase()).as_deref() {
        Some("1" | "true" | "yes" | "on") => Ok(true),
        Some("0" | "false" | "no" | "off") | None => Ok(given),
        Some(other) => Err(format!("{name} is `{other}`; use 1 or 0")),
    }
}

pub fn parse_choice(text: &str) -> Result<Choice, String> {
    let (name, binary) = text.split_once('=').map_or((text, None), |(name, binary)| (name, Some(binary)));
    if Address::parse(name, Cli::Terraform).is_none() {
        return Err(format!("`{name}` is not a provider's address, such as aws or hashicorp/aws"));
    }
    let found = |binary: &str| {
        // A shell leaves the `~` alone after `name=`.
        let path =
            binary.strip_prefix("~/").zip(std::env::home_dir()).map_or(binary.into(), |(rest, home)| home.join(rest));
        std::path::absolute(path)
            .ok()
            .filter(|path| path.is_file())
            .ok_or_else(|| format!("there is no file at `{binary}`"))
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
        .map(|name| match crate::base::nearest(name.get("TFSHIM_".len()..).unwrap_or_default(), suffixes()) {
            Some(nearest) => Err(format!("{name} is not a setting; did you mean TFSHIM_{nearest}?")),
            None => Ok(format!("{name} is not a setting, and is ignored; `tfshim run --help` lists them")),
        })
        .collect()
}

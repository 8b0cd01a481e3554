//! Finds what the CLIs would complain of in a configuration file. In our copy it would take effect, lose its place, or
//! take the other files' settings with it. So the command runs untraced, and the CLI complains in its own words.

use protocol::address::Address;
use protocol::cli::Cli;
use regex_lite::Captures;
use text::pattern;

use super::{LABELLED, children, expand_variables};
use crate::hcl1::{self, Item, SyntaxError, Value};

const SWITCHES: [&str; 3] =
    ["disable_checkpoint", "disable_checkpoint_signature", "plugin_cache_may_break_dependency_lock_file"];

/// A word on the line that is wrong, and what is wrong.
type Problem<'a> = (&'a str, &'static str);

pub fn parse_as_the_cli_would(bytes: &[u8], cli: Cli) -> Result<Vec<Item>, SyntaxError> {
    let Some(text) = str::from_utf8(bytes).ok().filter(|text| !text.starts_with('\u{feff}')) else {
        return Err(SyntaxError {
            line: 1,
            problem: "the CLI reads only UTF-8 with no byte-order mark; save it as that",
        });
    };
    let text = text.replace("\r\n", "\n");
    let items = hcl1::parse(&text)?;
    // A comment keeps only its line ends, so that the lines keep their numbers.
    let comments = pattern(r"(?ms)(^|\s)/\*.*?\*/");
    let text = comments.replace_all(&text, |comment: &Captures| comment[0].replace(|it| it != '\n', ""));
    let line_of = |wanted: &dyn Fn(&str) -> bool| {
        text.lines().position(|line| line.split('#').next().is_some_and(wanted)).map(|index| index + 1)
    };
    let assigned = pattern(r"^\s*(provider_installation|dev_overrides|direct|\w+_mirror)\s*=\s*\{");
    if let Some(line) = line_of(&|code| assigned.is_match(code)) {
        return Err(SyntaxError { line, problem: "this is a block, and takes no equals sign" });
    }
    if let Err((word, problem)) = items.iter().try_for_each(|item| check_setting(item, cli)) {
        return Err(SyntaxError { line: line_of(&|code| code.contains(word)).unwrap_or(1), problem });
    }
    Ok(items)
}

fn check_setting(item: &Item, cli: Cli) -> Result<(), Problem<'_>> {
    let is_switch = match (&item.value, cli) {
        (Value::Bare(word) | Value::Text(word), Cli::Tofu) => {
            ["true", "false", "t", "f", "1", "0", "null"].contains(&word.to_lowercase().as_str())
        }
        (value, _) => matches!(value, Value::Bare(word) if word == "true" || word == "false"),
    };
    let is_a_value = matches!(item.value, Value::Text(_) | Value::Bare(_));
    match item.name() {
        name if SWITCHES.contains(&name) && !is_switch => Err((name, "this takes true or false, with no quotes")),
        name @ "plugin_cache_dir" if !matches!(item.value, Value::Text(_)) => {
            Err((name, "this takes a path in double quotes"))
        }
        name if LABELLED.contains(&name) && is_a_value => Err((name, "this is a block with a label")),
        "host" if children(item).iter().any(|it| it.name() == "services" && matches!(it.value, Value::Text(_))) => {
            Err(("services", "this takes a map"))
        }
        "provider_installation" => check_installation(item, cli),
        _ => Ok(()),
    }
}

fn check_installation(block: &Item, cli: Cli) -> Result<(), Problem<'_>> {
    check_is_plain_block(block)?;
    let mut later_methods = children(block).iter().skip_while(|method| method.name() == "dev_overrides");
    if later_methods.any(|method| method.name() == "dev_overrides") {
        return Err(("dev_overrides", "dev_overrides must come before the other installation methods"));
    }
    for method in children(block) {
        check_is_plain_block(method)?;
        let has = |name| children(method).iter().any(|it| it.name() == name && matches!(it.value, Value::Text(_)));
        match method.name() {
            "dev_overrides" => children(method).iter().try_for_each(|entry| check_override(entry, cli))?,
            name @ "filesystem_mirror" if !has("path") => return Err((name, "this needs a `path`")),
            name @ "network_mirror" if !has("url") => return Err((name, "this needs a `url`")),
            "direct" | "filesystem_mirror" | "network_mirror" => {}
            "oci_mirror" if cli == Cli::Tofu => {}
            name => return Err((name, "the CLI has no such installation method")),
        }
    }
    Ok(())
}

/// JSON may spell a block as a list of them.
fn check_is_plain_block(item: &Item) -> Result<(), Problem<'_>> {
    match (&item.keys[..], &item.value) {
        ([_], Value::Block(_) | Value::List(_)) => Ok(()),
        _ => Err((item.name(), "this is a block with no label")),
    }
}

fn check_override(entry: &Item, cli: Cli) -> Result<(), Problem<'_>> {
    let problem = match &entry.value {
        _ if Address::parse(entry.name(), cli).is_none() => "this is not a provider's address",
        Value::Text(path) if cli == Cli::Tofu || expand_variables(path).is_some() => return Ok(()),
        Value::Text(_) => "a variable in this path has no value",
        _ => "this takes a path in double quotes",
    };
    Err((entry.name(), problem))
}

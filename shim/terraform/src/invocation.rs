//! What a command line asks of the CLI.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use os::files;
use text::shell_word;

use super::extra_arguments;

/// Options that may have their value in the next argument.
const VALUED: &[&str] = &[
    "var",
    "var-file",
    "backend-config",
    "target",
    "target-file",
    "exclude",
    "exclude-file",
    "replace",
    "out",
    "state",
    "state-out",
    "backup",
    "lock-timeout",
    "parallelism",
    "generate-config-out",
    "config",
    "filter",
    "test-directory",
    "plugin-dir",
    "from-module",
    "invoke",
    "json-into",
    "deprecation",
    "plan",
    "type",
];
/// The options of `apply` that never take the next argument. What follows any other may be its value or a saved plan.
const APPLY_SWITCHES: &[&str] = &[
    "auto-approve",
    "compact-warnings",
    "concise",
    "consolidate-errors",
    "consolidate-warnings",
    "destroy",
    "input",
    "json",
    "lock",
    "no-color",
    "refresh",
    "refresh-only",
    "show-sensitive",
    "suppress-forget-errors",
];
/// Options whose values are never secrets.
const SHOWN: &[&str] = &["chdir", "parallelism", "input", "lock", "lock-timeout", "refresh", "out"];
/// Subcommands whose next word is a subcommand too.
const GROUPS: &[&str] = &["state", "providers", "workspace"];
const DEFAULT_PARALLELISM: u32 = 10;

/// Whether the CLI holds the configuration's version constraints against the lock file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ConstraintCheck {
    Made,
    Skipped,
    Unknown,
}

#[derive(Debug, Default)]
pub struct Invocation {
    /// Such as `apply` or `state show`.
    pub subcommand: String,
    chdir: Option<PathBuf>,
    pub typed: Arguments,
    /// With what `TF_CLI_ARGS` adds.
    pub effective: Arguments,
}

#[derive(Debug, Default)]
pub struct Arguments {
    options: Vec<(String, Option<String>)>,
    operands: Vec<String>,
}

impl Invocation {
    pub fn parse(arguments: &[OsString]) -> Self {
        let mut invocation = Self::default();
        let mut rest = arguments;
        while let Some((word, after)) = rest.split_first() {
            if !invocation.take_leading(word) {
                break;
            }
            rest = after;
        }
        let typed: Vec<_> = rest.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let added = extra_arguments::for_subcommand(&invocation.subcommand);
        invocation.effective.options.clone_from(&invocation.typed.options);
        invocation.effective.extend(&[added, typed.clone()].concat());
        invocation.typed.extend(&typed);
        invocation
    }

    /// Takes a global option or a word of the subcommand. False for the first argument of the subcommand.
    fn take_leading(&mut self, word: &OsStr) -> bool {
        let text = word.to_string_lossy();
        if self.subcommand.is_empty() && text.starts_with('-') {
            if let Some(path) = word.as_encoded_bytes().strip_prefix(b"-chdir=") {
                self.chdir = Some(files::path_from_bytes(path));
            }
            self.typed.extend(&[text.into_owned()]);
            return true;
        }
        let wants_word = self.subcommand.is_empty() || GROUPS.contains(&self.subcommand.as_str());
        if !wants_word || !is_word(&text) || text.starts_with('-') {
            return false;
        }
        if !self.subcommand.is_empty() {
            self.subcommand.push(' ');
        }
        self.subcommand.push_str(&text);
        true
    }

    /// Where the CLI will work, given where it is started.
    pub fn directory(&self, start: PathBuf) -> PathBuf {
        let directory = self.chdir.as_ref().map_or(start.clone(), |chdir| start.join(chdir));
        directory.canonicalize().unwrap_or(directory)
    }

    /// Any other subcommand, `init` above all, runs with no override.
    pub fn starts_providers(&self) -> bool {
        let others = ["validate", "show", "test", "console", "graph", "query", "state show", "providers schema"];
        let asks_for_help = self.effective.has("help") || self.effective.has("h");
        (self.walks_resources() || others.contains(&self.subcommand.as_str())) && !asks_for_help
    }

    /// Whether it reads or changes resources, and prints a line for each.
    pub fn walks_resources(&self) -> bool {
        matches!(self.subcommand.as_str(), "plan" | "apply" | "destroy" | "refresh" | "import")
    }

    /// A saved plan brings a configuration of its own, which passed the check when it was planned.
    pub fn constraint_check(&self) -> ConstraintCheck {
        match self.subcommand.as_str() {
            "validate" | "show" | "test" => ConstraintCheck::Skipped,
            "graph" if self.effective.has("plan") => ConstraintCheck::Skipped,
            "apply" if self.effective.operands.is_empty() => ConstraintCheck::Made,
            "apply" if self.effective.has_unknown_switch() => ConstraintCheck::Unknown,
            "apply" => ConstraintCheck::Skipped,
            _ if self.starts_providers() => ConstraintCheck::Made,
            _ => ConstraintCheck::Unknown,
        }
    }

    pub fn saves_a_plan(&self) -> bool {
        self.subcommand == "plan" && self.effective.has("out")
    }

    pub fn names_saved_plan(&self) -> bool {
        self.subcommand == "apply" && self.typed.has_operands()
    }

    /// The arguments that this was parsed from, without `-chdir`, and with `options` in place of those of their names.
    pub fn in_another_directory(&self, arguments: &[OsString], options: &[(String, String)]) -> Vec<OsString> {
        let mut words = arguments.iter().skip_while(|word| **word != *self.subcommand).cloned();
        let mut rewritten: Vec<_> = words.next().into_iter().collect();
        rewritten.extend(options.iter().map(|(name, value)| format!("-{name}={value}").into()));
        while let Some(word) = words.next() {
            let text = word.to_string_lossy().into_owned();
            let name = text.strip_prefix('-').and_then(|option| option.trim_start_matches('-').split('=').next());
            if options.iter().all(|(replaced, _)| Some(&**replaced) != name) {
                rewritten.push(word);
            } else if !text.contains('=') {
                words.next();
            }
        }
        rewritten
    }

    /// A test keeps its state in memory, and destroys what it made.
    pub fn applies_to_state(&self) -> bool {
        matches!(self.subcommand.as_str(), "apply" | "destroy") && self.starts_providers()
    }

    pub fn may_apply(&self) -> bool {
        matches!(self.subcommand.as_str(), "apply" | "destroy" | "test")
    }

    pub fn parallelism(&self) -> Option<u32> {
        if !self.walks_resources() {
            return None;
        }
        let chosen = self.effective.value_of("parallelism").and_then(|value| value.parse().ok());
        Some(chosen.unwrap_or(DEFAULT_PARALLELISM))
    }

    /// The command line with `***` for each value that could be a secret. An operand can be a resource's id.
    pub fn redacted(&self, program: &str) -> String {
        let shown = |(name, value): &(String, Option<String>)| match value {
            _ if !is_word(name) => "***".to_owned(),
            None => format!("-{name}"),
            Some(value) if SHOWN.contains(&name.as_str()) => format!("-{name}={}", shell_word(value)),
            Some(_) => format!("-{name}=***"),
        };
        let (global, options): (Vec<_>, Vec<_>) =
            self.typed.options.iter().map(shown).partition(|option| option.starts_with("-chdir="));
        let mut words = vec![program.to_owned()];
        words.extend(global);
        words.push(self.subcommand.clone());
        words.extend(options);
        words.extend(std::iter::repeat_n("***".to_owned(), self.typed.operands.len()));
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }
}

impl Arguments {
    fn extend(&mut self, words: &[String]) {
        let mut words = words.iter().filter(|word| *word != "--");
        while let Some(word) = words.next() {
            if !word.starts_with('-') {
                self.operands.push(word.clone());
                continue;
            }
            let option = word.trim_start_matches('-');
            let (name, value) = match option.split_once('=') {
                Some((name, value)) => (name, Some(value.to_owned())),
                None if VALUED.contains(&option) => (option, words.next().cloned()),
                None => (option, None),
            };
            self.options.push((name.to_owned(), value));
        }
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|(name, _)| name == option)
    }

    pub fn has_operands(&self) -> bool {
        !self.operands.is_empty()
    }

    pub fn last_operand(&self) -> Option<&str> {
        self.operands.last().map(String::as_str)
    }

    /// Each option of one of these names, as one word.
    pub fn words_of(&self, names: &[&str]) -> Vec<String> {
        let options = self.options.iter().filter(|(name, _)| names.contains(&name.as_str()));
        let word = |(name, value): &(String, Option<String>)| match value {
            Some(value) => format!("-{name}={value}"),
            None => format!("-{name}"),
        };
        options.map(word).collect()
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.options.iter().filter_map(|(_, value)| value.as_deref())
    }

    pub fn value_of(&self, option: &str) -> Option<&str> {
        let (_, value) = self.options.iter().rfind(|(name, _)| name == option)?;
        value.as_deref()
    }

    /// Each `-var` and `-var-file`, with its value.
    pub fn variable_options(&self) -> Vec<(String, String)> {
        let variables = self.options.iter().filter(|(name, _)| name == "var" || name == "var-file");
        variables.filter_map(|(name, value)| Some((name.clone(), value.clone()?))).collect()
    }

    fn has_unknown_switch(&self) -> bool {
        self.options.iter().any(|(name, value)| value.is_none() && !APPLY_SWITCHES.contains(&name.as_str()))
    }
}

fn is_word(text: &str) -> bool {
    (1..=32).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Invocation {
        Invocation::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn no_value_that_could_be_a_secret_is_shown() {
        for (line, shown) in [
            ("apply -var a=s3 --var=b=s3 -auto-approve", "tofu apply -var=*** -var=*** -auto-approve"),
            ("init -backend-config key=s3 -input=false", "tofu init -backend-config=*** -input=false"),
            ("import random_string.a secret", "tofu import *** ***"),
            ("plan -var -secret -new-option=s3", "tofu plan -var=*** -new-option=***"),
            ("-chdir=prod state show a.b", "tofu -chdir=prod state show ***"),
        ] {
            assert_eq!(parse(line).redacted("tofu"), shown);
        }
    }

    #[test]
    fn only_commands_that_start_providers_get_an_override() {
        let overridden = |line: &&str| parse(line).starts_providers();
        assert!(["-chdir=x plan", "providers schema -json", "test"].iter().all(overridden));
        assert!(!["init -upgrade", "providers lock", "plan -help", "-version", "login"].iter().any(overridden));
        assert_eq!(parse("apply -parallelism 3").parallelism(), Some(3));
    }

    #[test]
    fn only_what_is_surely_a_saved_plan_skips_the_constraints() {
        for (line, check) in [
            ("apply -var a=1 -deprecation module:none", ConstraintCheck::Made),
            ("-chdir=x apply -auto-approve -new=1 saved.plan", ConstraintCheck::Skipped),
            ("apply -new-option value", ConstraintCheck::Unknown),
        ] {
            assert_eq!(parse(line).constraint_check(), check, "{line}");
        }
    }
}

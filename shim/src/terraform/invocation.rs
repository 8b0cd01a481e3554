//! What a command line asks of the CLI.

use std::ffi::OsString;
use std::path::PathBuf;

use crate::base::text::shell_word;
use crate::base::text_variable;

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
];
/// Options whose values are never secrets.
const SHOWN: &[&str] = &["chdir", "parallelism", "input", "lock", "lock-timeout", "refresh", "out"];
/// Subcommands whose next word is a subcommand too.
const GROUPS: &[&str] = &["state", "providers", "workspace"];
const DEFAULT_PARALLELISM: u32 = 10;

#[derive(Debug, Default)]
pub struct Invocation {
    /// Such as `apply` or `state show`.
    pub subcommand: String,
    options: Vec<(String, Option<String>)>,
    chdir: Option<PathBuf>,
    operands: usize,
}

impl Invocation {
    pub fn parse(arguments: &[OsString]) -> Self {
        let mut invocation = Self::default();
        let mut words = arguments.iter().map(|word| word.to_string_lossy());
        while let Some(word) = words.next() {
            if let Some(option) = word.strip_prefix('-').map(|option| option.trim_start_matches('-')) {
                let (name, value) = match option.split_once('=') {
                    Some((name, value)) => (name, Some(value.to_owned())),
                    None if VALUED.contains(&option) => (option, words.next().map(String::from)),
                    None => (option, None),
                };
                if name == "chdir" && invocation.subcommand.is_empty() {
                    invocation.chdir = value.as_ref().map(PathBuf::from);
                }
                invocation.options.push((name.to_owned(), value));
            } else if is_word(&word) && (invocation.subcommand.is_empty() || GROUPS.contains(&&*invocation.subcommand))
            {
                invocation.subcommand = format!("{} {word}", invocation.subcommand).trim_start().to_owned();
            } else {
                invocation.operands += 1;
            }
        }
        invocation
    }

    /// Where the CLI will work, given where it is started.
    pub fn directory(&self, start: PathBuf) -> PathBuf {
        let directory = self.chdir.as_ref().map_or(start.clone(), |chdir| start.join(chdir));
        directory.canonicalize().unwrap_or(directory)
    }

    /// Any other subcommand, `init` above all, runs with no override.
    pub fn starts_providers(&self) -> bool {
        let others = ["validate", "show", "test", "console", "graph", "query", "state show", "providers schema"];
        (self.walks_resources() || others.contains(&&*self.subcommand)) && !self.asks_for_help()
    }

    /// Whether it reads or changes resources, and prints a line for each.
    pub fn walks_resources(&self) -> bool {
        matches!(&*self.subcommand, "plan" | "apply" | "destroy" | "refresh" | "import")
    }

    /// Whether the CLI holds the configuration's version constraints against the lock file. A saved plan brings a
    /// configuration of its own.
    pub fn checks_constraints(&self) -> bool {
        (self.walks_resources() && !self.applies_saved_plan())
            || matches!(&*self.subcommand, "console" | "graph" | "query")
    }

    pub fn applies_saved_plan(&self) -> bool {
        self.subcommand == "apply" && self.operands > 0
    }

    pub fn value_of(&self, option: &str) -> Option<&str> {
        self.options.iter().rfind(|(name, _)| name == option)?.1.as_deref()
    }

    /// Each `-var` and `-var-file`, with its value.
    pub fn variable_options(&self) -> Vec<(String, String)> {
        self.options
            .iter()
            .filter(|(name, _)| name == "var" || name == "var-file")
            .filter_map(|(name, value)| Some((name.clone(), value.clone()?)))
            .collect()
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

    pub fn may_apply(&self) -> bool {
        matches!(&*self.subcommand, "apply" | "destroy" | "test")
    }

    fn asks_for_help(&self) -> bool {
        self.options.iter().any(|(name, _)| name == "help" || name == "h")
    }

    /// The options that `TF_CLI_ARGS` and its form for this subcommand add, the weaker first.
    pub fn defaults(&self) -> Vec<Self> {
        let words = |text: String| {
            text.split_whitespace().map(|word| word.replace(['"', '\''], "").into()).collect::<Vec<OsString>>()
        };
        [format!("TF_CLI_ARGS_{}", self.subcommand), "TF_CLI_ARGS".to_owned()]
            .iter()
            .filter_map(|name| Some(Self::parse(&words(text_variable(name)?))))
            .collect()
    }

    pub fn parallelism(&self) -> Option<u32> {
        let chosen = self.own_parallelism().or_else(|| self.defaults().iter().rev().find_map(Self::own_parallelism));
        self.walks_resources().then_some(chosen.unwrap_or(DEFAULT_PARALLELISM))
    }

    fn own_parallelism(&self) -> Option<u32> {
        self.value_of("parallelism")?.parse().ok()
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
            self.options.iter().map(shown).partition(|option| option.starts_with("-chdir="));
        let words = [program.to_owned()]
            .into_iter()
            .chain(global)
            .chain([self.subcommand.clone()])
            .filter(|word| !word.is_empty());
        words.chain(options).chain(std::iter::repeat_n("***".to_owned(), self.operands)).collect::<Vec<_>>().join(" ")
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
        assert!(parse("apply -var a=1").checks_constraints() && !parse("apply saved.plan").checks_constraints());
        assert_eq!(parse("apply -parallelism 3").parallelism(), Some(3));
    }
}

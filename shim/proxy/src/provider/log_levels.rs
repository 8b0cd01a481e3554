//! Says which of its log lines a provider is to write.
//!
//! Left alone, it writes a trace of every attribute, which the CLI parses and throws away. That costs more than tfshim.

use std::ffi::OsStr;
use std::process::Command;

use facts::cli_log;

use super::stderr::Logs;

/// The plugin SDK keeps the lines that begin and end each call. The provider's own lines are not affected.
const LEVELS: [(&str, &str); 2] = [("TF_LOG_SDK", "off"), ("TF_LOG_SDK_PROTO", "trace")];

/// These log their API requests only if `TF_LOG` is set. Others are not given it, since the programs that they start
/// would inherit it.
const QUIET_PROVIDERS: [&str; 5] = ["cloudflare", "google", "google-beta", "kubernetes", "vault"];
const QUIET_AWS_VERSIONS: [&str; 2] = ["2.", "3."];

/// A user who has asked for any log gets it whole. Gives what is to become of the lines.
pub fn set_unless_user_reads_log(command: &mut Command, provider: &str, version: Option<&str>) -> Logs {
    let is_removed = |name: &OsStr| command.get_envs().any(|(other, value)| other == name && value.is_none());
    let asks_for_log = |name: &OsStr| name.as_encoded_bytes().starts_with(b"TF_LOG") || name == cli_log::VARIABLE;
    if std::env::vars_os().any(|(name, _)| asks_for_log(&name) && !is_removed(&name)) {
        return Logs::PassedOn;
    }
    command.envs(LEVELS);
    let is_old = QUIET_AWS_VERSIONS.iter().any(|start| version.is_some_and(|version| version.starts_with(start)));
    if QUIET_PROVIDERS.contains(&provider) || (provider == "aws" && is_old) {
        command.env("TF_LOG", "debug");
    }
    Logs::Filtered
}

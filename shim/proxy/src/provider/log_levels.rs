//! Says which of its log lines a provider is to write.
//!
//! Left alone, it writes a trace of every attribute, which the CLI parses and throws away. That costs more than tfshim.

use std::ffi::OsStr;
use std::process::Command;

use terraform::cli_log;

use super::stderr::Logs;

/// Unset, both are at `trace`. So the plugin SDK keeps only the lines that begin and end each call. The provider's own
/// lines are not affected.
const LEVELS: [(&str, &str); 2] = [("TF_LOG_SDK", "off"), ("TF_LOG_SDK_PROTO", "trace")];

/// A user who has asked for any log gets it whole, at their own level. Gives what is to become of the lines.
pub fn set_unless_user_reads_log(command: &mut Command, is_to_be_raised: bool) -> Logs {
    let is_removed = |name: &OsStr| command.get_envs().any(|(other, value)| other == name && value.is_none());
    let asks_for_log = |name: &OsStr| name.as_encoded_bytes().starts_with(b"TF_LOG") || name == cli_log::VARIABLE;
    if std::env::vars_os().any(|(name, value)| asks_for_log(&name) && !value.is_empty() && !is_removed(&name)) {
        return Logs::PassedOn;
    }
    command.envs(LEVELS);
    if !is_to_be_raised {
        return Logs::Filtered;
    }
    command.env("TF_LOG", "debug");
    Logs::CrashOnly
}

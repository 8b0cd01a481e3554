//! The options of `tfshim replay`.

use std::ffi::OsString;
use std::path::PathBuf;

use super::super::{RUN_HELP, output};

/// A status from here on makes `git bisect run` stop.
pub const STOP_BISECTING: i32 = 128;

const EXAMPLES: &str = "\
Examples:
  tfshim replay -- terraform apply -auto-approve
  tfshim replay crash.tfshim --against ./terraform-provider-tls
  tfshim replay reset.tfshim --against ./terraform-provider-http --offline";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("mode").required(true).args(["command", "against", "attach"])))]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    pub run: Option<String>,
    /// Take as long over each answer as the provider did, or with --offline as its API did
    #[arg(long, conflicts_with = "attach")]
    pub timing: bool,
    /// Print no summary
    #[arg(long, short, conflicts_with_all = ["against", "attach"])]
    pub quiet: bool,
    /// Send the recorded requests to this build of a provider, and compare its answers
    #[arg(long, value_name = "BINARY")]
    pub against: Option<PathBuf>,
    /// Like --against, for the provider that TF_REATTACH_PROVIDERS says is waiting in a debugger
    #[arg(long)]
    pub attach: bool,
    /// Answer the provider's API requests from the recording, and let it connect to nothing. A bundle implies it
    #[arg(long, conflicts_with_all = ["command", "attach"])]
    pub offline: bool,
    /// Send only this call, such as L2.5, after the provider's configuration
    #[arg(long, value_name = "ID", conflicts_with_all = ["command", "provider"])]
    pub call: Option<String>,
    /// Exit as `git bisect run` expects: 1 if it fails as recorded, 0 if it passes, 125 if that cannot be told
    #[arg(long, conflicts_with_all = ["command", "attach"])]
    pub bisect: bool,
    /// Which of the recorded providers that is [default: the one that its name suggests]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "command")]
    pub provider: Option<String>,
    /// Also send the calls that may change things. Where a bundle's provider cannot be shut in, the bundle can then run
    /// any program, change any file and reach any server that you can
    #[arg(long, conflicts_with = "command")]
    pub allow_changes: bool,
    /// How long to wait for each answer
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = text::units::parse_duration)]
    #[arg(conflicts_with = "command")]
    pub timeout: u64,
    /// How to print it
    #[arg(long, value_enum, default_value_t, conflicts_with = "command")]
    pub format: output::Format,
    /// Terraform or OpenTofu, with its arguments
    #[arg(last = true)]
    pub command: Vec<OsString>,
}

//! `tfshim bundle`.

use std::path::PathBuf;

use reproduce::bundle::WriteOptions;
use reproduce::replay::bundle_check::BundleCheck;
use text::units;

use super::{CliError, Context, RUN_HELP, output};
use crate::messages::say;

#[derive(clap::Args)]
#[command(before_help = "Example:\n  tfshim bundle -o crash.tfshim --keep aws_instance.instance_type")]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// The file to write
    #[arg(long, short, value_name = "FILE")]
    output: PathBuf,
    /// Leave this attribute's values as they are: NAME, BLOCK.NAME, TYPE.NAME or api.FIELD, with * for any text.
    /// Repeatable
    #[arg(long, value_name = "ATTRIBUTE")]
    keep: Vec<String>,
    /// Do not start the provider to see whether the redacted copy still fails
    #[arg(long)]
    no_check: bool,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open_original(arguments.run.as_deref())?;
    let options = WriteOptions { keep: &arguments.keep, may_read_programs: !opened.is_bundle() };
    let (bundle, contents) = reproduce::bundle::write(&opened.run, &opened.folder, &options)?;
    output::write(Some(&arguments.output), |out| out.write_all(&bundle))?;
    say(format!(
        "wrote run {} to {} ({})\n  {}",
        opened.run.id,
        arguments.output.display(),
        units::size(bundle.len() as u64),
        contents.join("\n  ")
    ));
    // The path of a provider in a stranger's bundle is not to be run.
    if arguments.no_check || opened.is_bundle() || !arguments.output.is_file() {
        return Ok(());
    }
    match BundleCheck::of(&opened.run) {
        Some(Ok(check)) => {
            say("checking that the redacted copy still fails");
            say(check.perform(&arguments.output));
        }
        Some(Err(reason)) => say(format!("the failure was not checked in the redacted copy, since {reason}")),
        None => {}
    }
    Ok(())
}

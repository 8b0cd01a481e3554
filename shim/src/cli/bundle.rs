//! `tfshim bundle`.

use std::path::PathBuf;

use facts::units;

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
    /// Leave this attribute's values as they are: NAME, BLOCK.NAME or TYPE.NAME, with * for any text. Repeatable
    #[arg(long, value_name = "ATTRIBUTE")]
    keep: Vec<String>,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open_original(arguments.run.as_deref())?;
    let (bundle, contents) = analysis::bundle::write(&opened.run, &opened.folder, &arguments.keep)?;
    output::write(Some(&arguments.output), |out| out.write_all(&bundle))?;
    say(format!(
        "wrote run {} to {} ({})\n  {}",
        opened.run.id,
        arguments.output.display(),
        units::size(bundle.len() as u64),
        contents.join("\n  ")
    ));
    Ok(())
}

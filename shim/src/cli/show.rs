//! `tfshim show`.

use analysis::recording::Recording;
use analysis::report::call::Shown;
use facts::protocol::message::Side;

use super::{CliError, Context, RUN_HELP, output};

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// The call's id as reports give it, such as L3.7
    #[arg(long, value_name = "ID")]
    call: String,
    /// Show sensitive and write-only values, and long ones in full
    #[arg(long, visible_alias = "show-sensitive")]
    reveal: bool,
    #[arg(long, value_enum, default_value_t)]
    format: output::Format,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open(arguments.run.as_deref())?;
    let run = &opened.run;
    let call = run.calls.iter().find(|call| call.id.to_string().eq_ignore_ascii_case(arguments.call.trim()));
    let call = call.ok_or_else(|| {
        CliError::Usage(format!("run {} has no call {}; `tfshim report` gives the ids", run.id, arguments.call))
    })?;
    let mut parts = None;
    if run.start.recorded {
        let recording = Recording::read(&opened.folder, run, |other| other.index == call.index)?;
        parts = Some([Side::Request, Side::Response].map(|side| recording.parts(run, call, side)));
    }
    let shown = Shown { run, call, parts, reveal: arguments.reveal };
    Ok(match arguments.format {
        output::Format::Text => output::write_styled(None, &shown.text()),
        output::Format::Json => output::write_json(None, &shown.json()),
    }?)
}

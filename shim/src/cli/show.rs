//! `tfshim show`.

use analysis::findings;
use analysis::model::{Call, Run};
use analysis::recording::Recording;
use analysis::report::call::Shown;
use analysis::report::resource::{self, History};
use protocol::message::Side;
use reproduce::replay::secrets::RecordedSecrets;
use text::shell_word;

use super::{CliError, Context, Opened, RUN_HELP, output};

const EXAMPLES: &str = "\
Examples:
  tfshim show --address 'aws_instance.web[0]'
  tfshim show --call L3.7";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("subject").required(true).args(["call", "address"])))]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// Show the call with this id, such as L3.7
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// Show all that happened to this resource, or to each instance of this block
    #[arg(long)]
    address: Option<String>,
    /// Show sensitive and write-only values, and long ones in full
    #[arg(long, visible_alias = "show-sensitive", conflicts_with = "address")]
    reveal: bool,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: output::Format,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<(), CliError> {
    let opened = context.open(arguments.run.as_deref())?;
    match &arguments.address {
        Some(address) => show_resource(&opened.run, address.trim(), arguments.format),
        None => show_call(&opened, find_call(&opened.run, arguments.call.as_deref().unwrap_or_default())?, arguments),
    }
}

pub fn find_call<'a>(run: &'a Run, id: &str) -> Result<&'a Call, CliError> {
    let missing = || CliError::Usage(format!("run {} has no call {id}; `tfshim calls` gives the ids", run.id));
    run.call_with_id(id).ok_or_else(missing)
}

fn show_call(opened: &Opened, call: &Call, arguments: &Arguments) -> Result<(), CliError> {
    let run = &opened.run;
    let mut parts = None;
    if run.start.recorded {
        let recording = Recording::read(&opened.folder, run, |other| other.index == call.index)?;
        parts = Some([Side::Request, Side::Response].map(|side| recording.parts(run, call, side)));
    }
    let mut secrets = RecordedSecrets::default();
    if run.start.recorded && !arguments.reveal {
        secrets = RecordedSecrets::of(run, &opened.folder, opened.is_bundle())?;
    }
    let mask = secrets.for_call(run, call);
    let shown = Shown { run, call, parts, reveal: arguments.reveal, mask: &|text| mask.secrets_in(text) };
    Ok(match arguments.format {
        output::Format::Text => output::write_styled(None, &shown.text()),
        output::Format::Json => output::write_json(None, &shown.json()),
    }?)
}

fn show_resource(run: &Run, address: &str, format: output::Format) -> Result<(), CliError> {
    let findings = findings::of(run);
    let Some(history) = History::of(run, &findings, address) else {
        let hint = hint_for(run, address).unwrap_or("; `tfshim calls` lists what it has".to_owned());
        return Err(CliError::Usage(format!("run {} has no resource {address}{hint}", run.id)));
    };
    Ok(match format {
        output::Format::Text => output::write_styled(None, &history.text()),
        output::Format::Json => output::write_json(None, &history.json()),
    }?)
}

/// The end of a sentence that says that an address was not found. Absent if it is right, or like no other.
pub fn hint_for(run: &Run, address: &str) -> Option<String> {
    if run.visits.is_empty() && run.calls.iter().all(|call| call.address.is_none()) {
        return Some("; its calls have no addresses, which they get only under `tfshim run`".to_owned());
    }
    let near_misses = resource::near_misses(run, address);
    if near_misses.is_empty() || near_misses.contains(&address) {
        return None;
    }
    let words: Vec<_> = near_misses.into_iter().map(shell_word).collect();
    Some(format!("; did you mean {}?", words.join(" or ")))
}

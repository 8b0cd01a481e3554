//! `tfshim shrink`.

use std::path::{Path, PathBuf};

use analysis::model::{Call, Run};
use journal::recording_file::RecordingError;
use os::exit::Exit;
use os::files;
use protocol::Rpc;
use reproduce::replay::failure;
use reproduce::replay::secrets::RecordedSecrets;
use reproduce::shrink::mode::Consent;
use reproduce::shrink::{self, Conclusion, Job, ShrinkError, Shrunk, Stop, configuration, failed_call, ledger, report};

use super::show::find_call;
use super::{CliError, Context, Opened, RUN_HELP, output, working_directory};
use crate::messages::say;

const EXAMPLES: &str = "\
Examples:
  tfshim shrink --allow-changes
  tfshim shrink --call L2.5 --throwaway-account -o repro/main.tf";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// The failing call, such as L2.5 [default: that of the first finding]
    #[arg(long, value_name = "ID")]
    call: Option<String>,
    /// The build of the provider to try [default: the one that was recorded]
    #[arg(long, value_name = "BINARY")]
    against: Option<PathBuf>,
    /// Let tries send the recorded call's requests again, also with filler as their body
    #[arg(long)]
    allow_changes: bool,
    /// Let tries change anything in this account, and run other commands. It implies --allow-changes
    #[arg(long)]
    throwaway_account: bool,
    /// Write the smallest request as a configuration, such as repro/main.tf
    #[arg(long, short, value_name = "FILE")]
    output: Option<PathBuf>,
    /// How long to wait for each answer [default: 2m, 15s for a call that hung, and 1h for a create]
    #[arg(long, value_name = "DURATION", value_parser = text::units::parse_duration)]
    timeout: Option<u64>,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: output::Format,
}

impl Arguments {
    fn consent(&self) -> Consent {
        match (self.throwaway_account, self.allow_changes) {
            (true, _) => Consent::Throwaway,
            (false, true) => Consent::Changes,
            (false, false) => Consent::None,
        }
    }
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let opened = context.open_original(arguments.run.as_deref())?;
    let Run { id, start, .. } = &opened.run;
    // The user's word is about the account that they have in mind.
    if arguments.throwaway_account && arguments.run.is_none() && Path::new(&start.directory) != working_directory()? {
        let directory = &start.directory;
        return Err(CliError::Usage(format!(
            "the newest run, {id}, was started in {directory}; name the run that you mean"
        )));
    }
    let calls = choose_calls(&opened, arguments)?;
    let file = arguments.output.as_deref().map(|path| check_output(path, &calls)).transpose()?;
    let home = context.home()?;
    for list in ledger::earlier(&home) {
        say(format!("an earlier shrink may have left the objects that {} lists", list.display()));
    }
    let mut exit = Exit::code(0);
    let secrets = RecordedSecrets::of(&opened.run, &opened.folder, opened.is_bundle())?;
    for (position, &call) in calls.iter().enumerate() {
        let binary = binary(&opened, call, arguments)?;
        let mask = secrets.for_call(&opened.run, call);
        let shrunk = shrink::shrink(&Job {
            run: &opened.run,
            folder: &opened.folder,
            call,
            binary: &binary,
            is_bundle: opened.is_bundle(),
            consent: arguments.consent(),
            mask: &mask,
            home: &home,
            timeout: arguments.timeout,
            say: &|message| say(message),
        });
        // Of the calls that one crash cut off, most only happened to be open.
        let has_next = position + 1 < calls.len();
        let shrunk = match shrunk {
            Err(refusal @ ShrinkError::Refused { .. }) if has_next => {
                say(refusal);
                continue;
            }
            other => other?,
        };
        if has_next && matches!(shrunk.conclusion, Conclusion::DoesNotRepeat) && shrunk.ledger.fates().is_empty() {
            continue;
        }
        match arguments.format {
            output::Format::Text => output::write_styled(None, &report::text(&shrunk)),
            output::Format::Json => output::write_json(None, &report::json(&shrunk)),
        }?;
        if let Some(file) = &file {
            write_configuration(&opened, &shrunk, file)?;
        }
        exit = status(&shrunk);
        break;
    }
    Ok(exit)
}

fn choose_calls<'a>(opened: &'a Opened, arguments: &Arguments) -> Result<Vec<&'a Call>, CliError> {
    let run = &opened.run;
    if !run.start.recorded {
        return Err(RecordingError::Absent(run.id.clone()).into());
    }
    let mut calls = match &arguments.call {
        Some(id) => vec![find_call(run, id)?],
        None => failure::likeliest_calls(run),
    };
    let Some(&first) = calls.first() else {
        return Err(CliError::Usage(format!("no call failed in run {}, so there is nothing to shrink", run.id)));
    };
    calls.retain(|call| failed_call::check(run, call).is_ok());
    if calls.is_empty() {
        failed_call::check(run, first)?;
    }
    Ok(calls)
}

fn binary(opened: &Opened, call: &Call, arguments: &Arguments) -> Result<PathBuf, CliError> {
    // A stranger's bundle could name any program.
    let recorded = opened.run.launch_of(call).start.binary.as_ref().filter(|_| !opened.is_bundle());
    let Some(path) = arguments.against.clone().or(recorded.map(PathBuf::from)) else {
        return Err(CliError::Usage("name the provider's binary with --against".to_owned()));
    };
    let missing = || {
        CliError::Usage(format!("there is no file at `{}`; name the provider's binary with --against", path.display()))
    };
    std::path::absolute(&path).ok().filter(|path| path.is_file()).ok_or_else(missing)
}

/// Before the first try, so that no search is wasted.
fn check_output(path: &Path, calls: &[&Call]) -> Result<PathBuf, CliError> {
    if calls.iter().all(|call| call.rpc == Rpc::ReadResource) {
        return Err(CliError::Usage("a refresh sends a state, which no configuration can give; leave out -o".into()));
    }
    let file = if path.is_dir() { path.join("main.tf") } else { path.to_owned() };
    let holds_other_text = |text: String| !text.is_empty() && !text.starts_with(configuration::FIRST_WORDS);
    if file.is_file() && files::read_text(&file).map_or(true, holds_other_text) {
        return Err(CliError::Usage(format!(
            "{} exists, and shrink did not write it; name another file",
            file.display()
        )));
    }
    let folder = file.parent().unwrap_or(Path::new(""));
    files::ensure_folder(folder)
        .map_err(|error| CliError::Usage(format!("cannot make {}: {error}", folder.display())))?;
    Ok(file)
}

fn write_configuration(opened: &Opened, shrunk: &Shrunk, file: &Path) -> Result<(), CliError> {
    let Some(smallest) = shrunk.smallest.as_ref().filter(|_| shrunk.has_request()) else {
        say(format!("{} was not written, since no request was found to be the cause", file.display()));
        return Ok(());
    };
    let secrets = configuration::Secrets::of(&opened.run, &opened.folder, &shrunk.subject)?;
    let written = configuration::of(&opened.run, shrunk, smallest, secrets);
    output::write(Some(file), |out| out.write_all(written.text.as_bytes()))?;
    say(format!("wrote {}; it has only filler, and values that your configuration spells out", file.display()));
    if !written.variables.is_empty() {
        say(format!("it needs these variables: {}", written.variables.join(", ")));
    }
    Ok(())
}

fn status(shrunk: &Shrunk) -> Exit {
    match shrunk.conclusion {
        Conclusion::Stopped(Stop::Interrupted(signal)) => Exit::signal(signal),
        Conclusion::Stopped(Stop::Trouble(_)) => Exit::code(super::TROUBLE),
        Conclusion::Shrunk if !shrunk.ledger.has_leftover() => Exit::code(0),
        _ => Exit::code(1),
    }
}

//! `tfshim replay`.

use std::ffi::OsString;
use std::path::PathBuf;

use analysis::model::Launch;
use analysis::recording::Recording;
use facts::address::Address;
use facts::cli::Cli;
use os::environment::text_variable;
use os::exit::Exit;
use os::supervise::SpawnError;
use os::{files, threads};
use proxy::provider::Provider;
use proxy::provider::handshake::Endpoint;

use super::{CliError, Context, Opened, RUN_HELP, output};
use crate::messages::say;
use crate::replay::against::{self, Agreement, Comparison, Target};
use crate::replay::scratch_copy::ScratchCopy;
use crate::session::settings::{ReplaySettings, Settings};
use crate::session::{command, wrapper};
use crate::terraform::workdir;

const EXAMPLES: &str = "\
Examples:
  tfshim replay -- terraform apply -auto-approve
  tfshim replay crash.tfshim --against ./terraform-provider-tls";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES)]
#[command(group(clap::ArgGroup::new("mode").required(true).args(["command", "against", "attach"])))]
pub struct Arguments {
    #[arg(help = RUN_HELP)]
    run: Option<String>,
    /// Take as long over each answer as the provider did
    #[arg(long, conflicts_with_all = ["against", "attach"])]
    timing: bool,
    /// Print no summary
    #[arg(long, short, conflicts_with_all = ["against", "attach"])]
    quiet: bool,
    /// Send the recorded requests to this build of a provider, and compare its answers
    #[arg(long, value_name = "BINARY")]
    against: Option<PathBuf>,
    /// Like --against, for the provider that TF_REATTACH_PROVIDERS says is waiting in a debugger
    #[arg(long)]
    attach: bool,
    /// Which of the recorded providers that is [default: the one that its name suggests]
    #[arg(long, value_name = "ADDRESS", conflicts_with = "command")]
    provider: Option<String>,
    /// Also send the calls that change infrastructure
    #[arg(long, conflicts_with = "command")]
    allow_changes: bool,
    /// How long to wait for each answer
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = facts::units::parse_duration)]
    #[arg(conflicts_with = "command")]
    timeout: u64,
    #[arg(long, value_enum, default_value_t, conflicts_with = "command")]
    format: output::Format,
    /// Terraform or OpenTofu, with its arguments
    #[arg(last = true)]
    command: Vec<OsString>,
}

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    let opened = context.open_original(arguments.run.as_deref())?;
    match arguments.command.split_first() {
        Some((program, words)) => under_cli(context, &opened, arguments, program, words),
        None => against_provider(&opened, arguments),
    }
}

fn under_cli(
    context: &Context,
    opened: &Opened,
    arguments: &Arguments,
    program: &OsString,
    words: &[OsString],
) -> Result<Exit, CliError> {
    let copy = ScratchCopy::build(&opened.run, &opened.folder, program, words)?;
    let real =
        wrapper::find_real(program).ok_or_else(|| SpawnError::new(program, std::io::ErrorKind::NotFound.into()))?;
    let replay = ReplaySettings {
        run: opened.run.id.clone(),
        folder: opened.folder.clone(),
        command: copy.command,
        timing: arguments.timing,
    };
    let settings = Settings {
        quiet: arguments.quiet,
        long_call: Some(opened.run.start.thresholds.long_call),
        slow_start: Some(opened.run.start.thresholds.slow_start),
        replay: Some(replay),
        ..Settings::default()
    };
    let run = crate::session::run::OpenRun::begin(context.home(), settings, program, words)
        .map_err(crate::replay::scratch_copy::CopyError::Io)?;
    let prepared = copy.prepare(&run.session, &real)?;
    if !arguments.quiet {
        say(format!("replaying the configuration and state of {} as they were recorded", copy.origin().display()));
    }
    if copy.is_serial && !arguments.quiet {
        say("replaying one resource at a time, because some were sent the same request and got different answers");
    }
    let cli = Cli::named(program.as_ref()).unwrap_or(Cli::Terraform);
    Ok(super::run::follow(context, run, |run| command::replay(&run.session, cli, prepared, copy.folder())))
}

fn against_provider(opened: &Opened, arguments: &Arguments) -> Result<Exit, CliError> {
    let run = &opened.run;
    let (target, name) = target(arguments).map_err(CliError::Usage)?;
    let launches = choose_launches(&run.launches, arguments.provider.as_deref(), &name).map_err(CliError::Usage)?;
    let recording =
        Recording::read(&opened.folder, run, |call| launches.iter().any(|launch| launch.index == call.launch))?;
    let comparison = Comparison {
        run,
        recording: &recording,
        target: &target,
        allow_changes: arguments.allow_changes,
        timeout: arguments.timeout,
    };
    let runtime = threads::runtime().map_err(super::export::Error::Runtime)?;
    let mut verdicts = Vec::new();
    let mut outcome = Ok(());
    for launch in launches {
        outcome = runtime.block_on(comparison.replay(launch, &mut verdicts));
        let debugger_is_gone = matches!(target, Target::Attached(_)) && has(&verdicts, Agreement::Crashed);
        if outcome.is_err() || debugger_is_gone {
            break;
        }
    }
    match arguments.format {
        _ if outcome.is_err() && verdicts.is_empty() => {}
        output::Format::Text => output::write_styled(None, &crate::replay::report::text(&verdicts))?,
        output::Format::Json => output::write_json(None, &serde_json::json!({ "format": 1, "calls": verdicts }))?,
    }
    if opened.is_bundle() && has(&verdicts, Agreement::Different) {
        say("a bundle's strings are stand-ins, which can cause a difference by themselves; its author can keep the \
             real ones with `bundle --keep ATTRIBUTE`");
    }
    outcome.map_err(|error| CliError::Usage(error.to_failure().message))?;
    Ok(Exit::code(has(&verdicts, Agreement::Crashed).into()))
}

fn has(verdicts: &[against::Verdict], result: Agreement) -> bool {
    verdicts.iter().any(|verdict| verdict.result == result)
}

/// With the name of its program.
fn target(arguments: &Arguments) -> Result<(Target, String), String> {
    const NO_DEBUGGER: &str =
        "--attach needs TF_REATTACH_PROVIDERS, as a provider prints it when it is started with -debug";
    let Some(binary) = &arguments.against else {
        return attached_target(arguments.provider.as_deref()).ok_or(NO_DEBUGGER.to_owned());
    };
    match std::path::absolute(binary) {
        Ok(path) if path.is_file() => Ok((Target::Binary(path), files::name(binary).to_owned())),
        _ => Err(format!("there is no file at `{}`", binary.display())),
    }
}

fn attached_target(wanted: Option<&str>) -> Option<(Target, String)> {
    let text = text_variable("TF_REATTACH_PROVIDERS")?;
    let waiting: serde_json::Map<_, _> = serde_json::from_str(text.trim_matches('\'')).ok()?;
    let is_meant = |source: &str| waiting.len() == 1 || wanted.is_none_or(|wanted| source.ends_with(wanted));
    let (source, found) = waiting.iter().find(|(source, _)| is_meant(source))?;
    let address = found["Addr"]["String"].as_str()?.to_owned();
    let endpoint = if found["Addr"]["Network"] == "tcp" { Endpoint::Tcp(address) } else { Endpoint::Unix(address) };
    let protocol = if found["ProtocolVersion"] == 6 { 6 } else { 5 };
    let program = format!("terraform-provider-{}", source.rsplit('/').next()?);
    Some((Target::Attached(Provider::attached(protocol, endpoint)), program))
}

fn choose_launches<'a>(launches: &'a [Launch], wanted: Option<&str>, program: &str) -> Result<Vec<&'a Launch>, String> {
    let recorded: std::collections::BTreeSet<_> =
        launches.iter().filter_map(|launch| Address::parse(&launch.start.provider, Cli::Terraform)).collect();
    let is_meant = |address: &&Address| match wanted {
        Some(wanted) => address.is_meant_by(wanted),
        None => {
            workdir::is_program_name(program, address)
                || (recorded.len() == 1 && !program.starts_with("terraform-provider-"))
        }
    };
    match recorded.iter().filter(is_meant).collect::<Vec<_>>()[..] {
        [only] => Ok(launches.iter().filter(|launch| launch.start.provider == only.to_string()).collect()),
        _ if recorded.is_empty() => Err("the run launched no provider, so it has no request to send".to_owned()),
        _ => Err(format!(
            "say with --provider which recorded provider that is: {}",
            recorded.iter().map(Address::to_string).collect::<Vec<_>>().join(", ")
        )),
    }
}

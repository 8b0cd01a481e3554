//! `tfshim run`, `tfshim terraform` and `tfshim tofu`.

use std::ffi::OsString;
use std::io::Write as _;

use analysis::{findings, report};
use journal::Loss;
use journal::ids::RunId;
use os::exit::Exit;
use os::scratch;
use os::supervise::{self, SpawnError};
use protocol::cli::Cli;
use terraform::invocation::Invocation;
use text::{describe, shell_word};

use super::options::Options;
use super::{CliError, Context, hints};
use crate::follower::{Followed, Follower};
use crate::messages::say;
use crate::session::run::{OpenRun, plain_command};

const EXAMPLES: &str = "\
Examples:
  tfshim run -- terraform apply
  tfshim run --provider aws -- terragrunt run --all plan
  tfshim run --api -- terraform apply
  tfshim run --fault reset=INTERNAL_ERROR,rpc=ApplyResourceChange,over=16KiB -- terraform apply
  tfshim run --provider aws=./terraform-provider-aws -- tofu plan";

const VARIABLES: &str = "Each option is also a variable: TFSHIM_ and its name in capitals, such as TFSHIM_QUIET=1.";

#[derive(clap::Args)]
#[command(before_help = EXAMPLES, after_help = VARIABLES)]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    /// Terraform, OpenTofu, or any program that starts them
    #[arg(required = true, trailing_var_arg = true, value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// `command` begins with the name of the CLI.
pub(super) fn short(context: &Context, cli: Cli, command: Vec<OsString>) -> Result<Exit, CliError> {
    if let Some(hint) = command.iter().find_map(|word| hints::misplaced_option(word.to_str()?, cli.program())) {
        return Err(CliError::Usage(hint));
    }
    run(context, Arguments { options: Options::default(), command })
}

pub(super) fn run(context: &Context, Arguments { options, command }: Arguments) -> Result<Exit, CliError> {
    let (program, arguments) = command.split_first().ok_or_else(|| CliError::Usage("name a command to run".into()))?;
    let may_apply = Cli::named(program.as_ref()).is_none() || Invocation::parse(arguments).may_apply();
    let settings = options.into_settings(may_apply).map_err(CliError::Usage)?;
    match OpenRun::begin(context.home(), settings, program, arguments) {
        Ok(run) => Ok(follow(context, run, |run| run.execute(program, arguments))),
        Err(error) => {
            say(format!(
                "the command runs untraced, because no temporary folder can be made ({}); check TMPDIR",
                error.kind()
            ));
            Ok(supervise::run(plain_command(program, arguments)).unwrap_or_else(report_failure))
        }
    }
}

fn report_failure(error: SpawnError) -> Exit {
    say(describe(&error));
    error.exit()
}

/// Gives notices while `execute` runs, and the summary after it.
pub(super) fn follow(
    context: &Context,
    mut run: OpenRun,
    execute: impl FnOnce(&OpenRun) -> Result<Exit, SpawnError>,
) -> Exit {
    run.session.announcements().into_iter().for_each(say);
    let follower = Follower::start(&run.session, &run.trace_id, say);
    let outcome = execute(&run);
    let started = outcome.is_ok();
    let exit = outcome.unwrap_or_else(report_failure);
    run.end(exit);
    if started {
        // Nothing that goes wrong with the summary may change the command's exit status.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| conclude(context, &run, follower)));
    }
    run.tidy_up();
    exit
}

fn conclude(context: &Context, open: &OpenRun, follower: Follower) {
    let mut followed = match follower.finish() {
        Ok(followed) => followed,
        Err(error) => return say(describe(&error)),
    };
    if let Some(scratch) = &open.session.scratch {
        followed.run.losses.extend(Loss::marked_in(scratch));
    }
    let run = &followed.run;
    // These come first, so that the summary's answer is the last thing on the screen.
    losses(&followed, open.not_kept.as_deref()).into_iter().for_each(say);
    let settings = &open.session.settings;
    // If nothing was traced, the summary says why.
    if settings.quiet || !run.launches.is_empty() {
        hints::unmatched_providers(settings, run).into_iter().for_each(say);
    }
    if !settings.quiet {
        let hint = open.not_kept.is_none().then(|| report_command(context, &run.id));
        if !run.launches.is_empty()
            && let Some(trouble) = scratch::socket_trouble()
        {
            say(format!("TMPDIR {trouble}, so tfshim used another; without tfshim, providers will not start"));
        }
        let summary = report::summary::of(run, &findings::of(run), hint.as_deref());
        let _ = write!(anstream::stderr(), "\n{summary}");
    }
}

/// The hint must also work in a shell that lacks the option.
fn report_command(context: &Context, run: &RunId) -> String {
    match &context.home {
        Some(home) if os::environment::variable(super::options::HOME).as_deref() != Some(home.as_os_str()) => {
            format!("tfshim report {run} --home {}", shell_word(&home.to_string_lossy()))
        }
        _ => format!("tfshim report {run}"),
    }
}

/// One line for each kind of loss. These are said even under `--quiet`.
pub fn losses(followed: &Followed, not_kept: Option<&str>) -> Vec<String> {
    let mut lines = Vec::new();
    let mut remedy = format!("send the trace later with `tfshim export {}`", followed.run.id);
    if let Some(reason) = not_kept {
        lines.push(format!("this run was not kept, because {reason}; choose another --home next time"));
        remedy = "they cannot be sent later".to_owned();
    }
    if let Some(loss) = report::loss_line(&followed.run) {
        lines.push(loss);
    }
    lines.extend(followed.shortfalls.iter().map(|shortfall| format!("{shortfall}; {remedy}")));
    lines
}

//! `tfshim replay --against` and `--attach`.

use std::sync::Arc;

use analysis::model::{Call, Launch, Run};
use analysis::recording::{self, Recording};
use journal::ids::ApiSource;
use os::confinement::Confinement;
use os::exit::Exit;
use os::threads;
use proxy::api::offline::RecordedApi;
use proxy::provider::{Network, StandaloneSettings};
use reproduce::replay::against::{Agreement, LaunchReplay, Results, Target};
use reproduce::replay::permission::{Permission, Request};
use reproduce::replay::reproduction::Reproduction;
use reproduce::replay::secrets::RecordedSecrets;
use reproduce::replay::{failure, report, running_provider};
use reproduce::snapshot::environment::Digests;
use text::describe;

use super::{Arguments, STOP_BISECTING, target};
use crate::cli::show::find_call;
use crate::cli::{CliError, Context, Opened, output};
use crate::messages::say;

pub fn run(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    match replay(context, arguments) {
        Err(CliError::CannotStart(reason)) if arguments.bisect => {
            let reproduction = Reproduction::CannotTell(reason);
            print(arguments, &Results::default(), &reproduction)?;
            Ok(Exit::code(reproduction.bisect_status()))
        }
        Err(error) if arguments.bisect => {
            say(describe(&error));
            Ok(Exit::code(STOP_BISECTING))
        }
        other => other,
    }
}

fn replay(context: &Context, arguments: &Arguments) -> Result<Exit, CliError> {
    if arguments.timing && !arguments.offline {
        return Err(CliError::Usage("with --against, --timing is for the API's answers; add --offline".to_owned()));
    }
    let opened = context.open_original(arguments.run.as_deref())?;
    let run = &opened.run;
    let (target, name) = target::choose(arguments).map_err(CliError::CannotStart)?;
    let only = arguments.call.as_deref().map(|id| find_call(run, id)).transpose()?;
    let launches = match only {
        Some(call) => vec![run.launch_of(call)],
        None => target::launches(&run.launches, arguments.provider.as_deref(), &name).map_err(CliError::Usage)?,
    };
    let recording =
        Recording::read(&opened.folder, run, |call| launches.iter().any(|launch| launch.index == call.launch))?;
    let permission = decide_permission(arguments, &opened)?;
    if permission.is_offline {
        warn_of_unrecorded_requests(run, &launches);
    } else if arguments.allow_changes && !arguments.attach {
        warn_of_other_variables(context, &opened, &launches);
    }
    let mut sent = launches.iter().flat_map(|launch| run.calls_of(launch));
    let seeks_failure =
        |call: &Call| failure::has_failed(run, call) && only.is_none_or(|only| only.index == call.index);
    if arguments.bisect && !sent.any(seeks_failure) {
        return Err(CliError::Usage("no call that would be sent had failed, so --bisect has nothing to seek".into()));
    }

    let secrets = RecordedSecrets::of(run, &opened.folder, opened.is_bundle())?;
    let runtime = threads::runtime().map_err(CliError::Runtime)?;
    let mut results = Results::default();
    let mut started = Ok(());
    for launch in launches {
        let comparison = LaunchReplay {
            run,
            launch,
            recording: &recording,
            secrets: &secrets,
            target: &target,
            settings: settings(&permission, arguments, &opened, launch)?,
            permission: &permission,
            only,
            has_stand_ins: opened.is_bundle(),
            timeout: arguments.timeout,
        };
        started = runtime.block_on(comparison.replay(&mut results)).map_err(|error| error.to_failure().message);
        let debugger_is_gone = matches!(target, Target::Attached(_)) && has(&results, Agreement::Crashed);
        if started.is_err() || debugger_is_gone {
            break;
        }
    }
    conclude(arguments, &opened, &results, started)
}

fn conclude(
    arguments: &Arguments,
    opened: &Opened,
    results: &Results,
    started: Result<(), String>,
) -> Result<Exit, CliError> {
    let reproduction = match (Reproduction::of(&results.calls), &started) {
        (_, Err(reason)) if results.verdicts.is_empty() => return Err(CliError::CannotStart(reason.clone())),
        (Reproduction::Passes(_), Err(reason)) => Reproduction::CannotTell(reason.clone()),
        (reproduction, _) => reproduction,
    };
    let is_reproduced = matches!(reproduction, Reproduction::FailsAsRecorded(_));
    if opened.is_bundle() && has(results, Agreement::Different) && !is_reproduced {
        say("a bundle's strings are stand-ins, which can cause a difference by themselves; its author can keep the \
             real ones with `bundle --keep ATTRIBUTE`");
    }
    print(arguments, results, &reproduction)?;
    if arguments.bisect {
        return Ok(Exit::code(reproduction.bisect_status()));
    }
    started.map_err(CliError::CannotStart)?;
    Ok(Exit::code(has(results, Agreement::Crashed).into()))
}

fn print(arguments: &Arguments, results: &Results, reproduction: &Reproduction) -> Result<(), CliError> {
    Ok(match arguments.format {
        output::Format::Text => output::write_styled(None, &report::text(&results.verdicts, reproduction)),
        output::Format::Json => output::write_json(None, &report::json(&results.verdicts, reproduction)),
    }?)
}

fn has(results: &Results, result: Agreement) -> bool {
    results.verdicts.iter().any(|verdict| verdict.result == result)
}

fn decide_permission(arguments: &Arguments, opened: &Opened) -> Result<Permission, CliError> {
    let request = Request {
        is_bundle: opened.is_bundle(),
        is_offline: arguments.offline,
        is_attached: arguments.attach,
        allows_changes: arguments.allow_changes,
    };
    let permission = Permission::decide(request, Confinement::check).map_err(CliError::Usage)?;
    permission.notice.iter().for_each(say);
    Ok(permission)
}

fn settings(
    permission: &Permission,
    arguments: &Arguments,
    opened: &Opened,
    launch: &Launch,
) -> Result<StandaloneSettings, CliError> {
    let network = if permission.is_offline {
        let exchanges = recording::api::exchanges(&opened.folder, &opened.run, launch)?;
        Network::Recorded(Arc::new(RecordedApi::new(exchanges, opened.is_bundle(), arguments.timing)))
    } else if opened.run.start.connect_to.is_empty() {
        Network::Direct
    } else {
        running_provider::recorded_proxy(&opened.run)
    };
    let confinement = permission.confinement;
    Ok(StandaloneSettings { confinement, ..StandaloneSettings::new(&launch.start.provider, network) })
}

fn warn_of_unrecorded_requests(run: &Run, launches: &[&Launch]) {
    let mut requests = run.api().filter(|request| launches.iter().any(|launch| launch.index == request.launch));
    let Some(missed) = requests.find(|request| request.id.source != ApiSource::Proxy) else { return };
    let remedy = if run.start.intercepts_api {
        "they did not pass the proxy; give the server a name with --connect-to, and record again"
    } else {
        "the run had no --api; record it again with --record --api"
    };
    say(format!("the requests to {} are not in the recording, since {remedy}", missed.server()));
}

fn warn_of_other_variables(context: &Context, opened: &Opened, launches: &[&Launch]) {
    let differences = || {
        let then = Digests::read(&opened.folder, launches.first()?.number)?;
        then.differences(&Digests::of(std::env::vars_os(), &context.home().ok()?.lasting_key()?))
    };
    if let Some(differences) = differences().filter(|differences| !differences.is_empty()) {
        say(format!("the calls go to the account of today's environment, in which {}", differences.join(", ")));
    }
}

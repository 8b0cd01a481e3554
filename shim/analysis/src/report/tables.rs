//! The tables that the text and Markdown reports share. Each takes the most rows that it may have.

use facts::units::{duration, size};

use super::table::Table;
use crate::model::stats::{self, Spread, group_by, spreads, top};
use crate::model::wall_time::WallTime;
use crate::model::{Call, Outcome, Run};

const SPREAD: [&str; 5] = ["Calls", "Total", "p50", "p95", "Max"];

fn spread_cells(spread: Spread) -> impl Iterator<Item = String> {
    [spread.count.to_string()].into_iter().chain([spread.total, spread.p50, spread.p95, spread.max].map(duration))
}

fn or_unknown(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "?".to_owned())
}

fn provider_calls(run: &Run) -> impl Iterator<Item = &Call> {
    run.calls.iter().filter(|call| !call.is_go_plugins())
}

pub fn providers(run: &Run, most: usize) -> Table {
    let groups = group_by(&run.launches, |launch| launch.title()).into_iter().map(|(name, launches)| {
        let calls = launches.iter().flat_map(|launch| run.calls_of(launch)).filter(|call| !call.is_go_plugins());
        (name, launches.len(), Spread::of(calls.map(Call::duration)))
    });
    let rows = top(groups, most, |(.., spread)| spread.total)
        .into_iter()
        .map(|(name, launches, spread)| [name, launches.to_string()].into_iter().chain(spread_cells(spread)).collect());
    Table::new(&["Provider"], &[&["Launches"][..], &SPREAD].concat(), rows)
}

pub fn call_kinds(run: &Run, most: usize) -> Table {
    spread_table("Call kind", spreads(provider_calls(run), |call| call.rpc.as_str()), most)
}

pub fn types(run: &Run, most: usize) -> Table {
    let typed = provider_calls(run).filter(|call| call.subject.type_name.is_some());
    spread_table("Type", spreads(typed, |call| call.subject.type_name.as_deref().unwrap_or_default()), most)
}

fn spread_table(title: &'static str, spreads: Vec<(&str, Spread)>, most: usize) -> Table {
    let rows = spreads.into_iter().take(most);
    Table::new(
        &[title],
        &SPREAD,
        rows.map(|(name, spread)| [name.to_owned()].into_iter().chain(spread_cells(spread)).collect()),
    )
}

/// What the call was about, its kind and its id.
fn call_cells(run: &Run, call: &Call) -> Vec<String> {
    vec![
        call.target().unwrap_or(run.launch_of(call).provider()).to_owned(),
        format!("{}{}", call.rpc, if call.cached.is_some() { " (cached)" } else { "" }),
        call.id.clone(),
    ]
}

fn timed_calls<'a>(title: &'static str, run: &Run, calls: impl Iterator<Item = &'a Call>, most: usize) -> Table {
    let rows = top(calls, most, |call| call.duration()).into_iter();
    Table::new(
        &[title, "Call", "Id"],
        &["Time"],
        rows.map(|call| [call_cells(run, call), vec![duration(call.duration())]].concat()),
    )
}

pub fn slowest(run: &Run, most: usize) -> Table {
    timed_calls("Slowest", run, provider_calls(run).filter(|call| call.outcome != Outcome::Open), most)
}

pub fn open_calls(run: &Run, most: usize) -> Table {
    let title = if run.life.live { "Open now" } else { "Open at the end" };
    timed_calls(title, run, provider_calls(run).filter(|call| call.outcome == Outcome::Open), most)
}

pub fn largest(run: &Run, most: usize) -> Table {
    let sizes = provider_calls(run).filter_map(|call| Some((call, call.request()?.bytes, call.response()?.bytes)));
    let rows = top(sizes, most, |(_, request, response)| *request.max(response)).into_iter();
    let rows =
        rows.map(|(call, request, response)| [call_cells(run, call), vec![size(request), size(response)]].concat());
    Table::new(&["Largest", "Call", "Id"], &["Request", "Response"], rows)
}

pub fn launches(run: &Run, most: usize) -> Table {
    let rows = run.launches.iter().take(most).map(|launch| {
        let exit = launch.exit.map(|(_, exit)| exit);
        let ending = exit.and_then(|exit| exit.exit.signal_name().or(exit.exit.code.map(|code| code.to_string())));
        vec![
            launch.id(),
            launch.title(),
            or_unknown(launch.time_to_handshake().map(duration)),
            run.calls_of(launch).filter(|call| !call.is_go_plugins()).count().to_string(),
            or_unknown(launch.cpu().map(duration)),
            or_unknown(launch.peak_rss().map(size)),
            or_unknown(
                ending
                    .or(launch.life.live.then(|| "running".to_owned()))
                    .or(launch.stood_in_at.filter(|_| launch.pid.is_none()).map(|_| "not run".to_owned())),
            ),
        ]
    });
    Table::new(&["Launch", "Provider"], &["Start-up", "Calls", "CPU", "Peak RSS", "Exit"], rows)
}

/// Empty when the run is one command.
pub fn commands(run: &Run, most: usize) -> Table {
    let commands = run.commands.iter().filter(|_| run.commands.len() > 1);
    let rows = stats::top(commands, most, |command| command.life.duration()).into_iter().map(|command| {
        let directory = std::path::Path::new(&command.start.directory);
        let relative = directory.strip_prefix(&run.start.directory).unwrap_or(directory).display().to_string();
        let exit = command.life.exit.and_then(|exit| exit.shell_code()).map(|code| code.to_string());
        let place = if relative.is_empty() { ".".to_owned() } else { relative };
        vec![command.name(), place, duration(command.life.duration()), or_unknown(exit)]
    });
    Table::new(&["Command", "Directory"], &["Time", "Exit"], rows)
}

pub fn wall_time(run: &Run) -> Table {
    let share = |time: u64| format!("{:.0}%", time as f64 * 100.0 / run.life.duration().max(1) as f64);
    let rows = WallTime::of(run).parts().map(|(name, time)| vec![name.to_owned(), duration(time), share(time)]);
    Table::new(&["Wall time"], &["Time", "Share"], rows)
}

pub fn api(run: &Run, most: usize) -> Table {
    let name = |request: &&crate::model::ApiRequest| {
        format!("{}{}", request.name(), if request.start.tunnelled.is_some() { " (tunnel)" } else { "" })
    };
    let groups = group_by(run.api(), name).into_iter().map(|(name, requests)| {
        let failed = requests.iter().filter(|request| request.failure().is_some()).count();
        (name, failed, Spread::of(requests.iter().map(|request| request.duration())))
    });
    let rows = top(groups, most, |(.., spread)| spread.total).into_iter().map(|(name, failed, spread)| {
        vec![
            name,
            spread.count.to_string(),
            failed.to_string(),
            duration(spread.total),
            duration(spread.p50),
            duration(spread.max),
        ]
    });
    Table::new(&["API request"], &["Count", "Failed", "Total", "p50", "Max"], rows)
}

pub fn failed_requests(run: &Run, most: usize) -> Table {
    let rows = run.api().filter_map(|request| {
        let name = format!(
            "{}{}",
            request.name(),
            request.start.path.as_deref().filter(|_| request.start.operation.is_none()).unwrap_or_default()
        );
        let injected = if request.faults.is_empty() || request.was_cut_off() { "" } else { " (injected)" };
        Some(vec![
            name,
            format!("{}{injected}", request.failure()?),
            request.id.clone(),
            or_unknown(request.request_bytes().map(size)),
        ])
    });
    Table::new(&["Failed API request", "Ending", "Id"], &["Sent"], rows.take(most))
}

pub fn faults(run: &Run) -> Table {
    Table::new(
        &["Injected fault"],
        &["Fired"],
        run.faults().into_iter().map(|(rule, fired)| vec![rule.to_owned(), fired.to_string()]),
    )
}

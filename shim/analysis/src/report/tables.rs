//! The tables that the text and Markdown reports share. Each takes the most rows that it may have.

use journal::Outcome;
use text::units::{duration, size};

use super::table::Table;
use crate::model::stats::{Spread, group_by, top};
use crate::model::{ApiRequest, Call, Launch, LaunchIndex, Run, api_operations, spreads};

const SPREAD: [&str; 5] = ["Calls", "Total", "p50", "p95", "Max"];

fn with_spread(mut cells: Vec<String>, spread: Spread) -> Vec<String> {
    cells.push(spread.count.to_string());
    cells.extend([spread.total, spread.p50, spread.p95, spread.max].map(duration));
    cells
}

fn or_unknown(cell: Option<String>) -> String {
    cell.unwrap_or_else(|| "?".to_owned())
}

pub fn providers(run: &Run, most: usize) -> Table {
    let mut groups = Vec::new();
    for (name, launches) in group_by(&run.launches, |launch| launch.title()) {
        let calls = launches.iter().flat_map(|launch| run.provider_calls_of(launch));
        groups.push((vec![name, launches.len().to_string()], Spread::of(calls.map(Call::duration))));
    }
    let busiest = top(groups, most, |(_, spread)| spread.total);
    let rows = busiest.into_iter().map(|(cells, spread)| with_spread(cells, spread));
    Table::new(&["Provider"], &[&["Launches"][..], &SPREAD].concat(), rows)
}

pub fn call_kinds(run: &Run, most: usize) -> Table {
    spread_table("Call kind", spreads(run.provider_calls(), Call::rpc_name), most)
}

pub fn types(run: &Run, most: usize) -> Table {
    let typed = run.provider_calls().filter(|call| call.type_name().is_some());
    spread_table("Type", spreads(typed, |call| call.type_name().unwrap_or_default()), most)
}

fn spread_table(title: &'static str, spreads: Vec<(&str, Spread)>, most: usize) -> Table {
    let rows = spreads.into_iter().take(most).map(|(name, spread)| with_spread(vec![name.to_owned()], spread));
    Table::new(&[title], &SPREAD, rows)
}

/// Its time alone would read as that of a call that the provider finished.
pub fn rpc_with_ending(run: &Run, call: &Call) -> String {
    let ending = match call.outcome {
        _ if call.cached.is_some() => " (cached)",
        _ if run.was_interrupted(call) => " (interrupted)",
        Outcome::Lost | Outcome::Cancelled => " (cut off)",
        _ if call.failed() => " (failed)",
        _ => "",
    };
    format!("{}{ending}", call.rpc_name())
}

/// Says which directory each row belongs to, if there are several.
fn with_directories(run: &Run, table: Table, launches: impl Iterator<Item = LaunchIndex>) -> Table {
    if !run.has_several_directories() {
        return table;
    }
    let directory =
        |launch| or_unknown(run.directory_of(launch).map(|directory| run.short_directory(directory).to_owned()));
    table.with_first("Directory", launches.map(directory))
}

/// What the call was about, its kind and its id, and then the figures.
fn call_row(run: &Run, call: &Call, figures: &[String]) -> Vec<String> {
    let target = call.target().unwrap_or(run.launch_of(call).provider());
    let mut cells = vec![target.to_owned(), rpc_with_ending(run, call), call.id.to_string()];
    cells.extend_from_slice(figures);
    cells
}

fn timed_calls<'a>(title: &'static str, run: &Run, calls: impl Iterator<Item = &'a Call>, most: usize) -> Table {
    let longest = top(calls, most, |call| call.duration());
    let rows = longest.iter().map(|call| call_row(run, call, &[duration(call.duration())]));
    let table = Table::new(&[title, "Call", "Id"], &["Time"], rows);
    with_directories(run, table, longest.iter().map(|call| call.launch))
}

pub fn slowest(run: &Run, most: usize) -> Table {
    timed_calls("Slowest", run, run.provider_calls().filter(|call| call.outcome != Outcome::Open), most)
}

pub fn open_calls(run: &Run, most: usize) -> Table {
    let title = if run.life.live { "Open now" } else { "Open at the end" };
    timed_calls(title, run, run.provider_calls().filter(|call| call.outcome == Outcome::Open), most)
}

pub fn largest(run: &Run, most: usize) -> Table {
    let ended = run.provider_calls().filter(|call| call.end.is_some());
    let mut rows = Vec::new();
    let largest = top(ended, most, |call| call.larger_body_bytes().unwrap_or(0));
    for call in &largest {
        let sizes = [call.request(), call.response()].map(|traffic| size(traffic.unwrap_or_default().bytes));
        rows.push(call_row(run, call, &sizes));
    }
    let table = Table::new(&["Largest", "Call", "Id"], &["Request", "Response"], rows);
    with_directories(run, table, largest.iter().map(|call| call.launch))
}

pub fn launches(run: &Run, most: usize) -> Table {
    let rows = run.launches.iter().take(most).map(|launch| {
        vec![
            launch.id(),
            launch.title(),
            or_unknown(launch.time_to_handshake().map(duration)),
            run.provider_calls_of(launch).count().to_string(),
            or_unknown(launch.cpu().map(duration)),
            or_unknown(launch.peak_rss().map(size)),
            or_unknown(launch_ending(launch)),
        ]
    });
    let table = Table::new(&["Launch", "Provider"], &["Start-up", "Calls", "CPU", "Peak RSS", "Exit"], rows);
    with_directories(run, table, run.launches.iter().map(|launch| launch.index))
}

fn launch_ending(launch: &Launch) -> Option<String> {
    let exit = launch.provider_exit().unwrap_or_default().exit;
    if let Some(signal) = exit.signal_name() {
        Some(signal)
    } else if let Some(code) = exit.code {
        Some(code.to_string())
    } else if launch.life.live {
        Some("running".to_owned())
    } else if launch.stood_in_at.is_some() && launch.pid.is_none() {
        Some("not run".to_owned())
    } else {
        None
    }
}

/// Empty when the run is one command.
pub fn commands(run: &Run, most: usize) -> Table {
    let most = if run.commands.len() > 1 { most } else { 0 };
    let mut rows = Vec::new();
    for command in top(&run.commands, most, |command| command.life.duration()) {
        let place = run.short_directory(&command.start.directory).to_owned();
        let exit = command.life.exit.and_then(|exit| exit.shell_code()).map(|code| code.to_string());
        rows.push(vec![command.name(), place, duration(command.life.duration()), or_unknown(exit)]);
    }
    Table::new(&["Command", "Directory"], &["Time", "Exit"], rows)
}

/// The operations that took longest, and the most frequent in any case.
pub fn api(run: &Run, most: usize) -> Table {
    let name =
        |request: &&ApiRequest| request.name() + if request.start.tunnelled.is_some() { " (tunnel)" } else { "" };
    let mut groups = Vec::new();
    for (name, requests) in group_by(run.api(), name) {
        let number_of = |holds: fn(&ApiRequest) -> bool| requests.iter().filter(|request| holds(request)).count();
        let spread = Spread::of(requests.iter().map(|request| request.duration()));
        let mut cells = vec![name];
        let counts = [spread.count, number_of(ApiRequest::is_error), number_of(ApiRequest::is_unanswered)];
        cells.extend(counts.map(|count| count.to_string()));
        cells.extend([spread.total, spread.p50, spread.max].map(duration));
        groups.push((cells, spread));
    }
    let mut groups = top(groups, usize::MAX, |(_, spread)| spread.total);
    let most_frequent = (0..groups.len()).rev().max_by_key(|&position| groups[position].1.count);
    if let Some(position) = most_frequent.filter(|&position| position >= most) {
        groups.swap(position, most.saturating_sub(1));
    }
    let rows = groups.into_iter().take(most).map(|(cells, _)| cells);
    Table::new(&["API request"], &["Count", "Failed", "No answer", "Total", "p50", "Max"], rows)
}

/// It has every one, since a policy that is made from it must lack none.
pub fn api_operations(run: &Run) -> Table {
    let mut rows = Vec::new();
    for ((provider, user), operations) in api_operations::of(run) {
        let counted: Vec<_> = operations.iter().map(|(name, uses)| format!("{name} ({})", uses.count)).collect();
        rows.push(vec![user.title(provider), counted.join(", ")]);
    }
    Table::new(&["Type", "API operations (requests)"], &[], rows)
}

pub fn failed_requests(run: &Run, most: usize) -> Table {
    let failed = run.api().filter_map(|request| Some((request.launch, failed_request_row(request)?)));
    let (launches, rows): (Vec<_>, Vec<_>) = failed.take(most).unzip();
    let table = Table::new(&["Failed API request", "Ending", "Id"], &["Sent"], rows);
    with_directories(run, table, launches.into_iter())
}

fn failed_request_row(request: &ApiRequest) -> Option<Vec<String>> {
    let mut ending = request.failure()?;
    // The ending of one that was cut off already says by whom.
    if !request.faults.is_empty() && !request.was_cut_off() {
        ending += " (injected)";
    }
    let mut name = request.name();
    if request.start.operation.is_none() {
        name += request.start.path.as_deref().unwrap_or_default();
    }
    Some(vec![name, ending, request.id.to_string(), or_unknown(request.request_bytes().map(size))])
}

pub fn faults(run: &Run) -> Table {
    let rows = run.faults().into_iter().map(|(rule, fired)| vec![rule.to_owned(), fired.to_string()]);
    Table::new(&["Injected fault"], &["Fired"], rows)
}

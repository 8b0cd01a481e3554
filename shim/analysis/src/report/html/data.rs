//! What the page's script is given. `run.js` declares the same shape. Times are microseconds since the run began.

use std::collections::HashMap;

use facts::event::CallEnd;
use facts::ids::CallId;
use serde::Serialize;
use serde_json::{Value, json};

use crate::findings::{Finding, stack};
use crate::model::wall_time::WallTime;
use crate::model::{ApiRequest, Call, Launch, LaunchIndex, Run, critical_path};
use crate::report::text::{ending, headline};
use crate::report::{notes, time_tables};

#[derive(Serialize)]
pub struct Data<'a> {
    overview: Value,
    launches: Vec<Value>,
    names: Vec<&'a str>,
    calls: Vec<CallRow>,
    requests: Vec<Value>,
}

/// A flat list and not an object, and names as positions in `names`, so that 100,000 of them are quick to parse.
#[derive(Serialize)]
struct CallRow(CallId, LaunchIndex, usize, usize, usize, usize, u64, u64, Option<[u64; 10]>, Option<Box<Value>>);

#[derive(Default)]
struct Names<'a> {
    list: Vec<&'a str>,
    positions: HashMap<&'a str, usize>,
}

impl<'a> Names<'a> {
    fn position_of(&mut self, name: &'a str) -> usize {
        *self.positions.entry(name).or_insert_with(|| {
            self.list.push(name);
            self.list.len() - 1
        })
    }
}

pub fn of<'a>(run: &'a Run, findings: &[Finding]) -> Data<'a> {
    let mut names = Names::default();
    let calls = run.shown_calls().map(|call| call_row(run, call, &mut names)).collect();
    Data {
        overview: overview(run, findings),
        launches: run.launches.iter().map(|each| launch(run, each)).collect(),
        calls,
        names: names.list,
        requests: run.api().map(|each| request(run, each)).collect(),
    }
}

fn call_row<'a>(run: &Run, call: &'a Call, names: &mut Names<'a>) -> CallRow {
    CallRow(
        call.id,
        call.launch,
        names.position_of(call.rpc_name()),
        names.position_of(call.type_name().unwrap_or_default()),
        names.position_of(call.address.as_deref().or(call.resource.as_deref()).unwrap_or_default()),
        names.position_of(call.outcome.key()),
        run.offset(call.from),
        call.duration(),
        call.end.as_deref().map(figures),
        remarks(run, call),
    )
}

fn figures(CallEnd { request, response, first_byte, .. }: &CallEnd) -> [u64; 10] {
    [
        request.bytes,
        request.messages,
        request.frames,
        request.largest_frame,
        response.bytes,
        response.messages,
        response.frames,
        response.largest_frame,
        first_byte.unwrap_or(0),
        request.stalled.saturating_add(response.stalled),
    ]
}

/// Most calls have none.
fn remarks(run: &Run, call: &Call) -> Option<Box<Value>> {
    let was_interrupted = run.was_interrupted(call);
    let is_plain = call.diagnostics().is_empty() && call.faults.is_empty() && call.cached.is_none();
    if is_plain && !call.failed() && !was_interrupted {
        return None;
    }
    Some(Box::new(json!({
        "failure": call.failure(),
        "diagnostics": call.diagnostics(),
        "injected": run.rules(&call.faults),
        "cached": call.cached.is_some(),
        "interrupted": was_interrupted,
    })))
}

fn overview(run: &Run, findings: &[Finding]) -> Value {
    let last_failed = run.commands.last().map_or(run.life.failed(), |command| command.failed());
    json!({
        "id": run.id,
        "command": run.start.command,
        "started": os::clock::timestamp(run.life.from),
        "duration": run.life.duration(),
        "ending": ending(run),
        "failed": !run.life.live && (!run.life.ended || last_failed),
        "running": run.life.live,
        "headline": headline(run),
        "versions": notes::versions(run),
        "notes": notes::all(run),
        "wallTime": WallTime::of(run).parts(),
        "criticalPath": critical_path_rows(run),
        "findings": findings.iter().map(|each| finding(run, each)).collect::<Value>(),
    })
}

/// The first is the heading. There are none where the path is not known.
fn critical_path_rows(run: &Run) -> Vec<Vec<String>> {
    let table = time_tables::critical_path(run, &critical_path::of(run), 12);
    if table.rows.is_empty() {
        return Vec::new();
    }
    let mut rows = vec![table.columns.iter().map(|(name, _)| (*name).to_owned()).collect()];
    rows.extend(table.rows);
    rows
}

fn finding(run: &Run, finding: &Finding) -> Value {
    json!({
        "kind": finding.kind.name(),
        "level": finding.level,
        "summary": finding.summary,
        "evidence": notes::evidence(run, finding),
        "advice": finding.advice,
        "launches": finding.launches,
        "calls": finding.calls.iter().map(|&call| run.calls[call].id).collect::<Vec<_>>(),
    })
}

fn launch(run: &Run, launch: &Launch) -> Value {
    let samples: Vec<_> = launch.samples.iter().map(|(at, sample)| [run.offset(*at), sample.cpu, sample.rss]).collect();
    json!({
        "id": launch.id(),
        "title": launch.title(),
        "purpose": format!("{:?}", run.purpose(launch)).to_lowercase(),
        "phase": launch.phase.and_then(|phase| run.phases[phase].name()),
        "directory": run.directory_of(launch.index).filter(|_| run.has_several_directories()).map(|it| run.short_directory(it)),
        "from": run.offset(launch.life.from),
        "ready": run.offset(launch.start_up().1),
        "until": run.offset(launch.life.until),
        "exit": launch.provider_exit().map(|exit| exit.exit.to_string()),
        "cpu": launch.cpu(),
        "peak": launch.peak_rss(),
        "failure": launch.failure(),
        "injected": run.rules(&launch.faults),
        "crash": launch.crash.as_deref().map(crash_lines),
        "samples": samples,
    })
}

/// Each line, with whether it is in the provider's own code.
fn crash_lines(crash: &str) -> Vec<(&str, bool)> {
    let frames = stack::frames(crash);
    let first_own = stack::first_own(&frames).map(|frame| frame.function);
    let mut is_own = false;
    let mut lines = Vec::new();
    for line in crash.lines() {
        // A frame's second line, with its file, goes with its first.
        if !line.starts_with('\t') {
            let function = stack::function(line);
            is_own = facts::go_code::is_providers(function) || first_own == Some(function);
        }
        lines.push((line, is_own));
    }
    lines
}

fn request(run: &Run, request: &ApiRequest) -> Value {
    json!([
        request.launch,
        request.call.map(|call| run.calls[call].id),
        request.name(),
        request.start.path,
        run.offset(request.from),
        request.duration(),
        request.request_bytes(),
        request.result(),
        request.failure().is_some(),
        !request.faults.is_empty(),
    ])
}

//! What the page's script is given. `run.js` declares the same shape. Times are microseconds since the run began.

use serde::Serialize;
use serde_json::{Value, json};

use super::rows::Rows;
use crate::findings::{Finding, stack};
use crate::model::critical_path::{self, PathStep};
use crate::model::wall_time::WallTime;
use crate::model::{CallIndex, Launch, RequestIndex, Run};
use crate::report::terminal::{ending, headline};
use crate::report::{notes, tables, time_tables};

#[derive(Serialize)]
pub struct Data<'a> {
    overview: Value,
    findings: Vec<Value>,
    launches: Vec<Value>,
    rows: Rows<'a>,
}

pub fn of<'a>(run: &'a Run, findings: &[Finding]) -> Data<'a> {
    let path = critical_path::of(run);
    Data {
        overview: overview(run, &path),
        findings: findings.iter().map(|each| finding(run, each)).collect(),
        launches: run.launches.iter().map(|each| launch(run, each)).collect(),
        rows: Rows::of(run, &path),
    }
}

fn overview(run: &Run, path: &[PathStep]) -> Value {
    let last_failed = run.commands.last().map_or(run.life.failed(), |command| command.failed());
    json!({
        "id": run.id,
        "command": run.start.command,
        "started": os::clock::rfc3339(run.life.from),
        "duration": run.life.duration(),
        "ending": ending(run),
        "failed": !run.life.live && (!run.life.ended || last_failed),
        "running": run.life.live,
        "headline": headline(run),
        "versions": run.versions(),
        "notes": notes::all(run),
        "wallTime": WallTime::of(run).parts(),
        "criticalPath": with_heading(time_tables::critical_path(run, path, 12)),
        "operations": with_heading(tables::api_operations(run)),
    })
}

/// Nothing for a table with no rows.
fn with_heading(table: crate::report::table::Table) -> Vec<Vec<String>> {
    if table.rows.is_empty() {
        return Vec::new();
    }
    let mut rows = vec![table.columns.iter().map(|(name, _)| (*name).to_owned()).collect()];
    rows.extend(table.rows);
    rows
}

fn finding(run: &Run, finding: &Finding) -> Value {
    let ids = |calls: &[CallIndex], requests: &[RequestIndex]| {
        let of_calls = calls.iter().map(|&call| run.calls[call].id.to_string());
        of_calls.chain(requests.iter().map(|&request| run.api_requests[request].id.to_string())).collect::<Vec<_>>()
    };
    let limit = finding.limit.as_ref().map(
        |limit| json!({ "passes": limit.passes, "fails": limit.fails, "compared": ids(&limit.calls, &limit.requests) }),
    );
    json!({
        "name": finding.kind,
        "level": finding.level,
        "summary": finding.summary,
        "evidence": notes::evidence(run, finding),
        "advice": finding.advice,
        "launches": finding.launches,
        "subjects": ids(&finding.calls, &finding.requests),
        "limit": limit,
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
            is_own = protocol::go_code::is_providers(function) || first_own == Some(function);
        }
        lines.push((line, is_own));
    }
    lines
}

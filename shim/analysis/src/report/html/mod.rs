//! The timeline: one file that needs no server and no network. Its script draws everything from the data here.

use std::collections::HashMap;
use std::io::{self, Write};

use base64::Engine as _;
use facts::text::is_unprintable;
use os::clock;
use serde::Serialize;
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};
use serde_json::{Value, json};

use super::text::{ending, headline};
use super::{loss_line, notes, tracing_notes};
use crate::findings::{Finding, stack};
use crate::model::wall_time::WallTime;
use crate::model::{ApiRequest, Call, Launch, Run};

const PAGE: &str = include_str!("page.html");
const STYLE: &str = include_str!("page.css");
/// Each after those that it imports.
const MODULES: [&str; 9] = [
    include_str!("format.js"),
    include_str!("run.js"),
    include_str!("state.js"),
    include_str!("overview.js"),
    include_str!("details.js"),
    include_str!("lanes.js"),
    include_str!("timeline.js"),
    include_str!("tables.js"),
    include_str!("plot.js"),
];

pub fn write(run: &Run, findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    let script = script();
    let digest = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, script.as_bytes());
    let page = PAGE
        .replace("{digest}", &base64::engine::general_purpose::STANDARD.encode(digest))
        .replace("/* style */", STYLE)
        .replace("/* script */", &script);
    let (before, after) = page.split_once("\"data\": null").unwrap_or_default();
    write!(out, "{before}\"data\": ")?;
    data(run, findings)
        .serialize(&mut serde_json::Serializer::with_formatter(io::BufWriter::new(&mut *out), InScript))?;
    out.write_all(after.as_bytes())
}

/// A page opened from a file cannot import modules, so they are joined into one.
fn script() -> String {
    let lines = MODULES.iter().flat_map(|module| module.lines()).filter(|line| !line.starts_with("import "));
    lines.flat_map(|line| [line.strip_prefix("export ").unwrap_or(line), "\n"]).collect()
}

/// With no `<` in it, no text can end the script element. What the text report spells out is spelled out here too.
struct InScript;

impl Formatter for InScript {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()> {
        for part in fragment.split_inclusive(|character| character == '<' || is_unprintable(character)) {
            match part.char_indices().next_back() {
                Some((at, '<')) => write!(writer, r"{}\u003c", &part[..at])?,
                Some((at, last)) if is_unprintable(last) => {
                    write!(writer, r"{}\{}", &part[..at], last.escape_unicode())?
                }
                _ => writer.write_all(part.as_bytes())?,
            }
        }
        Ok(())
    }

    fn write_char_escape<W: ?Sized + Write>(&mut self, writer: &mut W, escape: CharEscape) -> io::Result<()> {
        match escape {
            CharEscape::AsciiControl(code) => write!(writer, r"\{}", char::from(code).escape_unicode()),
            CharEscape::Backspace => writer.write_all(br"\\u{8}"),
            CharEscape::FormFeed => writer.write_all(br"\\u{c}"),
            other => CompactFormatter.write_char_escape(writer, other),
        }
    }
}

/// `run.js` declares the same shape. Times are microseconds since the run began.
#[derive(Serialize)]
struct Data<'a> {
    overview: Value,
    launches: Vec<Value>,
    names: Vec<&'a str>,
    calls: Vec<CallRow<'a>>,
    requests: Vec<Value>,
}

/// A flat list and not an object, and names as positions in `names`, so that 100,000 of them are quick to parse.
#[derive(Serialize)]
struct CallRow<'a>(&'a str, usize, usize, usize, usize, usize, u64, u64, Option<[u64; 10]>, Option<Box<Value>>);

fn data<'a>(run: &'a Run, findings: &[Finding]) -> Data<'a> {
    let (mut names, mut positions) = (Vec::new(), HashMap::new());
    let mut name = |text: &'a str| {
        *positions.entry(text).or_insert_with(|| {
            names.push(text);
            names.len() - 1
        })
    };
    let calls = run.shown_calls().map(|call| {
        let figures = call.end.as_ref().map(|end| {
            let (up, down) = (end.request, end.response);
            [
                up.bytes,
                up.messages,
                up.frames,
                up.largest_frame,
                down.bytes,
                down.messages,
                down.frames,
                down.largest_frame,
                end.first_byte.unwrap_or(0),
                up.stalled.saturating_add(down.stalled),
            ]
        });
        CallRow(
            &call.id,
            call.launch,
            name(&call.rpc),
            name(call.subject.type_name.as_deref().unwrap_or_default()),
            name(call.address.as_deref().unwrap_or_default()),
            name(call.outcome.key()),
            run.offset(call.from),
            call.duration(),
            figures,
            remarks(run, call),
        )
    });
    let calls = calls.collect();
    let launches = run.launches.iter().map(|each| launch(run, each)).collect();
    Data {
        overview: overview(run, findings),
        launches,
        calls,
        names,
        requests: run.api().map(|each| request(run, each)).collect(),
    }
}

fn remarks(run: &Run, call: &Call) -> Option<Box<Value>> {
    let remarks = || json!({ "failure": call.failure(), "diagnostics": call.diagnostics(), "injected": run.rules(&call.faults), "cached": call.cached.is_some() });
    (call.failed() || !call.diagnostics().is_empty() || !call.faults.is_empty() || call.cached.is_some())
        .then(|| Box::new(remarks()))
}

fn overview(run: &Run, findings: &[Finding]) -> Value {
    let finding = |finding: &Finding| {
        let calls: Vec<_> = finding.calls.iter().map(|&call| &run.calls[call].id).collect();
        let Finding { kind, level, summary, evidence, advice, launches, .. } = finding;
        json!({ "kind": kind, "level": level, "summary": summary, "evidence": evidence, "advice": advice, "launches": launches, "calls": calls })
    };
    json!({
        "id": run.id,
        "command": run.start.command,
        "started": clock::timestamp(run.life.from),
        "duration": run.life.duration(),
        "ending": ending(run),
        "failed": !run.life.live && (!run.life.ended || run.commands.last().map_or(run.life.failed(), |command| command.failed())),
        "running": run.life.live,
        "headline": headline(run),
        "versions": notes::versions(run),
        "notes": loss_line(run).into_iter().chain(tracing_notes(run)).chain(notes::time_notes(run)).collect::<Vec<_>>(),
        "wallTime": WallTime::of(run).parts(),
        "findings": findings.iter().map(finding).collect::<Vec<_>>(),
    })
}

fn launch(run: &Run, launch: &Launch) -> Value {
    let crash = launch.crash.as_ref().map(|crash| {
        let frames = stack::frames(crash);
        let first = stack::first_own(&frames).map(|frame| frame.function);
        let mut own = false;
        let lines = crash.lines().map(|line| {
            // A frame's second line, with its file, goes with its first.
            own = if line.starts_with('\t') {
                own
            } else {
                stack::is_providers(stack::function(line)) || first == Some(stack::function(line))
            };
            json!([line, own])
        });
        lines.collect::<Vec<_>>()
    });
    json!({
        "id": launch.id(),
        "title": launch.title(),
        "purpose": format!("{:?}", run.purpose(launch)).to_lowercase(),
        "from": run.offset(launch.life.from),
        "ready": run.offset(launch.start_up().1),
        "until": run.offset(launch.life.until),
        "exit": launch.exit.map(|(_, exit)| exit.exit.to_string()),
        "cpu": launch.cpu(),
        "peak": launch.peak_rss(),
        "failure": launch.failure(),
        "injected": run.rules(&launch.faults),
        "crash": crash,
        "samples": launch.samples.iter().map(|(at, sample)| [run.offset(*at), sample.cpu, sample.rss]).collect::<Vec<_>>(),
    })
}

fn request(run: &Run, request: &ApiRequest) -> Value {
    json!([
        request.launch,
        request.call.map(|call| &run.calls[call].id),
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

//! All that happened to one resource, by phase.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write as _;

use os::clock::millis;
use serde_json::{Value, json};
use terraform::resource::block_of;
use text::units::{count, duration, size};
use text::{nearest, printable};

use super::page::{INDENT, Page};
use super::table::Table;
use super::{json, notes, tables, time_tables};
use crate::findings::Finding;
use crate::model::stats::covered;
use crate::model::work::{self, Work, WorkSplitter};
use crate::model::{ApiRequest, Call, Phase, Run};

const MOST_SUGGESTIONS: usize = 3;

pub struct History<'a> {
    run: &'a Run,
    address: &'a str,
    works: Vec<Work<'a>>,
    findings: Vec<&'a Finding>,
}

impl<'a> History<'a> {
    /// The address of a block stands for all of its instances. An instance also has what is known only of its block.
    pub fn of(run: &'a Run, findings: &'a [Finding], address: &'a str) -> Option<Self> {
        let block = block_of(address);
        let is_own = |name: &str| name == address || block_of(name) == address || is_instance_of(name, address);
        let mut works = work::all(run);
        works.retain(|work| work.has_address() && (is_own(work.name) || work.name == block));
        if !works.iter().any(|work| is_own(work.name)) {
            return None;
        }
        let calls: HashSet<_> = works.iter().flat_map(|work| &work.calls).map(|call| call.index).collect();
        let is_about_it = |finding: &&Finding| {
            let names_it = |word: &str| is_own(word.trim_end_matches([',', '.', ':', ';']));
            finding.calls.iter().any(|call| calls.contains(call)) || finding.summary.split(' ').any(names_it)
        };
        Some(Self { run, address, works, findings: findings.iter().filter(is_about_it).collect() })
    }

    fn calls(&self) -> impl Iterator<Item = &'a Call> {
        self.works.iter().flat_map(|work| work.calls.iter().copied())
    }

    pub fn text(&self) -> String {
        let run = self.run;
        let calls = count(self.calls().count(), "call");
        let requests = count(self.calls().map(|call| call.requests.len()).sum(), "API request");
        let time = duration(covered(self.works.iter().map(|work| work.interval(run))));
        let mut page = Page::default();
        page.plain(&printable(&format!("{} in run {}: {calls}, {requests}, {time} in all", self.address, run.id)), 0);
        let splitter = WorkSplitter::new(run);
        for work in &self.works {
            page.0.push('\n');
            let bold = anstyle::Style::new().bold();
            let _ = writeln!(page.0, "{bold}{}{bold:#}", printable(&self.title(work)));
            let parts = splitter.of(work).largest_first();
            let parts: Vec<_> =
                parts.iter().map(|(part, time)| format!("{} {}", duration(*time), part.words())).collect();
            if !parts.is_empty() {
                page.plain(&parts.join(", "), INDENT);
            }
            if !work.calls.is_empty() {
                page.0 += &self.table(work).to_text(INDENT);
            }
            for diagnostic in work.calls.iter().flat_map(|call| call.diagnostics()) {
                page.plain(
                    &format!("{:?}: {}\n{}", diagnostic.severity, diagnostic.summary, diagnostic.detail),
                    INDENT,
                );
            }
        }
        for finding in self.findings.iter().rev() {
            page.finding(run, finding);
        }
        page.0
    }

    /// Such as `apply: local_file.a, create, 12 ms from 1.2 s`.
    fn title(&self, work: &Work) -> String {
        let run = self.run;
        let phase = work.phase.and_then(Phase::name).unwrap_or("phase not known");
        let place = work.command.map(|command| notes::place_of(run, &run.commands[command])).unwrap_or_default();
        let (from, until) = work.interval(run);
        let mut clauses = vec![work.name.to_owned()];
        clauses.extend(work.visits.iter().map(|visit| time_tables::work_of(run, visit)));
        clauses.push(format!("{} from {}", duration(until - from), duration(run.offset(from))));
        format!("{phase}{place}: {}", clauses.join(", "))
    }

    fn table(&self, work: &Work) -> Table {
        let sent = |bytes: Option<u64>| bytes.map(size).unwrap_or_default();
        let request_row = |request: &ApiRequest| {
            let name = format!("→ {}", request.name());
            vec![
                request.id.to_string(),
                name,
                request.result(),
                sent(request.request_bytes()),
                duration(request.duration()),
            ]
        };
        let mut rows = Vec::new();
        for call in &work.calls {
            let ending = call.failure().unwrap_or_else(|| call.outcome.key().to_owned());
            let bytes = sent(call.request().map(|request| request.bytes));
            let name = tables::rpc_with_ending(self.run, call);
            rows.push(vec![call.id.to_string(), name, ending, bytes, duration(call.duration())]);
            rows.extend(self.run.requests_of(call).map(request_row));
        }
        Table::new(&["Id", "Call or API request", "Ending"], &["Sent", "Time"], rows)
    }

    /// Its field names are promised to stay.
    pub fn json(&self) -> Value {
        let run = self.run;
        let splitter = WorkSplitter::new(run);
        let mut phases = Vec::new();
        for work in &self.works {
            let (from, until) = work.interval(run);
            let requests = work.calls.iter().flat_map(|call| run.requests_of(call));
            phases.push(json!({
                "phase": work.phase.and_then(Phase::name),
                "directory": work.command.map(|command| &run.commands[command].start.directory),
                "address": work.name,
                "work": work.visits.iter().map(|visit| visit.work()).collect::<Vec<_>>(),
                "start_ms": millis(run.offset(from)),
                "duration_ms": millis(until - from),
                "parts_ms": splitter.of(work).0.iter().map(|(part, &time)| (part.key(), millis(time))).collect::<Value>(),
                "calls": work.calls.iter().map(|call| json::call(run, call)).collect::<Vec<_>>(),
                "api_requests": requests.map(|request| json::api_request(run, request)).collect::<Vec<_>>(),
            }));
        }
        let findings: Vec<_> = self.findings.iter().map(|finding| json::finding(run, finding)).collect();
        json!({ "format": 1, "address": self.address, "phases": phases, "findings": findings })
    }
}

fn is_instance_of(name: &str, address: &str) -> bool {
    name.strip_prefix(address).is_some_and(|key| key.starts_with('['))
}

/// The addresses of the run that may have been meant, the likeliest first.
pub fn near_misses<'a>(run: &'a Run, typed: &str) -> Vec<&'a str> {
    let of_calls = run.calls.iter().flat_map(|call| [&call.address, &call.resource]).flatten();
    let known: BTreeSet<&str> =
        of_calls.chain(run.visits.iter().map(|visit| &visit.address)).map(String::as_str).collect();
    // A shell takes the quotes from a key, and people leave out the module or `data.`.
    let simplified = |address: &str| address.replace(['"', '\''], "").to_lowercase();
    let wanted = simplified(typed);
    let mut holders: Vec<_> = known.iter().copied().filter(|address| simplified(address).contains(&wanted)).collect();
    holders.sort_by_key(|address| address.len());
    holders.truncate(MOST_SUGGESTIONS);
    if holders.is_empty() { Vec::from_iter(nearest(typed, known)) } else { holders }
}

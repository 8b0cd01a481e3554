//! A comparison as text, Markdown or JSON.

use facts::units::duration;
use os::clock::millis;
use serde_json::{Value, json};

use super::table::Table;
use super::text::{self, ending};
use super::{markdown, notes};
use crate::comparison::{Area, Change, Comparison, Unit};
use crate::findings::Finding;
use crate::model::Run;

const MOST_ROWS: usize = 30;

pub fn text(comparison: &Comparison) -> String {
    text::with_tables(&comparison.verdict, tables(comparison))
}

pub fn markdown(comparison: &Comparison) -> String {
    format!(
        "{}\n\n{}",
        markdown::escape(&comparison.verdict),
        tables(comparison).iter().map(markdown::table).collect::<String>()
    )
}

fn tables(comparison: &Comparison) -> [Table; 3] {
    let sides = || ["A", "B"].into_iter().zip(comparison.runs).zip(&comparison.findings);
    let runs = sides().map(|((side, run), _)| {
        vec![
            format!("{side} {}", run.id),
            format!("{}, {}; {}", run.start.command, ending(run), notes::versions(run).join(", ")),
            duration(run.life.duration()),
        ]
    });
    let changes = comparison.changes.iter().take(MOST_ROWS).map(|change| {
        let [a, b] = change.values;
        let gap = format!("{}{}", if b >= a { '+' } else { '-' }, change.unit.show(a.abs_diff(b)));
        vec![label(change).to_owned(), change.subject.clone(), change.unit.show(a), change.unit.show(b), gap]
    });
    let left_out = comparison.changes.len().checked_sub(MOST_ROWS).filter(|&more| more > 0);
    let left_out = left_out.map(|more| {
        vec![format!("{more} smaller"), "are in --format json".to_owned(), String::new(), String::new(), String::new()]
    });
    let findings = sides().flat_map(|((side, _), only)| {
        only.iter().map(move |finding| vec![side.to_owned(), finding.kind.to_owned(), finding.summary.clone()])
    });
    [
        Table::new(&["Run", "Command and versions"], &["Time"], runs),
        Table::new(&["Change", "Of"], &["A", "B", "B-A"], changes.chain(left_out)),
        Table::new(&["Only in", "Finding", "Summary"], &[], findings),
    ]
}

fn label(change: &Change) -> &'static str {
    match (change.area, change.unit) {
        (Area::Launches, _) => "Launches",
        (Area::StartUp, _) => "Start-up",
        (Area::Schema, _) => "Schema time",
        (Area::Calls, Unit::Count) => "Calls",
        (Area::Calls, _) => "Call time",
        (Area::Payload, _) => "Payload",
        (Area::Api, Unit::Count) => "API requests",
        (Area::Api, _) => "API time",
        (Area::Idle, _) => "Idle time",
    }
}

/// Its field names are promised to stay.
pub fn json(comparison: &Comparison) -> Value {
    let run = |run: &Run| json!({ "id": run.id, "command": run.start.command, "duration_ms": millis(run.life.duration()), "launches": run.launches.len(), "versions": notes::versions(run) });
    let change = |change: &Change| {
        let (unit, [a, b]) = match change.unit {
            Unit::Time => ("ms", change.values.map(|time| json!(millis(time)))),
            Unit::Count => ("count", change.values.map(Value::from)),
            Unit::Bytes => ("bytes", change.values.map(Value::from)),
        };
        json!({ "area": change.area, "subject": change.subject, "unit": unit, "a": a, "b": b, "wall_effect_ms": change.effect as f64 / 1e3 })
    };
    let findings = |only: &Vec<Finding>| {
        only.iter()
            .map(|each| json!({ "kind": each.kind, "severity": each.level, "summary": each.summary }))
            .collect::<Value>()
    };
    let ([a, b], [only_in_a, only_in_b]) = (comparison.runs.map(run), comparison.findings.each_ref().map(findings));
    let changes: Value = comparison.changes.iter().map(change).collect();
    json!({ "format": 1, "summary": comparison.verdict, "a": a, "b": b, "changes": changes, "findings": { "only_in_a": only_in_a, "only_in_b": only_in_b } })
}

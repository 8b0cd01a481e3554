//! A comparison as text, Markdown or JSON.

use os::clock::millis;
use serde_json::{Value, json};
use text::units::duration;

use super::table::Table;
use super::{markdown, terminal};
use crate::comparison::slowdowns::{Regression, Slowdown};
use crate::comparison::{Area, Change, Comparison, FindingOutline, Outline, Unit};

const MOST_SLOWDOWNS: usize = 10;
const MOST_ROWS: usize = 30;
const SIDES: [&str; 2] = ["A", "B"];

/// The judgement comes last, where the eye is.
pub fn text(comparison: &Comparison) -> String {
    let mut page = terminal::with_tables(&comparison.verdict, tables(comparison));
    if let Some(regression) = &comparison.regression {
        page.push('\n');
        page += &terminal::with_tables(&regression.sentence(&comparison.slowdowns), []);
    }
    page
}

pub fn markdown(comparison: &Comparison) -> String {
    let mut page = String::new();
    if let Some(regression) = &comparison.regression {
        page += &format!("**{}**\n\n", markdown::escape(&regression.sentence(&comparison.slowdowns)));
    }
    let tables: String = tables(comparison).iter().map(markdown::table).collect();
    page + &format!("{}\n\n{tables}", markdown::escape(&comparison.verdict))
}

fn tables(comparison: &Comparison) -> [Table; 4] {
    [
        runs_table(comparison),
        slowdowns_table(&comparison.slowdowns),
        changes_table(&comparison.changes),
        findings_table(comparison),
    ]
}

fn runs_table(comparison: &Comparison) -> Table {
    let mut rows = Vec::new();
    for (side, run) in SIDES.into_iter().zip(comparison.runs) {
        let description = format!("{}, {}; {}", run.command, run.ending, run.versions.join(", "));
        rows.push(vec![format!("{side} {}", run.id), description, duration(run.duration)]);
    }
    Table::new(&["Run", "Command and versions"], &["Time"], rows)
}

fn slowdowns_table(slowdowns: &[Slowdown]) -> Table {
    let rows = slowdowns.iter().take(MOST_SLOWDOWNS).map(|&Slowdown { subject, times: [a, b] }| {
        vec![
            subject.kind.key().to_owned(),
            subject.to_string(),
            duration(a),
            duration(b),
            format!("+{}", duration(b - a)),
        ]
    });
    Table::new(&["Slower", "Name"], &["A", "B", "B-A"], rows)
}

fn changes_table(changes: &[Change]) -> Table {
    let mut rows = Vec::new();
    for change in changes.iter().take(MOST_ROWS) {
        let [a, b] = change.values;
        let gap = format!("{}{}", if b >= a { '+' } else { '-' }, change.unit.show(change.gap()));
        rows.push(vec![
            label(change).to_owned(),
            change.subject.clone(),
            change.unit.show(a),
            change.unit.show(b),
            gap,
        ]);
    }
    if changes.len() > MOST_ROWS {
        let left_out = format!("{} smaller", changes.len() - MOST_ROWS);
        rows.push([&left_out, "are in --format json", "", "", ""].map(String::from).to_vec());
    }
    Table::new(&["Change", "Of"], &["A", "B", "B-A"], rows)
}

fn findings_table(comparison: &Comparison) -> Table {
    let mut rows = Vec::new();
    for (side, findings) in SIDES.into_iter().zip(&comparison.findings) {
        for finding in findings {
            rows.push(vec![side.to_owned(), finding.kind.clone(), finding.summary.clone()]);
        }
    }
    Table::new(&["Only in", "Finding", "Summary"], &[], rows)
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
    let [only_in_a, only_in_b] = &comparison.findings;
    json!({
        "format": 1,
        "summary": comparison.verdict,
        "a": run_json(comparison.runs[0]),
        "b": run_json(comparison.runs[1]),
        "changes": comparison.changes.iter().map(change_json).collect::<Value>(),
        "slower": comparison.slowdowns.iter().map(slowdown_json).collect::<Value>(),
        "regression": comparison.regression.as_ref().map(regression_json),
        "findings": {
            "only_in_a": only_in_a.iter().copied().map(finding_json).collect::<Value>(),
            "only_in_b": only_in_b.iter().copied().map(finding_json).collect::<Value>(),
        },
    })
}

fn run_json(run: &Outline) -> Value {
    json!({
        "id": run.id,
        "command": run.command,
        "duration_ms": millis(run.duration),
        "launches": run.launches.len(),
        "versions": run.versions,
    })
}

fn slowdown_json(&Slowdown { subject, times: [a, b] }: &Slowdown) -> Value {
    json!({
        "kind": subject.kind.key(),
        "name": subject.name,
        "directory": subject.directory,
        "a_ms": millis(a),
        "b_ms": millis(b),
    })
}

fn regression_json(regression: &Regression) -> Value {
    json!({ "allowed_percent": regression.allowed_percent, "percent": regression.percent, "failed": regression.fails() })
}

fn change_json(change: &Change) -> Value {
    let (unit, [a, b]) = match change.unit {
        Unit::Time => ("ms", change.values.map(|time| json!(millis(time)))),
        Unit::Count => ("count", change.values.map(Value::from)),
        Unit::Bytes => ("bytes", change.values.map(Value::from)),
    };
    json!({
        "area": change.area,
        "subject": change.subject,
        "unit": unit,
        "a": a,
        "b": b,
        "wall_effect_ms": change.effect as f64 / 1e3,
    })
}

fn finding_json(finding: &FindingOutline) -> Value {
    json!({ "kind": finding.kind, "severity": finding.level, "summary": finding.summary })
}

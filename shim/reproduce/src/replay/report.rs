//! How a provider answered a recording's requests.

use analysis::model::stats::group_by;
use analysis::report::table::Table;
use analysis::report::terminal;
use text::{printable, printable_lines};

use super::against::{Agreement, CallVerdict};
use super::reproduction::Reproduction;

pub fn text(verdicts: &[CallVerdict], reproduction: &Reproduction) -> String {
    if verdicts.is_empty() && matches!(reproduction, Reproduction::CannotTell(_)) {
        return printable_lines(&reproduction.to_string()) + "\n";
    }
    let table = Table::new(&["Call", "Result", "Request"], &[], verdicts.iter().map(row));
    let mut page = terminal::with_tables(&opening(verdicts), [table]);
    if let Some(crash) = verdicts.iter().find_map(|verdict| verdict.crash.as_ref()) {
        page += &format!("\n{}\n", printable_lines(crash));
    }
    for verdict in verdicts {
        for sentence in &verdict.unanswered {
            page += &format!("\nDuring {}, {}.\n", verdict.call, printable(sentence));
        }
    }
    page + &format!("\n{}\n", printable(&reproduction.to_string()))
}

#[derive(serde::Serialize)]
pub struct Json<'a> {
    format: u32,
    #[serde(flatten)]
    reproduction: &'a Reproduction,
    calls: &'a [CallVerdict<'a>],
}

pub fn json<'a>(verdicts: &'a [CallVerdict], reproduction: &'a Reproduction) -> Json<'a> {
    Json { format: 1, reproduction, calls: verdicts }
}

fn opening(verdicts: &[CallVerdict]) -> String {
    if verdicts.is_empty() {
        return "The recording has no request to send.".to_owned();
    }
    let by_result = group_by(verdicts, |verdict| verdict.result);
    let counts: Vec<_> = by_result.iter().map(|(&result, all)| format!("{} {}", all.len(), word(result))).collect();
    counts.join(", ") + "."
}

fn row(verdict: &CallVerdict) -> Vec<String> {
    let mut request = verdict.rpc.to_owned();
    if let Some(target) = verdict.target {
        request += &format!(" {target}");
    }
    if !verdict.differences.is_empty() {
        request += &format!(": {}", verdict.differences.join(", "));
    }
    if let Some(detail) = &verdict.detail {
        request += &format!(": {detail}");
    }
    vec![verdict.call.to_string(), word(verdict.result), request]
}

fn word(result: Agreement) -> String {
    format!("{result:?}").to_lowercase()
}

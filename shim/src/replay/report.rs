//! How a provider answered a recording's requests.

use analysis::model::stats::group_by;
use analysis::report::table::Table;
use analysis::report::text;
use facts::text::printable_lines;

use super::against::{Agreement, Verdict};

pub fn text(verdicts: &[Verdict]) -> String {
    let table = Table::new(&["Call", "Result", "Request"], &[], verdicts.iter().map(row));
    let mut page = text::with_tables(&opening(verdicts), [table]);
    if let Some(crash) = verdicts.iter().find_map(|verdict| verdict.crash.as_ref()) {
        page += &format!("\n{}\n", printable_lines(crash));
    }
    page
}

fn opening(verdicts: &[Verdict]) -> String {
    if verdicts.is_empty() {
        return "The recording has no request to send.".to_owned();
    }
    let by_result = group_by(verdicts, |verdict| verdict.result);
    let counts: Vec<_> = by_result.iter().map(|(&result, all)| format!("{} {}", all.len(), word(result))).collect();
    counts.join(", ") + "."
}

fn row(verdict: &Verdict) -> Vec<String> {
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

//! How a provider answered a recording's requests.

use analysis::report::table::Table;
use analysis::report::text;
use facts::text::printable_lines;

use super::against::{Result, Verdict};

pub fn text(verdicts: &[Verdict]) -> String {
    let word = |result: Result| format!("{result:?}").to_lowercase();
    let counts = analysis::model::stats::group_by(verdicts, |verdict| verdict.result)
        .into_iter()
        .map(|(result, all)| format!("{} {}", all.len(), word(result)));
    let opening = Some(counts.collect::<Vec<_>>().join(", "))
        .filter(|counts| !counts.is_empty())
        .unwrap_or_else(|| "The recording has no request to send".to_owned());
    let rows = verdicts.iter().map(|verdict| {
        let remarks = Some(verdict.differences.join(", "))
            .filter(|names| !names.is_empty())
            .into_iter()
            .chain(verdict.detail.clone());
        let request = [verdict.rpc].into_iter().chain(verdict.target).collect::<Vec<_>>().join(" ");
        vec![
            verdict.call.to_owned(),
            word(verdict.result),
            remarks.fold(request, |all, remark| format!("{all}: {remark}")),
        ]
    });
    let crash = verdicts
        .iter()
        .find_map(|verdict| verdict.crash.as_ref())
        .map(|crash| format!("\n{}\n", printable_lines(crash)));
    text::with_tables(&format!("{opening}."), [Table::new(&["Call", "Result", "Request"], &[], rows)])
        + &crash.unwrap_or_default()
}

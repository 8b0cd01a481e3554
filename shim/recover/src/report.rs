//! What `recover` prints. It holds no value, and no id.

use std::fmt::Write as _;
use std::path::Path;

use protocol::Change as Action;
use serde::Serialize;
use text::printable;
use text::units::count;

use crate::apply::Examined;
use crate::change::Change;
use crate::object::Obstacle;
use crate::restore::Restored;
use crate::verdict::{Status, Verdict};

#[derive(Serialize)]
pub struct Report {
    changes: Vec<Row>,
    notes: Vec<String>,
    /// Its rows need no heading, unless there are others or they are of a workspace.
    #[serde(skip)]
    here: String,
}

#[derive(Serialize)]
struct Row {
    address: Option<String>,
    possible_addresses: Vec<String>,
    #[serde(rename = "type")]
    type_name: String,
    action: Action,
    status: Status,
    written: bool,
    advice: Option<String>,
    import_block: Option<String>,
    run: String,
    directory: String,
    workspace: String,
}

impl Report {
    pub fn of(applies: &[Examined], mut notes: Vec<String>, here: &Path) -> Self {
        let mut changes = Vec::new();
        for examined in applies {
            let judged = examined.apply.changes.iter().zip(&examined.verdicts).zip(&examined.restored);
            changes.extend(judged.map(|((change, verdict), &restored)| row(examined, change, verdict, restored)));
            if let Some(damaged @ 1..) = examined.apply.protected.as_ref().map(|it| it.damaged_lines) {
                notes.push(format!(
                    "The protection file has {}, as a kill or a full disk leaves. All the others were read.",
                    count(damaged, "torn line")
                ));
            }
        }
        changes.sort_by(|one, other| (one.place(), &one.address).cmp(&(other.place(), &other.address)));
        Self { changes, notes, here: here.display().to_string() }
    }

    pub fn to_text(&self) -> String {
        let with = |status| self.changes.iter().filter(|row| row.status == status).count();
        let written = self.changes.iter().filter(|row| row.written).count();
        let mut text = format!(
            "{}: {} saved{}, {} lost, {} may exist.\n",
            count(self.changes.len(), "change"),
            with(Status::Saved),
            if written > 0 { format!(" ({written} just now)") } else { String::new() },
            with(Status::Lost),
            with(Status::MayExist),
        );
        for rows in self.changes.chunk_by(|one, next| one.place() == next.place()) {
            let (directory, workspace) = rows[0].place();
            let is_obvious = rows.len() == self.changes.len() && (directory, workspace) == (&self.here, "default");
            if !is_obvious && rows.iter().any(|row| row.written || row.advice.is_some()) {
                let _ = writeln!(text, "\nIn {}, workspace {}:", printable(directory), printable(workspace));
            }
            write_rows(&mut text, rows);
        }
        for note in &self.notes {
            let _ = writeln!(text, "\n{}", text::printable_lines(note));
        }
        text
    }
}

/// Those with the same advice stand together, and it follows them once.
fn write_rows(text: &mut String, rows: &[Row]) {
    let mut shown: Vec<_> = rows.iter().filter(|row| row.written || row.advice.is_some()).collect();
    shown.sort_by_key(|row| (row.status as u8, &row.advice));
    for group in shown.chunk_by(|one, next| one.advice == next.advice) {
        text.push('\n');
        for row in group {
            let status = match row.status {
                Status::Saved if row.written => "written",
                Status::Saved => "saved",
                Status::Lost => "lost",
                Status::MayExist => "may_exist",
            };
            let action = format!("{:?}", row.action).to_lowercase();
            let _ = writeln!(text, "  {status:<9}  {action}  {}", printable(&row.name()));
        }
        if let Some(advice) = &group[0].advice {
            let _ = writeln!(text, "  {advice}");
        }
        for block in group.iter().filter_map(|row| row.import_block.as_ref()) {
            let _ = write!(text, "\n{}", text::printable_lines(block));
        }
    }
}

impl Row {
    fn place(&self) -> (&str, &str) {
        (&self.directory, &self.workspace)
    }

    fn name(&self) -> String {
        match (&self.address, &self.possible_addresses[..]) {
            (Some(address), _) => address.clone(),
            (None, []) => format!("a {}", self.type_name),
            (None, addresses) => format!("one of {}", addresses.join(", ")),
        }
    }
}

fn row(examined: &Examined, change: &Change, verdict: &Verdict, restored: Restored) -> Row {
    let apply = &examined.apply;
    let is_kept = apply.protected.as_ref().is_some_and(|protected| protected.exchange(change).is_some());
    let can_be_written = is_kept && change.address.is_some() && restored == Restored::Nothing;
    let needs_import = change.action == Action::Create
        && !change.is_built_in()
        && !verdict.is_address_taken
        && (verdict.status == Status::MayExist || (verdict.status == Status::Lost && !can_be_written));
    let advice = match (verdict.status, restored) {
        (_, Restored::Tainted) => Some(TAINTED.to_owned()),
        (Status::Saved, _) => None,
        _ if change.is_built_in() => Some(BUILT_IN.to_owned()),
        (Status::Lost, Restored::Refused(obstacle)) => Some(refusal(change, verdict, obstacle)),
        (Status::Lost, _) if can_be_written && !(change.action == Action::Create && verdict.is_address_taken) => {
            Some("Add --write to put this into the state.".to_owned())
        }
        _ => Some(by_hand(change, verdict).to_owned()),
    };
    let address = change.address.as_deref().unwrap_or("ADDRESS");
    Row {
        address: change.address.clone(),
        possible_addresses: change.possible_addresses.clone(),
        type_name: change.type_name.clone(),
        action: change.action,
        status: verdict.status,
        written: restored.is_written(),
        advice,
        import_block: needs_import.then(|| format!("import {{\n  to = {address}\n  id = \"\"\n}}\n")),
        run: apply.run.0.clone(),
        directory: apply.directory.display().to_string(),
        workspace: apply.workspace.clone(),
    }
}

const BUILT_IN: &str = "It passes through no provider, so it cannot be put back. The next apply repeats it, with its \
    provisioners and all that its `replace_triggered_by` sets off. Read that plan with care.";
const TAINTED: &str = "Its provisioners were not seen to finish, so it is tainted. If they did, `untaint` it.";

fn refusal(change: &Change, verdict: &Verdict, obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::ChangedSince if !(change.action == Action::Create && verdict.is_address_taken) => {
            format!("Not written, because {obstacle}. If that was meant, there is nothing to do.")
        }
        _ => format!("Not written, because {obstacle}. {}", by_hand(change, verdict)),
    }
}

fn by_hand(change: &Change, verdict: &Verdict) -> &'static str {
    match (change.action, verdict.status) {
        (Action::Create, Status::Lost) if verdict.is_address_taken => {
            "The state has other values at this address. If the service has a second object, that one is the run's."
        }
        (Action::Create, _) if verdict.is_address_taken => {
            "The state has an object at this address. Unless it is this run's, look for a second one at the service."
        }
        (Action::Create, Status::Lost) => "It exists. Before you apply again, import it with its id, or delete it.",
        (Action::Create, _) => {
            "Look for it at the service before you apply again. If it is there, import it with its id."
        }
        (Action::Update, Status::Lost) => "It was updated. The next plan's refresh reads the new values.",
        (Action::Update, _) => "It may have been updated. The next plan's refresh shows whether it was.",
        (Action::Delete, Status::Lost) => "It is gone. The next plan's refresh drops it; if not, use `state rm`.",
        (Action::Delete, _) => "It may be gone. The next plan's refresh shows whether it is.",
    }
}

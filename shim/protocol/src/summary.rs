//! What one direction of a call says: how many messages, about what, and with which diagnostics.

use prost::Message as _;
use text::LONGEST_READ;

use super::field_picker::FieldPicker;
use super::framing::{Framing, Piece};
use super::{Fields, Role, declared};
use crate::{Change, Diagnostic, Severity, Subject};

const MOST_DIAGNOSTICS: usize = 32;
const LONGEST_NAME: usize = 256;

pub struct MessageReader {
    fields: Fields,
    framing: Framing,
    /// Absent while a compressed message passes, which is counted but not read.
    picker: Option<FieldPicker>,
    pub summary: MessageSummary,
}

#[derive(Debug, Default)]
pub struct MessageSummary {
    pub complete_messages: u64,
    pub largest_message: u64,
    pub subject: Subject,
    /// Not masked yet. A journal does that.
    pub diagnostics: Vec<Diagnostic>,
    pub diagnostics_omitted: u32,
    /// In clear, so it must not be recorded as it is.
    pub id: Option<Vec<u8>>,
    prior_is_null: bool,
}

impl MessageReader {
    pub fn new(fields: Fields) -> Self {
        Self { fields, framing: Framing::default(), picker: None, summary: MessageSummary::default() }
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.framing.feed(bytes, |piece| match piece {
            Piece::Start { length, compressed } => {
                self.summary.largest_message = self.summary.largest_message.max(length.into());
                self.picker = (!compressed && !self.fields.is_empty()).then(|| FieldPicker::new(self.fields));
            }
            Piece::Content(content) => {
                if let Some(picker) = &mut self.picker {
                    picker.feed(content, |role, field| self.summary.read(role, field));
                }
            }
            Piece::End => self.summary.complete_messages += 1,
        });
    }
}

impl MessageSummary {
    fn read(&mut self, role: Role, field: &[u8]) {
        let name = |bytes| Some(text::clip(&String::from_utf8_lossy(bytes), LONGEST_NAME).into_owned());
        match role {
            Role::TypeName => self.subject.type_name = name(field),
            Role::ChunkMeta => self.subject.type_name = name(leniently::<declared::Typed>(field).type_name.as_bytes()),
            Role::CliVersion => self.subject.cli_version = name(field),
            Role::PriorState => {
                self.prior_is_null = is_null(field);
                self.id = id_in(field);
            }
            Role::ProposedState => self.subject.proposed = Some(self.change_to(field)),
            Role::PlannedState => self.subject.change = Some(self.change_to(field)),
            Role::NewState => self.id = id_in(field),
            Role::Diagnostic => self.add_declared(&leniently(field)),
            Role::ActionCompleted => {
                for diagnostic in leniently::<declared::DiagnosticsAt1>(field).diagnostics {
                    self.add_declared(&diagnostic);
                }
            }
            Role::FunctionError => self.add(Severity::Error, &leniently::<declared::FunctionError>(field).text, ""),
            Role::StopError if field.is_empty() => {}
            Role::StopError => self.add(Severity::Error, &String::from_utf8_lossy(field), ""),
        }
    }

    fn change_to(&self, state: &[u8]) -> Change {
        match (self.prior_is_null, is_null(state)) {
            (_, true) => Change::Delete,
            (true, false) => Change::Create,
            (false, false) => Change::Update,
        }
    }

    fn add_declared(&mut self, diagnostic: &declared::Diagnostic) {
        let severity = if diagnostic.severity == 1 { Severity::Error } else { Severity::Warning };
        self.add(severity, &diagnostic.summary, &diagnostic.detail);
    }

    fn add(&mut self, severity: Severity, summary: &str, detail: &str) {
        if self.diagnostics.len() == MOST_DIAGNOSTICS {
            self.diagnostics_omitted = self.diagnostics_omitted.saturating_add(1);
            // An error decides the call's outcome, so it takes a warning's place.
            match self.diagnostics.iter().rposition(|kept| kept.severity == Severity::Warning) {
                Some(warning) if severity == Severity::Error => self.diagnostics.remove(warning),
                _ => return,
            };
        }
        self.diagnostics.push(Diagnostic {
            severity,
            summary: text::clip_middle(summary, LONGEST_READ).into_owned(),
            detail: text::clip_middle(detail, LONGEST_READ).into_owned(),
        });
    }
}

/// Decodes as far as it can. The picker may have cut the field, and what came before the cut still counts.
fn leniently<M: prost::Message + Default>(field: &[u8]) -> M {
    let mut message = M::default();
    let _ = message.merge(field);
    message
}

/// Read in place, since the picker may have cut the value and prost would refuse it.
fn id_in(field: &[u8]) -> Option<Vec<u8>> {
    const MSGPACK_FIELD: u8 = 0x0a;
    let mut value = field.strip_prefix(&[MSGPACK_FIELD])?;
    prost::decode_length_delimiter(&mut value).ok()?;
    super::msgpack_scan::id_of(value).map(<[u8]>::to_vec)
}

fn is_null(field: &[u8]) -> bool {
    const NIL: u8 = 0xc0;
    field.len() < 8 && declared::DynamicValue::decode(field).is_ok_and(|value| value.msgpack[..] == [NIL])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Rpc;
    use crate::field_picker::FIELD_LIMIT;
    use crate::framing::frame;

    fn read(fields: Fields, message: &impl prost::Message) -> MessageSummary {
        let mut messages = MessageReader::new(fields);
        messages.feed(&frame(&message.encode_to_vec()));
        messages.summary
    }

    fn diagnostic(severity: i32, detail: String) -> declared::Diagnostic {
        declared::Diagnostic { severity, summary: "No".into(), detail }
    }

    #[test]
    fn null_states_tell_the_kind_of_change() {
        let value = |byte| Some(declared::DynamicValue { msgpack: vec![byte].into() });
        for (prior, planned, change) in
            [(0xc0, 0x80, Change::Create), (0x80, 0x80, Change::Update), (0x80, 0xc0, Change::Delete)]
        {
            let request = declared::ApplyRequest {
                type_name: "t".into(),
                prior_state: value(prior),
                planned_state: value(planned),
            };
            let subject = read(Rpc::ApplyResourceChange.fields().0, &request).subject;
            assert_eq!((subject.type_name.as_deref(), subject.change), (Some("t"), Some(change)));
        }
    }

    #[test]
    fn an_error_is_kept_behind_any_number_of_warnings_and_at_any_size() {
        let mut diagnostics = vec![diagnostic(2, String::new()); 40];
        diagnostics.push(diagnostic(1, "x".repeat(2 * FIELD_LIMIT)));
        let facts =
            read(Rpc::ApplyResourceChange.fields().1, &declared::ApplyResponse { new_state: None, diagnostics });
        let last = facts.diagnostics.last().unwrap();
        assert_eq!((last.severity, last.summary.as_str()), (Severity::Error, "No"));
        assert_eq!((facts.diagnostics.len(), facts.diagnostics_omitted), (MOST_DIAGNOSTICS, 9));
    }
}

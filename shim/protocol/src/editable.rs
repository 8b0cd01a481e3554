//! A message whose fields are read and set by their names in `proto/values.proto`, for calls that tfshim makes itself.

use prost::Message as _;
use prost_reflect::{DynamicMessage, Value as Field};

use super::message::{self, Side};
use super::value::{self, Value};
use super::{Rpc, framing};

/// Setting a field that the message does not have does nothing.
#[derive(Clone)]
pub struct EditableMessage(DynamicMessage);

impl From<DynamicMessage> for EditableMessage {
    fn from(message: DynamicMessage) -> Self {
        Self(message)
    }
}

impl EditableMessage {
    /// Absent for a call whose messages are not declared.
    pub fn request(rpc: Rpc, type_name: &str) -> Option<Self> {
        let mut message = DynamicMessage::new(message::descriptor(rpc, Side::Request)?);
        let _ = message.try_set_field_by_name("type_name", Field::String(type_name.to_owned()));
        Some(Self(message))
    }

    /// The first message of a body. What is not declared in it stays as it is.
    pub fn read(rpc: Rpc, side: Side, body: &[u8]) -> Option<Self> {
        message::decode(rpc, side, body)?.into_iter().next().map(Self)
    }

    pub fn to_body(&self) -> Vec<u8> {
        framing::frame(&self.0.encode_to_vec())
    }

    pub fn value(&self, name: &str) -> Option<Value> {
        let holder = self.0.get_field_by_name(name)?;
        value::decode(holder.as_message()?.get_field_by_name("msgpack")?.as_bytes()?)
    }

    pub fn set_value(&mut self, name: &str, value: &Value) {
        self.set_within(name, "msgpack", Field::Bytes(value::encode(value).into()));
    }

    /// Says that the caller can keep write-only values out of its state, as current CLIs do.
    pub fn allow_write_only(&mut self) {
        self.set_within("client_capabilities", "write_only_attributes_allowed", Field::Bool(true));
    }

    fn set_within(&mut self, name: &str, inner: &str, field: Field) {
        if let Some(Field::Message(holder)) = self.0.get_field_by_name_mut(name) {
            let _ = holder.try_set_field_by_name(inner, field);
        }
    }

    /// Makes a field what another message's is, also if that is absent.
    pub fn copy(&mut self, name: &str, other: &Self, other_name: &str) {
        self.0.clear_field_by_name(name);
        if other.0.has_field_by_name(other_name)
            && let Some(field) = other.0.get_field_by_name(other_name)
        {
            let _ = self.0.try_set_field_by_name(name, field.into_owned());
        }
    }

    /// The summary and the detail of each diagnostic that is an error, or a function's error.
    pub fn errors(&self) -> Vec<String> {
        const ERROR: i32 = 1;
        let text = |message: &DynamicMessage, name| Some(message.get_field_by_name(name)?.as_str()?.to_owned());
        let mut errors = Vec::new();
        if let Some(Field::Message(error)) = self.0.get_field_by_name("error").as_deref() {
            errors.extend(text(error, "text").filter(|text| !text.is_empty()));
        }
        if let Some(Field::List(diagnostics)) = self.0.get_field_by_name("diagnostics").as_deref() {
            for diagnostic in diagnostics.iter().filter_map(Field::as_message) {
                if diagnostic.get_field_by_name("severity").and_then(|severity| severity.as_i32()) == Some(ERROR) {
                    let summary = text(diagnostic, "summary").unwrap_or_default();
                    let detail = text(diagnostic, "detail").unwrap_or_default();
                    errors.push(match detail {
                        _ if detail.is_empty() => summary,
                        _ if detail.starts_with(&summary) => detail,
                        _ => format!("{summary}: {detail}"),
                    });
                }
            }
        }
        errors
    }
}

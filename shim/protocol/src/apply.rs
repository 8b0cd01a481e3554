//! The parts of `ApplyResourceChange` that a state is made from. Each value is MessagePack.

use prost_reflect::DynamicMessage;

use crate::editable::EditableMessage;
use crate::message::{self, Side};
use crate::{Change, Rpc, value};

const NULL: [u8; 1] = [0xc0];

/// It leaves out the configuration, which may hold write-only values.
pub struct ApplyRequest {
    pub type_name: String,
    pub prior: Option<Vec<u8>>,
    pub planned: Option<Vec<u8>>,
}

pub struct ApplyAnswer {
    pub object: Option<Vec<u8>>,
    pub private: Vec<u8>,
    pub identity: Option<Vec<u8>>,
    pub has_error: bool,
    /// The CLI then forgives a result that differs from its plan.
    pub is_from_older_sdk: bool,
}

impl ApplyRequest {
    pub fn read(body: &[u8]) -> Option<Self> {
        let message = message::decode(Rpc::ApplyResourceChange, Side::Request, body)?.pop()?;
        Some(Self {
            type_name: message.get_field_by_name("type_name")?.as_str()?.to_owned(),
            prior: value_in(&message, "prior_state"),
            planned: value_in(&message, "planned_state"),
        })
    }

    pub fn change(&self) -> Change {
        match (&self.prior, &self.planned) {
            (_, None) => Change::Delete,
            (None, Some(_)) => Change::Create,
            (Some(_), Some(_)) => Change::Update,
        }
    }
}

impl ApplyAnswer {
    pub fn read(body: &[u8]) -> Option<Self> {
        let message = message::decode(Rpc::ApplyResourceChange, Side::Response, body)?.pop()?;
        Some(Self {
            object: value_in(&message, "new_state"),
            private: message.get_field_by_name("private")?.as_bytes()?.to_vec(),
            identity: value_in(message.get_field_by_name("new_identity")?.as_message()?, "identity_data"),
            is_from_older_sdk: message.get_field_by_name("legacy_type_system")?.as_bool()?,
            has_error: !EditableMessage::from(message).errors().is_empty(),
        })
    }
}

/// Absent if it is null. The protocol allows JSON in place of MessagePack.
fn value_in(message: &DynamicMessage, name: &str) -> Option<Vec<u8>> {
    let holder = message.get_field_by_name(name)?;
    let bytes = |encoding| Some(holder.as_message()?.get_field_by_name(encoding)?.as_bytes()?.to_vec());
    let from_json = || Some(value::encode(&value::from_json(&serde_json::from_slice(&bytes("json")?).ok()?)));
    bytes("msgpack").filter(|bytes| !bytes.is_empty()).or_else(from_json).filter(|bytes| *bytes != NULL)
}

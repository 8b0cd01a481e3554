//! The values in one call's two messages, decoded within a bound.

use bytes::Bytes;
use prost::Message;

use crate::value::{self, Value};
use crate::{Rpc, framing, msgpack_scan};

/// The types declared in `proto/values.proto`.
#[allow(dead_code, reason = "only some calls are checked")]
mod declared {
    include!(concat!(env!("OUT_DIR"), "/values.rs"));
}

/// The values have more elements than were allowed.
#[derive(Debug)]
pub struct TooLarge;

/// A value is absent if the call has none, or if its message cannot be read.
#[derive(Default)]
pub struct CallValues {
    pub type_name: String,
    pub config: Option<Value>,
    /// The state that the call begins with. An apply's is read only if the bound leaves room for it.
    pub prior: Option<Value>,
    pub planned: Option<Value>,
    /// The state that an apply or a refresh ends with.
    pub result: Option<Value>,
    pub is_from_older_sdk: bool,
    /// The version and the JSON of a state that is to be upgraded.
    pub stored: Option<(i64, Bytes)>,
}

impl CallValues {
    /// `request` and `response` are gRPC bodies. An element takes forty bytes of memory, and its text.
    pub fn decode(rpc: Rpc, request: &Bytes, response: &Bytes, most_elements: u64) -> Result<Self, TooLarge> {
        let mut elements_left = most_elements;
        let mut decode = |value: Option<declared::DynamicValue>| {
            let Some(value) = value else { return Ok(None) };
            let elements = msgpack_scan::count(&value.msgpack).unwrap_or(0);
            elements_left = elements_left.checked_sub(elements).ok_or(TooLarge)?;
            Ok(value::decode(&value.msgpack))
        };
        let mut values = Self::default();
        match rpc {
            Rpc::ValidateProviderConfig => values.config = decode(message::<declared::ProviderConfig>(request).config)?,
            Rpc::ConfigureProvider => values.config = decode(message::<declared::ConfigureRequest>(request).config)?,
            Rpc::ValidateResourceConfig | Rpc::ValidateDataResourceConfig | Rpc::ReadDataSource => {
                let request: declared::TypedConfig = message(request);
                values.type_name = request.type_name;
                values.config = decode(request.config)?;
            }
            Rpc::UpgradeResourceState => {
                let request: declared::UpgradeRequest = message(request);
                values.type_name = request.type_name;
                values.stored = Some((request.version, request.raw_state.unwrap_or_default().json));
            }
            Rpc::ReadResource => {
                let request: declared::ReadRequest = message(request);
                values.type_name = request.type_name;
                values.prior = decode(request.current_state)?;
                values.result = decode(message::<declared::ReadResponse>(response).new_state)?;
            }
            Rpc::PlanResourceChange => {
                let request: declared::PlanRequest = message(request);
                let response: declared::PlanResponse = message(response);
                values.type_name = request.type_name;
                values.config = decode(request.config)?;
                values.prior = decode(request.prior_state)?;
                values.planned = decode(response.planned_state)?;
                values.is_from_older_sdk = response.legacy_type_system;
            }
            Rpc::ApplyResourceChange => {
                let request: declared::ApplyRequest = message(request);
                let response: declared::ApplyResponse = message(response);
                values.type_name = request.type_name;
                values.config = decode(request.config)?;
                values.planned = decode(request.planned_state)?;
                values.result = decode(response.new_state)?;
                values.prior = decode(request.prior_state).unwrap_or_default();
                values.is_from_older_sdk = response.legacy_type_system;
            }
            _ => {}
        }
        Ok(values)
    }
}

/// Empty if the body has no whole message.
fn message<M: Message + Default>(body: &Bytes) -> M {
    let first = framing::messages(body).next().unwrap_or_default();
    M::decode(body.slice_ref(first)).unwrap_or_default()
}

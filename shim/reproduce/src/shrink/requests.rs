//! The requests that Terraform would send for a changed configuration.

use protocol::Rpc;
use protocol::editable::EditableMessage;
use protocol::rpc::{Carries, Effect};
use protocol::schema::Shape;
use protocol::value::Value;

use super::failed_call::{FailedCall, field_of};

/// Absent where the call is a validation itself, or has no configuration.
pub fn validation(subject: &FailedCall, config: &Value) -> Option<(Rpc, Vec<u8>)> {
    let call = subject.call;
    let rpc = match call.rpc.carries() {
        _ if call.rpc.effect() == Effect::Validates || call.rpc == Rpc::ReadResource => return None,
        Carries::ProviderConfig => Rpc::ValidateProviderConfig,
        Carries::DataSource => Rpc::ValidateDataResourceConfig,
        _ => Rpc::ValidateResourceConfig,
    };
    let mut request = EditableMessage::request(rpc, call.type_name().unwrap_or_default())?;
    request.set_value("config", config);
    request.allow_write_only();
    Some((rpc, request.to_body()))
}

/// The recorded request with this value. That of a create still lacks its plan.
pub fn changed(subject: &FailedCall, value: &Value) -> EditableMessage {
    let mut request = subject.request.clone();
    request.set_value(field_of(subject.call.rpc).unwrap_or_default(), value);
    if subject.call.rpc == Rpc::PlanResourceChange {
        request.set_value("proposed_new_state", &proposal(subject, value));
    }
    request
}

pub fn plan_of_create(subject: &FailedCall, config: &Value) -> Option<Vec<u8>> {
    let mut request = EditableMessage::request(Rpc::PlanResourceChange, subject.call.type_name()?)?;
    request.set_value("prior_state", &Value::Nil);
    request.set_value("proposed_new_state", &proposal(subject, config));
    request.set_value("config", config);
    request.copy("provider_meta", &subject.request, "provider_meta");
    request.allow_write_only();
    Some(request.to_body())
}

pub fn create(subject: &FailedCall, config: &Value, plan: &EditableMessage) -> Vec<u8> {
    let mut request = changed(subject, config);
    for field in ["planned_state", "planned_private", "planned_identity"] {
        request.copy(field, plan, field);
    }
    request.to_body()
}

/// `created` is the answer to a create, and `state` the object in it.
pub fn delete(subject: &FailedCall, created: &EditableMessage, state: &Value) -> Vec<u8> {
    let mut request = subject.request.clone();
    request.set_value("prior_state", &without_unknowns(state));
    request.set_value("planned_state", &Value::Nil);
    request.set_value("config", &Value::Nil);
    request.copy("planned_private", created, "private");
    request.copy("planned_identity", created, "new_identity");
    request.to_body()
}

/// The configuration, with the prior values of the computed attributes that it leaves out.
fn proposal(subject: &FailedCall, config: &Value) -> Value {
    let Shape::Object(attributes) = &subject.shape else { return config.clone() };
    let prior = subject.request.value("prior_state").unwrap_or(Value::Nil);
    let recorded = subject.request.value("proposed_new_state");
    let mut members = Vec::new();
    for (name, attribute) in attributes {
        let name = name.as_str();
        let proposed = match &recorded {
            Some(recorded) if config[name] == subject.value[name] => &recorded[name],
            _ if attribute.is_write_only => &Value::Nil,
            _ if attribute.is_computed && config[name].is_nil() => &prior[name],
            _ => &config[name],
        };
        members.push((name.into(), proposed.clone()));
    }
    Value::Map(members)
}

/// A create that failed halfway can leave some, and Terraform stores them as null.
fn without_unknowns(value: &Value) -> Value {
    match value {
        Value::Ext(..) => Value::Nil,
        Value::Array(items) => items.iter().map(without_unknowns).collect(),
        Value::Map(members) => {
            Value::Map(members.iter().map(|(key, it)| (key.clone(), without_unknowns(it))).collect())
        }
        other => other.clone(),
    }
}

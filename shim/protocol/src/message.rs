//! A recorded message taken apart by `proto/values.proto`, so that its values can be read and rewritten.

use std::sync::LazyLock;

use prost::Message as _;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, ReflectMessage as _, Value as Field};

use super::schema::{Schemas, Shape};
use super::value::{self, Value};
use super::{Rpc, framing};

static DECLARED: LazyLock<DescriptorPool> = LazyLock::new(|| {
    DescriptorPool::decode(&include_bytes!(concat!(env!("OUT_DIR"), "/values.descriptors"))[..]).unwrap_or_default()
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Request,
    Response,
}

/// What a field holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldKind {
    /// A configuration, a state, an argument or a result.
    Value,
    /// Bytes that only the provider understands.
    Blob,
    /// A diagnostic's words.
    Prose,
    /// The name of a type, which is the provider's and no secret.
    Name,
    Flag,
}

#[derive(Clone)]
pub struct MessageField {
    /// The field's name in the protocol.
    pub label: String,
    pub kind: FieldKind,
    pub value: Value,
    pub shape: Shape,
}

/// The shapes of one call's values.
#[derive(Default)]
pub struct Shapes {
    pub own: Shape,
    meta: Shape,
}

impl From<Shape> for Shapes {
    fn from(own: Shape) -> Self {
        Self { own, meta: Shape::Unknown }
    }
}

impl Shapes {
    pub fn new(schemas: &Schemas, rpc: Rpc, type_name: Option<&str>) -> Self {
        Self { own: schemas.of(rpc, type_name.unwrap_or_default()), meta: schemas.of_provider_meta() }
    }
}

/// The parts of each whole message in a body. There are none if its method is not declared.
pub fn parts(rpc: Rpc, side: Side, body: &[u8], shapes: &Shapes) -> Vec<MessageField> {
    let mut found = Vec::new();
    for mut message in decode(rpc, side, body).unwrap_or_default() {
        visit(&mut message, "", shapes, false, &mut |part| found.push(part.clone()));
    }
    found
}

/// Gives the body with each part as `change` leaves it. With `strict`, whatever is not understood is left out.
pub fn rewrite(
    rpc: Rpc,
    side: Side,
    body: &[u8],
    shapes: &Shapes,
    strict: bool,
    mut change: impl FnMut(&mut MessageField),
) -> Option<Vec<u8>> {
    let rewritten = decode(rpc, side, body)?.into_iter().flat_map(|mut message| {
        visit(&mut message, "", shapes, strict, &mut change);
        framing::frame(&message.encode_to_vec())
    });
    Some(rewritten.collect())
}

pub(super) fn descriptor(rpc: Rpc, side: Side) -> Option<MessageDescriptor> {
    let method = DECLARED.services().next()?.methods().find(|method| Some(method.name()) == rpc.name())?;
    Some(if side == Side::Request { method.input() } else { method.output() })
}

pub(super) fn decode(rpc: Rpc, side: Side, body: &[u8]) -> Option<Vec<DynamicMessage>> {
    let descriptor = descriptor(rpc, side)?;
    framing::messages(body).map(|message| DynamicMessage::decode(descriptor.clone(), message).ok()).collect()
}

fn visit(
    message: &mut DynamicMessage,
    within: &str,
    shapes: &Shapes,
    strict: bool,
    change: &mut dyn FnMut(&mut MessageField),
) {
    if strict {
        message.take_unknown_fields().for_each(drop);
    }
    let holds_value = matches!(message.descriptor().name(), "DynamicValue" | "RawState");
    for (descriptor, field) in message.fields_mut() {
        let name = descriptor.name();
        let label = if holds_value || name == "identity_data" { within } else { name };
        let items = match field {
            Field::List(items) => &mut items[..],
            single => std::slice::from_mut(single),
        };
        for field in items {
            match field {
                Field::Message(inner) => visit(inner, label, shapes, strict, change),
                leaf => visit_leaf(leaf, label, holds_value.then_some(name), shapes, change),
            }
        }
    }
}

/// `encoding` is given for a field that holds a value.
fn visit_leaf(
    field: &mut Field,
    label: &str,
    encoding: Option<&str>,
    shapes: &Shapes,
    change: &mut dyn FnMut(&mut MessageField),
) {
    let (kind, value) = read_leaf(field, label, encoding);
    let shape = match label {
        _ if kind != FieldKind::Value || label == "id" => Shape::Text,
        "provider_meta" => shapes.meta.clone(),
        _ if label.ends_with("identity") || label == "source_state" => Shape::Unknown,
        _ => shapes.own.clone(),
    };
    let mut part = MessageField { label: label.to_owned(), kind, value: value.clone(), shape };
    change(&mut part);
    *field = match (kind, encoding, part.value) {
        (FieldKind::Flag | FieldKind::Name, ..) => return,
        (.., same) if same == value => return,
        (FieldKind::Value, Some("json"), changed) => Field::Bytes(value::to_json(&changed).to_string().into()),
        (FieldKind::Value, Some(_), changed) => Field::Bytes(value::encode(&changed).into()),
        (FieldKind::Blob, _, changed) => Field::Bytes(changed.as_slice().unwrap_or_default().to_vec().into()),
        (.., changed) => Field::String(changed.as_str().unwrap_or_default().to_owned()),
    };
}

fn read_leaf(field: &Field, label: &str, encoding: Option<&str>) -> (FieldKind, Value) {
    match field {
        Field::Bytes(bytes) => {
            let decoded = match encoding {
                Some("json") => serde_json::from_slice(bytes).ok().map(|json| value::from_json(&json)),
                Some(_) => value::decode(bytes),
                None => None,
            };
            match decoded {
                Some(value) => (FieldKind::Value, value),
                None => (FieldKind::Blob, Value::Binary(bytes.to_vec())),
            }
        }
        Field::String(text) => {
            let kind = match label {
                "id" => FieldKind::Value,
                "summary" | "detail" | "text" => FieldKind::Prose,
                _ => FieldKind::Name,
            };
            (kind, text.as_str().into())
        }
        Field::Bool(flag) => (FieldKind::Flag, (*flag).into()),
        Field::I64(number) => (FieldKind::Flag, (*number).into()),
        Field::I32(number) => (FieldKind::Flag, (*number).into()),
        _ => (FieldKind::Flag, 0.into()),
    }
}

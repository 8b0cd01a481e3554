//! A provider's schema as the shapes of its values.

use std::collections::BTreeMap;

use prost::Message as _;
use serde_json::Value as Json;

use super::Rpc;
use super::rpc::Carries;

mod declared {
    include!(concat!(env!("OUT_DIR"), "/schema.rs"));
}

/// The nesting of a block that is never null.
const GROUP: i32 = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Shape {
    /// No schema says. Anything in it may be a secret, its keys too.
    #[default]
    Unknown,
    Text,
    Flag,
    /// A large one is sent as a string.
    Number,
    List(Box<Shape>),
    Set(Box<Shape>),
    Map(Box<Shape>),
    Object(BTreeMap<String, Attribute>),
    /// The value brings its own type.
    Dynamic,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attribute {
    pub shape: Shape,
    /// Sensitive or write-only.
    pub secret: bool,
    pub is_write_only: bool,
    /// A configuration must have it.
    pub is_required: bool,
    /// The provider may give it a value where the configuration has none.
    pub is_computed: bool,
    /// A nested block that is absent is empty, where an attribute is null.
    pub is_block: bool,
}

#[derive(Default)]
pub struct Schemas {
    declared: declared::Schemas,
    protocol: u32,
}

/// Whether a process of this provider works without having been asked for its schema.
pub fn is_optional(message: &[u8]) -> bool {
    declared::Capable::decode(message)
        .is_ok_and(|schema| schema.server_capabilities.is_some_and(|it| it.get_provider_schema_optional))
}

impl Schemas {
    /// A schema that cannot be read says nothing.
    pub fn read(message: &[u8], protocol: u32) -> Self {
        Self { declared: declared::Schemas::decode(message).unwrap_or_default(), protocol }
    }

    /// The shape of the configuration and the states in a call.
    pub fn of(&self, rpc: Rpc, type_name: &str) -> Shape {
        let all = &self.declared;
        self.shape(match rpc.carries() {
            Carries::ProviderConfig => all.provider.as_ref(),
            Carries::DataSource => all.data_source_schemas.get(type_name),
            Carries::Ephemeral => all.ephemeral_resource_schemas.get(type_name),
            Carries::Action => all.action_schemas.get(type_name).and_then(|action| action.schema.as_ref()),
            Carries::Resource | Carries::List | Carries::StateStore => all.resource_schemas.get(type_name),
            Carries::Function | Carries::Nothing => None,
        })
    }

    pub fn version_of_resource(&self, type_name: &str) -> Option<i64> {
        Some(self.declared.resource_schemas.get(type_name)?.version)
    }

    pub fn of_provider_meta(&self) -> Shape {
        self.shape(self.declared.provider_meta.as_ref())
    }

    fn shape(&self, schema: Option<&declared::Schema>) -> Shape {
        schema.and_then(|schema| schema.block.as_ref()).map(|block| self.block(block)).unwrap_or_default()
    }

    fn block(&self, block: &declared::Block) -> Shape {
        let attributes = block.attributes.iter().filter_map(|bytes| match self.protocol {
            5 => declared::Attribute5::decode(&bytes[..]).ok().map(|old| declared::Attribute6 {
                name: old.name,
                r#type: old.r#type,
                required: old.required,
                computed: old.computed,
                sensitive: old.sensitive,
                nested_type: None,
                write_only: old.write_only,
            }),
            _ => declared::Attribute6::decode(&bytes[..]).ok(),
        });
        let blocks = block.block_types.iter().map(|nested| {
            let shape = nest(nested.nesting, nested.block.as_ref().map(|block| self.block(block)).unwrap_or_default());
            let is_required = nested.min_items > 0 || nested.nesting == GROUP;
            let is_computed = nested.block.as_ref().is_some_and(|block| block.computed);
            let block = Attribute { shape, is_required, is_computed, is_block: true, ..Attribute::default() };
            (nested.type_name.clone(), block)
        });
        Shape::Object(attributes.map(attribute).chain(blocks).collect())
    }
}

fn attribute(declared: declared::Attribute6) -> (String, Attribute) {
    let shape = match declared.nested_type {
        Some(nested) => nest(nested.nesting, Shape::Object(nested.attributes.into_iter().map(attribute).collect())),
        None => serde_json::from_slice(&declared.r#type).map(|written| Shape::of_type(&written)).unwrap_or_default(),
    };
    let attribute = Attribute {
        shape,
        secret: declared.sensitive || declared.write_only,
        is_write_only: declared.write_only,
        is_required: declared.required,
        is_computed: declared.computed,
        is_block: false,
    };
    (declared.name, attribute)
}

fn nest(nesting: i32, shape: Shape) -> Shape {
    match nesting {
        2 => Shape::List(shape.into()),
        3 => Shape::Set(shape.into()),
        4 => Shape::Map(shape.into()),
        _ => shape,
    }
}

impl Shape {
    /// Reads a type as Terraform writes it, such as `["list", "string"]`.
    pub fn of_type(written: &Json) -> Self {
        let inner = || Box::new(Self::of_type(&written[1]));
        match written.as_str().or(written[0].as_str()) {
            Some("string") => Self::Text,
            Some("bool") => Self::Flag,
            Some("number") => Self::Number,
            Some("dynamic") => Self::Dynamic,
            Some("list") => Self::List(inner()),
            Some("set") => Self::Set(inner()),
            Some("map") => Self::Map(inner()),
            Some("object") => {
                let mut attributes = BTreeMap::new();
                let Some(members) = written[1].as_object() else { return Self::Object(attributes) };
                for (name, member) in members {
                    attributes.insert(name.clone(), Attribute { shape: Self::of_type(member), ..Attribute::default() });
                }
                Self::Object(attributes)
            }
            _ => Self::Unknown,
        }
    }

    /// The shape under a key or in a list, and whether it is marked secret.
    pub fn child(&self, key: Option<&str>) -> (&Self, bool) {
        match self {
            Self::List(inner) | Self::Set(inner) | Self::Map(inner) => (inner, false),
            Self::Object(attributes) => match key.and_then(|key| attributes.get(key)) {
                Some(found) => (&found.shape, found.secret),
                None => (&Self::Unknown, false),
            },
            Self::Dynamic => (self, false),
            _ => (&Self::Unknown, false),
        }
    }
}

#[cfg(any(test, feature = "testing"))]
pub mod testing {
    use super::*;

    /// An object from a type as Terraform writes it. Attributes whose names begin with `secret` are marked,
    /// and those whose names begin with `computed` or `required`, or end with `_wo` or `_block`, too.
    pub fn shape(members: Json) -> Shape {
        fn mark(shape: &mut Shape) {
            match shape {
                Shape::List(inner) | Shape::Set(inner) | Shape::Map(inner) => mark(inner),
                Shape::Object(attributes) => attributes.iter_mut().for_each(|(name, attribute)| {
                    attribute.secret = name.starts_with("secret");
                    attribute.is_write_only = name.ends_with("_wo");
                    attribute.is_block = name.ends_with("_block");
                    attribute.is_computed = name.starts_with("computed");
                    attribute.is_required = name.starts_with("required");
                    mark(&mut attribute.shape);
                }),
                _ => {}
            }
        }
        let mut shape = Shape::of_type(&serde_json::json!(["object", members]));
        mark(&mut shape);
        shape
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn write_only_and_nested_attributes_are_secret_in_either_protocol() {
        let text = br#""string""#.to_vec();
        let inner =
            declared::Attribute6 { name: "b".into(), r#type: text.clone(), write_only: true, ..Default::default() };
        let nested_type = Some(declared::NestedObject { attributes: vec![inner], nesting: 2 });
        let new = declared::Attribute6 { name: "a".into(), nested_type, ..Default::default() }.encode_to_vec();
        let old = declared::Attribute5 { name: "a".into(), r#type: text, write_only: true, ..Default::default() }
            .encode_to_vec();
        let read = |protocol, attribute| {
            Schemas { protocol, ..Schemas::default() }.block(&declared::Block {
                attributes: vec![attribute],
                block_types: Vec::new(),
                computed: false,
            })
        };
        assert_eq!(read(5, old).child(Some("a")), (&Shape::Text, true));
        assert_eq!(read(6, new).child(Some("a")).0.child(None).0.child(Some("b")), (&Shape::Text, true));
    }
}

//! A state in format 4, as `state pull` prints it. What is not changed is written back exactly as it was read.

use std::collections::BTreeMap;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::{RawValue, to_raw_value};

use crate::resource::Instance;

const FORMAT: u64 = 4;

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    /// The parser's own words could quote a value.
    #[error("the state is not what tfshim expects, at line {0}")]
    Malformed(usize),
    #[error("the state is not in format {FORMAT}, which is the one that tfshim knows")]
    OtherFormat,
}

impl From<serde_json::Error> for StateError {
    fn from(error: serde_json::Error) -> Self {
        Self::Malformed(error.line())
    }
}

/// The members of a JSON object. A number in them keeps all its digits.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
pub struct Members(BTreeMap<String, Box<RawValue>>);

impl Members {
    pub fn get<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_str(self.0.get(name)?.get()).ok()
    }

    /// A null removes the member.
    pub fn set(&mut self, name: &str, value: impl Serialize) {
        match to_raw_value(&value) {
            Ok(value) if value.get() != "null" => self.0.insert(name.to_owned(), value),
            _ => self.0.remove(name),
        };
    }

    fn take_list(&mut self, name: &str) -> Result<Vec<Self>, StateError> {
        let list: Option<_> = serde_json::from_str(self.0.remove(name).as_deref().map_or("null", RawValue::get))?;
        Ok(list.unwrap_or_default())
    }
}

/// One object of a managed resource, current or deposed.
#[derive(Clone, Debug)]
pub struct Object {
    /// All of its resource's members but its address and its instances.
    pub resource: Members,
    pub members: Members,
}

impl Object {
    pub fn is_current(&self) -> bool {
        self.members.get::<String>("deposed").is_none()
    }

    pub fn is_tainted(&self) -> bool {
        self.members.get::<String>("status").is_some_and(|status| status == "tainted")
    }

    pub fn attributes(&self) -> serde_json::Value {
        self.members.get("attributes").unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default)]
pub struct State {
    /// All but the resources.
    pub members: Members,
    pub objects: BTreeMap<Instance, Vec<Object>>,
    data_sources: Vec<Members>,
}

impl State {
    /// An empty text stands for a state that has never been written.
    pub fn parse(text: &str) -> Result<Self, StateError> {
        let mut state = Self::default();
        if text.is_empty() {
            return Ok(state);
        }
        state.members = serde_json::from_str(text)?;
        if state.members.get("version") != Some(FORMAT) {
            return Err(StateError::OtherFormat);
        }
        for mut resource in state.members.take_list("resources")? {
            let text = |name| resource.get::<String>(name).unwrap_or_default();
            if text("mode") != "managed" {
                state.data_sources.push(resource);
                continue;
            }
            let place = Instance { module: text("module"), type_name: text("type"), name: text("name"), key: None };
            for members in resource.take_list("instances")? {
                let instance = Instance { key: members.get("index_key"), ..place.clone() };
                state.objects.entry(instance).or_default().push(Object { resource: resource.clone(), members });
            }
        }
        Ok(state)
    }

    /// Absent until the state has been written. A backend may make one up for each pull until then.
    pub fn lineage(&self) -> Option<String> {
        self.members.get("lineage").filter(|lineage: &String| !lineage.is_empty() && !self.is_unwritten())
    }

    fn is_unwritten(&self) -> bool {
        self.serial() == 0 && self.objects.is_empty()
    }

    pub fn serial(&self) -> u64 {
        self.members.get("serial").unwrap_or(0)
    }

    pub fn at(&self, instance: &Instance) -> &[Object] {
        self.objects.get(instance).map_or(&[], Vec::as_slice)
    }

    pub fn to_text(&self) -> Result<String, StateError> {
        let all = self.objects.iter().flat_map(|(instance, objects)| objects.iter().map(move |it| (instance, it)));
        let all: Vec<_> = all.collect();
        let mut resources = self.data_sources.clone();
        for objects in all.chunk_by(|(one, _), (next, _)| one.is_of_same_resource(next)) {
            let (instance, first) = objects[0];
            let mut resource = first.resource.clone();
            resource.set("module", Some(&instance.module).filter(|module| !module.is_empty()));
            resource.set("mode", "managed");
            resource.set("type", &instance.type_name);
            resource.set("name", &instance.name);
            let with_key = |(instance, object): &(&Instance, &Object)| {
                let mut members = object.members.clone();
                members.set("index_key", &instance.key);
                members
            };
            resource.set("instances", Vec::from_iter(objects.iter().map(with_key)));
            resources.push(resource);
        }
        let mut members = self.members.clone();
        members.set("version", FORMAT);
        members.set("resources", resources);
        Ok(serde_json::to_string(&members)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_not_known_or_not_changed_is_written_back_as_it_was() {
        let text = r#"{"later":[1],"lineage":"l","resources":[{"instances":[],"mode":"data","name":"d","type":"t"},{"instances":[{"attributes":{"z":123456789012345678901234567890.10,"a":1},"index_key":"k","later":2}],"mode":"managed","module":"module.m[0]","name":"n","provider":"p","type":"t"}],"serial":3,"version":4}"#;
        let state = State::parse(text).unwrap();
        assert_eq!(state.at(&Instance::parse(r#"module.m[0].t.n["k"]"#).unwrap()).len(), 1);
        assert_eq!(state.to_text().unwrap(), text);
        assert!(matches!(State::parse(r#"{"version":5}"#), Err(StateError::OtherFormat)));
    }
}

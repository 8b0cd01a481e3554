//! Makes of a provider's answer the object that the CLI would have stored.

use journal::protection::{Answer, Intent, Note};
use protocol::Change as Action;
use protocol::schema::Shape;
use protocol::value::{self, Unknowns, Value};
use serde_json::Value as Json;
use terraform::blocks::Blocks;
use terraform::resource::Instance;
use terraform::state::{Members, Object};

use crate::attributes;
use crate::notes::Notes;
use crate::plan::Plan;
use crate::schemas::{Schemas, TypeSchema};
use crate::sensitive_paths::{self, Path};

/// Why the changes at one address are not written. It follows "Not written, because".
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the address has changed in the state since the run")]
    ChangedSince,
    #[error("its result was not kept")]
    NotKept,
    #[error("it is not certain which address is its own")]
    NoAddress,
    #[error("the CLI's log did not name its provider")]
    NoProvider,
    #[error("its result does not fit the schema of the provider that is installed here")]
    OtherSchema,
}

pub struct ObjectMaker<'a> {
    pub notes: &'a Notes,
    pub schemas: &'a Schemas,
    pub plan: &'a Plan,
    pub blocks: &'a Blocks,
    /// Older CLIs store only the marks that come from the configuration.
    pub stores_marks_of_schema: bool,
}

impl ObjectMaker<'_> {
    /// `before` is the object that an update changes.
    pub fn make(
        &self,
        address: &str,
        (intent, answer): (&Intent, &Answer),
        before: Option<&Object>,
    ) -> Result<Object, Obstacle> {
        let schema = self.schemas.of(&intent.provider, &intent.type_name).ok_or(Obstacle::OtherSchema)?;
        let result = answer.object.as_ref().and_then(|object| value::decode(&object.0)).ok_or(Obstacle::NotKept)?;
        let mut members = Members::default();
        members.set("schema_version", schema.version);
        members.set("attributes", attributes::stored(&result, &schema.its_type).ok_or(Obstacle::OtherSchema)?);
        members.set("private", Some(&answer.private).filter(|private| !private.0.is_empty()));
        if let Some((version, its_type)) = &schema.identity {
            let identity = answer.identity.as_ref().and_then(|identity| value::decode(&identity.0));
            members.set("identity_schema_version", version);
            members.set("identity", identity.and_then(|identity| attributes::stored(&identity, its_type)));
        }
        members.set("dependencies", self.notes.dependencies(address));
        members.set("create_before_destroy", self.notes.has(address, &Note::CreatesBeforeDestroy));
        let attributes = members.get("attributes").unwrap_or_default();
        members.set("sensitive_attributes", self.sensitive_paths(address, intent, &schema, &attributes));
        let is_tainted = match intent.change {
            Action::Create => {
                self.has_failed(address, (intent, answer), &result, &schema) || self.is_unprovisioned(address)
            }
            _ => before.is_some_and(Object::is_tainted),
        };
        members.set("status", is_tainted.then_some("tainted"));

        let mut resource = Members::default();
        let provider = self.notes.provider(address).ok_or(Obstacle::NoProvider)?;
        match self.notes.provider_key(address) {
            Some(key) => members.set("provider", format!("{provider}{key}")),
            None => resource.set("provider", provider),
        }
        Ok(Object { resource, members })
    }

    /// Its provisioners had not been seen to finish, or had failed.
    pub fn is_unprovisioned(&self, address: &str) -> bool {
        self.notes.may_be_unprovisioned(address)
            && !Instance::parse(address).is_some_and(|instance| self.blocks.provisions_only_at_destroy(&instance))
    }

    /// The CLI may have been killed before it could judge the answer.
    fn has_failed(
        &self,
        address: &str,
        (intent, answer): (&Intent, &Answer),
        result: &Value,
        schema: &TypeSchema,
    ) -> bool {
        if answer.has_error || self.notes.has(address, &Note::Tainted) {
            return true;
        }
        let planned = intent.planned.as_ref().and_then(|planned| value::decode(&planned.0));
        let breaks_plan = |planned: Value| {
            !value::differences([&planned, result], &Shape::of_type(&schema.its_type), Unknowns::MatchAnything)
                .is_empty()
        };
        let has_unknown = || value::leaves(result, &Shape::Dynamic, true).iter().any(|leaf| leaf.value.is_ext());
        self.notes.ending(address).is_none_or(|(_, failed)| failed)
            && (has_unknown() || (!answer.is_from_older_sdk && planned.is_some_and(breaks_plan)))
    }

    fn sensitive_paths(&self, address: &str, intent: &Intent, schema: &TypeSchema, attributes: &Json) -> Vec<Path> {
        let declared = sensitive_paths::in_schema(&schema.block, attributes);
        let mut paths = match self.plan.marks.get(address) {
            Some(marks) => sensitive_paths::in_plan(marks, attributes, &schema.its_type),
            None => {
                sensitive_paths::of_all_arguments(intent.planned.as_ref().and_then(|it| value::decode(&it.0)).as_ref())
            }
        };
        paths.retain(|path| !declared.contains(path));
        if self.stores_marks_of_schema {
            paths.extend(declared);
        }
        paths.sort_by_cached_key(|path| String::from_iter(path.iter().map(Json::to_string)));
        paths
    }
}

//! Keeps a try from creating what is already there. Many a create overwrites, and the try would then destroy it.

use std::collections::HashSet;
use std::path::Path;

use analysis::recording::Recording;
use facts::cli::Cli;
use facts::protocol::Rpc;
use facts::protocol::editable::EditableMessage;
use facts::protocol::message::Side;
use facts::protocol::value::{self, Value};
use serde_json::Value as Json;

use super::Job;
use super::place::Place;
use super::setting::Setting;
use super::subject::Subject;
use crate::messages::say;
use crate::session::wrapper;
use crate::snapshot::starting_state;
use crate::terraform::invocation::Invocation;

const LONGEST_PATH: usize = 4096;

pub struct Existing<'a> {
    subject: &'a Subject<'a>,
    setting: &'a Setting,
    /// Those of the call's type. There are none to mind unless it is a create.
    objects: Vec<Object>,
}

struct Object {
    address: String,
    state: Value,
}

impl<'a> Existing<'a> {
    pub fn find(job: &Job, recording: &Recording, subject: &'a Subject, setting: &'a Setting) -> Self {
        if !subject.creates() {
            return Self { subject, setting, objects: Vec::new() };
        }
        let objects = match current_state(job, setting) {
            Some(state) => in_state(&state, job.call.type_name().unwrap_or_default()),
            None => {
                say("the current state cannot be read, so only the objects in the recording are known to exist");
                in_recording(job, recording)
            }
        };
        Self { subject, setting, objects }
    }

    pub fn conflict_of_recorded(&self) -> Option<String> {
        let is_own = |object: &&Object| Some(&object.address) == self.subject.call.address.as_ref();
        if let Some(object) = self.objects.iter().find(is_own) {
            return Some(format!("{} exists now, and a try could overwrite it; destroy it first", object.address));
        }
        self.conflict_apart_from(&self.subject.value, &HashSet::new())
    }

    /// A file that the recorded request names, and that was not there at first, is an earlier try's.
    pub fn conflict(&self, config: &Value) -> Option<String> {
        let recorded = &self.subject.value;
        let leaves = Place::root(&self.subject.shape).leaves(recorded);
        self.conflict_apart_from(config, &leaves.iter().filter_map(|leaf| leaf.get(recorded).as_str()).collect())
    }

    fn conflict_apart_from(&self, config: &Value, checked: &HashSet<&str>) -> Option<String> {
        if !self.subject.creates() {
            return None;
        }
        let root = Place::root(&self.subject.shape);
        if let Some(object) = self.objects.iter().find(|object| may_be_the_same(&root, config, &object.state)) {
            return Some(format!("it has the name of {}, which exists and could be overwritten", object.address));
        }
        let names_file =
            |leaf: &Place| leaf.get(config).as_str().is_some_and(|it| !checked.contains(it) && self.is_real_file(it));
        let leaf = root.leaves(config).into_iter().find(names_file)?;
        Some(format!(
            "`{}` names a file outside the working directory, which a try could overwrite and then delete; record it \
             with a copy in the working directory",
            leaf.path
        ))
    }

    fn is_real_file(&self, text: &str) -> bool {
        if text.len() > LONGEST_PATH {
            return false;
        }
        let path = match (text.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => path_clean::clean(self.setting.directory.join(text)),
        };
        path.is_file() && !path.starts_with(self.setting.scratch.path())
    }
}

/// No schema says which attributes name an object, so it goes by those that are required or called like a name.
fn may_be_the_same(root: &Place, config: &Value, state: &Value) -> bool {
    const NAMING_WORDS: [&str; 6] = ["name", "filename", "id", "identifier", "key", "bucket"];
    let is_naming = |place: &Place| place.name().rsplit('_').next().is_some_and(|word| NAMING_WORDS.contains(&word));
    let children = root.children(config);
    let leaves: Vec<_> = children.iter().flat_map(|child| child.leaves(config)).collect();
    let is_equal = |leaf: &Place| leaf.get(config) == leaf.get(state);
    let names: Vec<_> = leaves.iter().filter(|leaf| is_naming(leaf)).collect();
    if !names.is_empty() {
        return names.into_iter().all(is_equal);
    }
    let required: Vec<_> =
        children.iter().filter(|child| child.is_required()).flat_map(|it| it.leaves(config)).collect();
    !required.is_empty() && required.iter().all(is_equal)
}

fn current_state(job: &Job, setting: &Setting) -> Option<Json> {
    // Neither a program nor a directory is taken from a stranger's bundle.
    let command = job.run.command_of(job.run.launch_of(job.call)).filter(|_| !job.is_bundle)?;
    let cli = Cli::named(command.start.program.as_ref())?;
    let program = wrapper::find_real(cli.program().as_ref())?;
    let buffer = setting.scratch.path().join("state");
    let directory = Path::new(&command.start.directory);
    let text = starting_state::read(program.as_os_str(), &Invocation::parse(&[]), directory, &buffer).ok()?;
    if text.is_empty() { Some(Json::Null) } else { serde_json::from_str(&text).ok() }
}

fn in_state(state: &Json, type_name: &str) -> Vec<Object> {
    let list = |json: &'_ Json| json.as_array().cloned().unwrap_or_default();
    let mut objects = Vec::new();
    for resource in list(&state["resources"]).iter().filter(|it| it["mode"] == "managed" && it["type"] == type_name) {
        let module = resource["module"].as_str().map(|module| format!("{module}.")).unwrap_or_default();
        let name = resource["name"].as_str().unwrap_or_default();
        for instance in list(&resource["instances"]) {
            let key = instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
            let address = format!("{module}{type_name}.{name}{key}");
            objects.push(Object { address, state: value::from_json(&instance["attributes"]) });
        }
    }
    objects
}

fn in_recording(job: &Job, recording: &Recording) -> Vec<Object> {
    let of_type = job.run.calls.iter().filter(|call| call.type_name() == job.call.type_name());
    let object = |call: &analysis::model::Call| {
        let response = EditableMessage::read(call.rpc, Side::Response, recording.response(job.run, call))?;
        let state = response.value("new_state").filter(|state| !state.is_nil())?;
        Some(Object { address: call.target()?.to_owned(), state })
    };
    of_type.filter(|call| matches!(call.rpc, Rpc::ReadResource | Rpc::ApplyResourceChange)).filter_map(object).collect()
}

#[cfg(test)]
mod tests {
    use facts::protocol::schema::testing::shape;
    use serde_json::json;

    use super::*;

    #[test]
    fn an_object_is_known_by_its_names_or_else_by_what_is_required() {
        let shape =
            shape(json!({ "name": "string", "zone_id": "string", "required_path": "string", "text": "string" }));
        let state = value::from_json(&json!({ "name": "a", "zone_id": "z", "required_path": "/p", "text": "old" }));
        for (config, is_same) in [
            (json!({ "name": "a", "zone_id": "z", "required_path": "/other", "text": "new" }), true),
            (json!({ "name": "a", "zone_id": "y", "required_path": "/p" }), false),
            (json!({ "name": "a" }), true),
            (json!({ "required_path": "/p", "text": "new" }), true),
            (json!({ "text": "old" }), false),
        ] {
            assert_eq!(may_be_the_same(&Place::root(&shape), &value::from_json(&config), &state), is_same, "{config}");
        }
    }
}

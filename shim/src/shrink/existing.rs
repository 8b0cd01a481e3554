//! Keeps a try from creating what is already there. Many a create overwrites, and the try would then destroy it.

use std::collections::HashSet;

use analysis::recording::Recording;
use facts::cli::Cli;
use facts::protocol::Rpc;
use facts::protocol::editable::EditableMessage;
use facts::protocol::message::Side;
use facts::protocol::value::{self, Value};
use serde_json::Value as Json;

use super::place::Place;
use super::setting::Setting;
use super::subject::Subject;
use super::{Job, ShrinkError, naming};
use crate::messages::say;
use crate::session::wrapper;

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
    pub fn find(
        job: &Job,
        recording: &Recording,
        subject: &'a Subject,
        setting: &'a Setting,
    ) -> Result<Self, ShrinkError> {
        if !subject.creates() {
            return Ok(Self { subject, setting, objects: Vec::new() });
        }
        let objects = match current_state(job, setting)? {
            Some(state) => in_state(&state, job.call.type_name().unwrap_or_default()),
            None => {
                say("the recorded directory is not here, so only the objects in the recording are known to exist");
                in_recording(job, recording)
            }
        };
        Ok(Self { subject, setting, objects })
    }

    /// The address of the object that a create has given in place of a new one.
    pub fn address_of(&self, created: &Value) -> Option<&str> {
        let id = created["id"].as_str().filter(|id| !id.is_empty())?;
        Some(&self.objects.iter().find(|object| object.state["id"].as_str() == Some(id))?.address)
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
        if let Some(object) = self.objects.iter().find(|object| naming::may_be_the_same(&root, config, &object.state)) {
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

/// Absent where there is none to ask for. A bundle has no starting point, so no path of a stranger's is followed.
fn current_state(job: &Job, setting: &Setting) -> Result<Option<Json>, ShrinkError> {
    let Some(start) = setting.start.as_ref().filter(|start| !job.is_bundle && start.directory.is_dir()) else {
        return Ok(None);
    };
    let unreadable = |cause: &dyn std::fmt::Display| {
        let directory = start.directory.display();
        let reason = format!("what exists is not known, since {cause}; make `state pull` work in {directory}");
        ShrinkError::refused(job.call, reason)
    };
    let command = job.run.command_of(job.run.launch_of(job.call));
    let cli = command.and_then(|command| Cli::named(command.start.program.as_ref())).unwrap_or(Cli::Terraform);
    let program = wrapper::find_real(cli.program().as_ref()).ok_or_else(|| unreadable(&"the CLI is not on PATH"))?;
    let buffer = setting.scratch.path().join("state");
    let text = start.current_state(program.as_os_str(), &buffer).map_err(|error| unreadable(&error))?;
    if text.is_empty() {
        return Ok(Some(Json::Null));
    }
    serde_json::from_str(&text).map_err(|_| unreadable(&"the state is not JSON"))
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

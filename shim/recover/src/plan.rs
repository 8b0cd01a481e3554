//! The run's plan, asked of the CLI once more. Only it says which values the configuration makes sensitive, and which
//! objects it moves.

use std::collections::HashMap;
use std::ffi::OsString;

use journal::protection::Planning;
use os::files;
use os::scratch::Scratch;
use serde::Deserialize;
use serde_json::Value as Json;
use terraform::own_commands::OwnCommands;
use terraform::resource::Instance;

use crate::error::RecoverError;

#[derive(Default)]
pub struct Plan {
    /// By address, the plan's `after_sensitive`.
    pub marks: HashMap<String, Json>,
    pub moves: Vec<(Instance, Instance)>,
}

#[derive(Deserialize)]
struct Printed {
    #[serde(default)]
    resource_changes: Vec<ResourceChange>,
    /// A move with no other change is here in some versions.
    #[serde(default)]
    resource_drift: Vec<ResourceChange>,
}

#[derive(Deserialize)]
struct ResourceChange {
    address: String,
    previous_address: Option<String>,
    change: PlannedChange,
}

#[derive(Deserialize)]
struct PlannedChange {
    #[serde(default)]
    after_sensitive: Json,
}

impl Plan {
    /// It refreshes nothing and takes no lock. Like any plan, it reads the configuration's data sources.
    pub fn ask(commands: &OwnCommands, planning: &Planning) -> Result<Self, RecoverError> {
        let scratch = Scratch::new().map_err(RecoverError::Scratch)?;
        let path = scratch.path().join("plan");
        match planning {
            Planning::Saved(plan) => files::replace(&path, &plan.0).map_err(RecoverError::Scratch)?,
            Planning::Afresh { options, .. } => {
                let own = ["-refresh=false", "-lock=false", "-input=false"].into_iter();
                let mut arguments: Vec<OsString> =
                    own.chain(options.iter().map(String::as_str)).map(Into::into).collect();
                arguments.extend(["-out".into(), path.clone().into()]);
                commands.read(&["plan"], &arguments).map_err(RecoverError::Plan)?;
            }
        }
        let printed = commands.read(&["show"], &["-json".into(), path.into()]).map_err(RecoverError::Plan)?;
        Self::parse(&printed)
    }

    fn parse(printed: &str) -> Result<Self, RecoverError> {
        let printed: Printed = serde_json::from_str(printed).map_err(|_| RecoverError::Output("show"))?;
        let mut plan = Self::default();
        for change in printed.resource_drift.iter().chain(&printed.resource_changes) {
            let from = change.previous_address.as_deref();
            let Some((source, target)) = from.and_then(Instance::parse).zip(Instance::parse(&change.address)) else {
                continue;
            };
            if source.type_name != target.type_name {
                let from = from.unwrap_or_default().to_owned();
                return Err(RecoverError::MoveToOtherType { from, to: change.address.clone() });
            }
            plan.moves.push((source, target));
        }
        // That of a delete is no object.
        let changes = printed.resource_changes.into_iter().filter(|it| it.change.after_sensitive.is_object());
        plan.marks = changes.map(|it| (it.address, it.change.after_sensitive)).collect();
        Ok(plan)
    }
}

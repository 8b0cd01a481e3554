//! Which types are emptied for one command. Its first launch decides, since the files may change while it runs.
#![expect(clippy::disallowed_methods, reason = "a worker owns it")]

use std::collections::HashSet;
use std::path::PathBuf;

use os::files;
use protocol::schema_file::Outline;
use serde::{Deserialize, Serialize};

/// A schema with less than this in its types is read too quickly to be worth a look at the configuration.
const LEAST_WORTH_TRIMMING: u64 = 256 * 1024;

/// Picks, from some types, those that the command surely does not use. An error says why it cannot be sure of any.
type FindUnused = Box<dyn Fn(HashSet<String>) -> Result<HashSet<String>, String> + Send + Sync>;

pub struct Trimming {
    /// The same for each launch of this provider in this command.
    pub decision_file: PathBuf,
    pub find_unused: FindUnused,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Decision {
    Emptied(HashSet<String>),
    /// With the reason, if there is one worth telling.
    Whole(Option<String>),
}

impl Trimming {
    /// `outline` is absent if the schema does not come from the cache.
    pub(super) fn decide(&self, outline: Option<&Outline>) -> Decision {
        if let Some(decision) = self.decision() {
            return decision;
        }
        let own = match outline.filter(|outline| outline.bytes_in_types() >= LEAST_WORTH_TRIMMING) {
            Some(outline) => (self.find_unused)(outline.type_names())
                .map_or_else(|reason| Decision::Whole(Some(reason)), Decision::Emptied),
            None => Decision::Whole(None),
        };
        // One that the other launches cannot learn of is not acted on.
        let first = serde_json::to_vec(&own).ok().and_then(|own| files::write_once(&self.decision_file, &own).ok());
        first.and_then(|first| serde_json::from_slice(&first).ok()).unwrap_or(Decision::Whole(None))
    }

    pub(super) fn emptied(&self) -> HashSet<String> {
        match self.decision() {
            Some(Decision::Emptied(types)) => types,
            _ => HashSet::new(),
        }
    }

    fn decision(&self) -> Option<Decision> {
        serde_json::from_slice(&std::fs::read(&self.decision_file).ok()?).ok()
    }
}

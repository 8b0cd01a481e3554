//! One create, update or delete, with no value in it.

use analysis::model::{Call, Command, Run, changes};
use journal::Outcome;
use journal::ids::CallId;
use protocol::Change as Action;
use protocol::object_tokens::ObjectTokens;
use serde::{Deserialize, Serialize};
use text::token::TokenKey;

/// A run stores these once its protection file is gone.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    /// Absent for one that only the CLI's log shows.
    pub call: Option<CallId>,
    pub address: Option<String>,
    pub possible_addresses: Vec<String>,
    pub type_name: String,
    pub action: Action,
    /// Whether it is known what came of it. No error proves that nothing did.
    pub has_outcome: bool,
    /// Either is also absent if the call was too large to look at, or its journal ends too soon.
    pub prior: Option<ObjectTokens>,
    pub result: Option<ObjectTokens>,
    /// The CLI's log shows a save after it. That save may not have ended, so this counts only where tokens cannot tell.
    pub was_saved: bool,
}

impl Change {
    pub fn all_in_journal(run: &Run, command: &Command) -> Vec<Self> {
        changes::of(run, command).filter_map(|call| Self::of_call(command, call)).collect()
    }

    fn of_call(command: &Command, call: &Call) -> Option<Self> {
        let action = call.subject.change?;
        let check = call.checked();
        Some(Self {
            call: Some(call.id),
            address: call.address.clone(),
            possible_addresses: call.possible_addresses.to_vec(),
            type_name: call.type_name()?.to_owned(),
            action,
            has_outcome: match action {
                Action::Delete => call.outcome == Outcome::Ok,
                _ if call.outcome == Outcome::Ok => !check.is_absent,
                _ => check.result.is_some() && !is_echo(&check.prior, &check.result),
            },
            prior: check.prior.clone(),
            result: check.result.clone(),
            was_saved: changes::was_saved(command, call),
        })
    }

    /// Its object exists only in the state, and only the CLI's log shows the change.
    pub fn is_built_in(&self) -> bool {
        self.type_name == "terraform_data"
    }

    /// What may stay in the run's folder.
    pub fn shortened(&self) -> Self {
        let [prior, result] = [&self.prior, &self.result].map(|tokens| tokens.clone().map(ObjectTokens::shortened));
        Self { prior, result, ..self.clone() }
    }

    /// Those of another key would match nothing, and so make all look lost.
    pub fn drop_tokens_unless_made_with(&mut self, key: &TokenKey) {
        for tokens in [&mut self.prior, &mut self.result] {
            tokens.take_if(|tokens| !tokens.were_made_with(key));
        }
    }
}

/// A provider returns the prior object with its error also if the update has taken effect.
pub fn is_echo(prior: &Option<ObjectTokens>, result: &Option<ObjectTokens>) -> bool {
    prior.as_ref().zip(result.as_ref()).is_some_and(|(prior, result)| prior.has_same_values(result))
}

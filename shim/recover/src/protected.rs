//! A protection file's records, put together.

use std::collections::{HashMap, HashSet};

use journal::ids::CallId;
use journal::protection::{Answer, Beginning, Blob, Intent, Kept, Record};
use os::process::ProcessIdentity;
use protocol::object_tokens::ObjectTokens;
use protocol::{Change as Action, value};
use terraform::resource::Instance;
use terraform::state::{State, StateError};
use text::token::TokenKey;

use crate::change::{Change, is_echo};
use crate::naming;
use crate::notes::Notes;

pub struct Protected {
    pub beginning: Beginning,
    /// The state that the command started from.
    pub base: State,
    pub notes: Notes,
    pub cli: Option<ProcessIdentity>,
    pub damaged_lines: usize,
    intents: Vec<Intent>,
    positions: HashMap<CallId, usize>,
    answers: HashMap<CallId, Answer>,
}

impl Protected {
    /// `None` if it has no beginning.
    pub fn of(kept: Kept) -> Result<Option<Self>, StateError> {
        let (mut beginning, mut cli) = (None, None);
        let (mut notes, mut intents, mut answers) = (Notes::default(), Vec::new(), HashMap::new());
        for record in kept.records {
            match record {
                Record::Began(began) => beginning = Some(*began),
                Record::Spawned(process) => cli = Some(process),
                Record::Noted(address, note) => notes.add(address, note),
                Record::Intent(intent) => intents.push(intent),
                Record::Answer(answer) => drop(answers.insert(answer.call, answer)),
            }
        }
        let Some(beginning) = beginning else { return Ok(None) };
        let base = State::parse(&beginning.state)?;
        let positions = intents.iter().enumerate().map(|(position, intent)| (intent.call, position)).collect();
        Ok(Some(Self { beginning, base, notes, cli, damaged_lines: kept.damaged_lines, intents, positions, answers }))
    }

    pub fn exchange(&self, change: &Change) -> Option<(&Intent, &Answer)> {
        let call = change.call?;
        Some((&self.intents[*self.positions.get(&call)?], self.answers.get(&call)?))
    }

    pub fn first_save_of(&self, change: &Change) -> Option<u64> {
        self.notes.first_save_after(change.address.as_deref()?, change.action)
    }

    /// `in_journal` helps to name them, and adds those that could not be kept.
    pub fn changes(&self, in_journal: Vec<Change>, key: &TokenKey) -> Vec<Change> {
        let mut changes: Vec<_> = self.intents.iter().map(|intent| self.unnamed(intent, key)).collect();
        let named: HashMap<_, _> = in_journal.iter().filter_map(|it| Some((it.call?, it.address.clone()?))).collect();
        let names = naming::of(&self.intents, &self.notes, |index, address| {
            let intent = &self.intents[index];
            self.notes.provider(address).is_none_or(|provider| provider.contains(&format!("\"{}\"", intent.provider)))
                && named.get(&intent.call).is_none_or(|name| name == address)
                && self.may_have_been_at(address, &changes[index], key)
        });
        for (change, addresses) in changes.iter_mut().zip(names.of_intents) {
            match addresses[..] {
                [only] => change.address = Some(only.to_owned()),
                [] => change.address = change.call.and_then(|call| named.get(&call).cloned()),
                _ => change.possible_addresses = addresses.into_iter().map(String::from).collect(),
            }
        }
        for change in &mut changes {
            change.was_saved = self.first_save_of(change).is_some();
        }
        // The journal may also know of an answer whose line is torn.
        for known in in_journal {
            match known.call.and_then(|call| self.positions.get(&call)).map(|&position| &mut changes[position]) {
                Some(change) if known.has_outcome && !change.has_outcome => {
                    (change.has_outcome, change.result, change.was_saved) = (true, known.result, known.was_saved);
                }
                Some(_) => {}
                None => changes.push(known),
            }
        }
        let addresses =
            |change: &Change| Vec::from_iter(change.address.iter().chain(&change.possible_addresses).cloned());
        let listed: HashSet<_> =
            changes.iter().flat_map(|change| addresses(change).into_iter().map(|it| (it, change.action))).collect();
        let unlisted =
            names.unclaimed.into_iter().filter(|&(address, action)| !listed.contains(&(address.to_owned(), action)));
        changes.extend(unlisted.filter_map(|(address, action)| self.only_announced(address, action)));
        changes
    }

    fn unnamed(&self, intent: &Intent, key: &TokenKey) -> Change {
        let tokens = |blob: &Blob| ObjectTokens::of_value(&value::decode(&blob.0)?, key);
        let answer = self.answers.get(&intent.call);
        let prior = intent.prior.as_ref().and_then(tokens);
        let result = answer.and_then(|answer| tokens(answer.object.as_ref()?));
        Change {
            call: Some(intent.call),
            address: None,
            possible_addresses: Vec::new(),
            type_name: intent.type_name.clone(),
            action: intent.change,
            has_outcome: answer.is_some_and(|answer| match intent.change {
                Action::Delete => !answer.has_error && answer.object.is_none(),
                _ => answer.object.is_some() && !(answer.has_error && is_echo(&prior, &result)),
            }),
            prior,
            result,
            was_saved: false,
        }
    }

    /// False only if each object that the address had at the start is surely another.
    fn may_have_been_at(&self, address: &str, change: &Change, key: &TokenKey) -> bool {
        let (Some(prior), Some(instance)) = (&change.prior, Instance::parse(address)) else { return true };
        let objects = self.base.at(&instance);
        let same_id = |attributes| ObjectTokens::of_json(&attributes, key)?.has_same_id(prior);
        objects.is_empty() || objects.iter().any(|object| same_id(object.attributes()) != Some(false))
    }

    /// A change of an untraced provider, or one that was killed on its way. An update that ended with no call only
    /// changed which values are sensitive.
    fn only_announced(&self, address: &str, action: Action) -> Option<Change> {
        let has_succeeded = action != Action::Delete && matches!(self.notes.ending(address), Some((_, false)));
        let change = Change {
            call: None,
            address: Some(address.to_owned()),
            possible_addresses: Vec::new(),
            type_name: naming::type_of(address).to_owned(),
            action,
            has_outcome: has_succeeded,
            prior: None,
            result: None,
            was_saved: self.notes.first_save_after(address, action).is_some(),
        };
        let is_worth_listing =
            if change.is_built_in() { has_succeeded } else { !has_succeeded || action != Action::Update };
        is_worth_listing.then_some(change)
    }
}

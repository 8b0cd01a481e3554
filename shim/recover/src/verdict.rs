//! Whether a state has a change. Nothing here sees a value of the run's, only tokens.

use std::collections::BTreeMap;

use protocol::Change as Action;
use protocol::object_tokens::ObjectTokens;
use serde::Serialize;
use terraform::resource::Instance;
use terraform::state::{Object, State};
use text::token::TokenKey;

use crate::change::Change;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Saved,
    Lost,
    MayExist,
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub status: Status,
    /// Of a create that is not saved: the state has an object at its address that the run did not make or replace.
    pub is_address_taken: bool,
    /// Of an update or a delete that is lost: the position of its object among those at its address.
    pub object: Option<usize>,
}

/// One object of the state.
struct Stored<'a> {
    object: &'a Object,
    tokens: Option<ObjectTokens>,
}

/// Whether an object may still be at an address from which the run's plan had moved it.
#[derive(Clone, Copy, PartialEq)]
pub enum Moves {
    None,
    /// Only by gaining or losing `count`.
    Implied,
    Any,
}

pub fn of(changes: &[Change], state: &State, moves: Moves, key: &TokenKey) -> Vec<Verdict> {
    let mut by_type = BTreeMap::<&str, BTreeMap<&Instance, Vec<Stored>>>::new();
    changes.iter().for_each(|change| drop(by_type.insert(&change.type_name, BTreeMap::new())));
    for (instance, objects) in &state.objects {
        let stored = |object| Stored { object, tokens: ObjectTokens::of_json(&Object::attributes(object), key) };
        if let Some(of_type) = by_type.get_mut(instance.type_name.as_str()) {
            of_type.insert(instance, objects.iter().map(stored).collect());
        }
    }
    let mut by_address = BTreeMap::<_, Vec<_>>::new();
    changes.iter().for_each(|change| by_address.entry(change.address.as_deref()).or_default().push(change));
    let judge = |change: &Change| {
        let siblings = change.address.as_deref().map_or(&[][..], |address| &by_address[&Some(address)]);
        Comparison { change, siblings, stored: candidates(change, &by_type[change.type_name.as_str()], moves) }
            .verdict()
    };
    changes.iter().map(judge).collect()
}

/// The objects among which the change's own would be.
fn candidates<'a>(change: &Change, of_type: &'a BTreeMap<&Instance, Vec<Stored>>, moves: Moves) -> Vec<&'a Stored<'a>> {
    let at = |address: &String| of_type.get(&Instance::parse(address)?);
    let Some(address) = &change.address else {
        return match &change.possible_addresses[..] {
            [] => of_type.values().flatten().collect(),
            addresses => addresses.iter().filter_map(at).flatten().collect(),
        };
    };
    match (at(address), Instance::parse(address), &change.prior) {
        (Some(objects), ..) => objects.iter().collect(),
        (None, Some(own), Some(prior)) if moves != Moves::None => {
            let may_be_source = |other: &Instance| {
                moves == Moves::Any || (other.is_of_same_resource(&own) && (other.key.is_none() || own.key.is_none()))
            };
            let elsewhere = of_type.iter().filter(|(other, _)| may_be_source(other)).flat_map(|(_, objects)| objects);
            elsewhere.filter(|stored| stored.is(prior)).collect()
        }
        _ => Vec::new(),
    }
}

impl Stored<'_> {
    fn is(&self, version: &ObjectTokens) -> bool {
        self.tokens.as_ref().is_some_and(|own| own.has_same_id(version).unwrap_or_else(|| own.has_same_values(version)))
    }

    fn is_surely_not(&self, version: &ObjectTokens) -> bool {
        self.tokens.as_ref().is_some_and(|own| own.has_same_id(version) == Some(false))
    }

    fn is_closer_to(&self, first: &ObjectTokens, second: &ObjectTokens) -> bool {
        self.tokens.as_ref().is_some_and(|own| own.is_closer_to(first, second))
    }
}

struct Comparison<'a> {
    change: &'a Change,
    /// All the changes at its address, itself among them.
    siblings: &'a [&'a Change],
    stored: Vec<&'a Stored<'a>>,
}

impl Comparison<'_> {
    fn verdict(&self) -> Verdict {
        let object = match self.change.action {
            Action::Create => None,
            Action::Update => self.stored.iter().position(|stored| stored.object.is_current()),
            Action::Delete => self.deleted_object(),
        };
        let is_saved = match self.change.action {
            Action::Create => self.has_create(),
            Action::Update => self.has_update(),
            Action::Delete => object.is_none(),
        };
        let status = match (is_saved, self.change.has_outcome) {
            (true, true) => Status::Saved,
            (false, true) => Status::Lost,
            (_, false) => Status::MayExist,
        };
        let is_foreign =
            |stored: &&Stored| stored.object.is_current() && !self.old_versions().any(|old| stored.is(old));
        let is_address_taken = self.change.address.is_some() && self.stored.iter().any(is_foreign);
        Verdict { status, is_address_taken, object }
    }

    fn siblings_that(&self, action: Action) -> impl Iterator<Item = &Change> {
        self.siblings.iter().copied().filter(move |sibling| sibling.action == action)
    }

    fn old_versions(&self) -> impl Iterator<Item = &ObjectTokens> {
        self.siblings_that(Action::Delete).filter_map(|delete| delete.prior.as_ref())
    }

    /// A replacement can have the id of the object that it replaces.
    fn is_new(&self, stored: &Stored, create: &Change) -> bool {
        let is_replacement = self.siblings_that(Action::Delete).next().is_some();
        let Some(result) = &create.result else {
            return stored.object.is_current() && create.has_outcome && (create.was_saved || !is_replacement);
        };
        let is_old = |old: &ObjectTokens| match old.has_same_values(result) {
            true => !stored.object.is_current() || (stored.object.is_tainted() && !create.was_saved),
            false => !stored.is_closer_to(result, old),
        };
        stored.is(result) && !self.old_versions().any(is_old)
    }

    fn has_create(&self) -> bool {
        if self.change.address.is_none() && self.change.result.is_none() {
            return self.change.was_saved;
        }
        self.stored.iter().any(|stored| self.is_new(stored, self.change))
    }

    fn has_update(&self) -> bool {
        let Some((prior, result)) = self.change.prior.as_ref().zip(self.change.result.as_ref()) else {
            return self.change.was_saved;
        };
        let mut current =
            self.stored.iter().filter(|stored| stored.object.is_current() && !stored.is_surely_not(result));
        current.any(|stored| prior == result || stored.is_closer_to(result, prior))
    }

    fn deleted_object(&self) -> Option<usize> {
        let is_old = |stored: &Stored| !self.siblings_that(Action::Create).any(|create| self.is_new(stored, create));
        let Some(prior) = &self.change.prior else {
            return self.stored.iter().position(|stored| is_old(stored)).filter(|_| !self.change.was_saved);
        };
        // With no id, a refresh may have changed it. Then the only object at its address is still its own.
        let is_only_one =
            self.change.address.is_some() && self.stored.len() == 1 && self.siblings_that(Action::Delete).count() == 1;
        let is_it = |stored: &Stored| {
            stored.is(prior) || (is_only_one && !self.change.was_saved && !stored.is_surely_not(prior))
        };
        let found = self.stored.iter().enumerate().filter(|(_, stored)| is_old(stored) && is_it(stored));
        let is_exact = |stored: &Stored| stored.tokens.as_ref().is_some_and(|own| own.has_same_values(prior));
        found.max_by_key(|(_, stored)| (is_exact(stored), !stored.object.is_current())).map(|(position, _)| position)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::Status::*;
    use super::*;

    /// Each change is of `t.a`, and is its prior and its result. Each instance is the state's at the address given.
    fn statuses(changes: &[(Json, Json)], name: &str, instances: Json, moves: Moves) -> Vec<Status> {
        let key = TokenKey::generate().unwrap();
        let change = |(prior, result): &(Json, Json)| Change {
            call: None,
            address: Some("t.a".into()),
            possible_addresses: Vec::new(),
            type_name: "t".into(),
            action: match (prior, result) {
                (Json::Null, _) => Action::Create,
                (_, Json::Null) => Action::Delete,
                _ => Action::Update,
            },
            has_outcome: true,
            prior: ObjectTokens::of_json(prior, &key),
            result: ObjectTokens::of_json(result, &key),
            was_saved: false,
        };
        let resource = json!({ "mode": "managed", "type": "t", "name": name, "instances": instances });
        let state = State::parse(&json!({ "version": 4, "resources": [resource] }).to_string()).unwrap();
        of(&Vec::from_iter(changes.iter().map(change)), &state, moves, &key).iter().map(|it| it.status).collect()
    }

    #[test]
    fn a_replacement_with_the_same_id_is_told_from_the_old_object() {
        let (old, new) = (json!({ "id": "x", "size": 1 }), json!({ "id": "x", "size": 2 }));
        let replacement = [(old.clone(), Json::Null), (Json::Null, new.clone())];
        let with = |instances| statuses(&replacement, "a", instances, Moves::None);
        assert_eq!(with(json!([{ "attributes": old }])), [Lost, Lost]);
        assert_eq!(with(json!([])), [Saved, Lost]);
        assert_eq!(with(json!([{ "attributes": new }, { "attributes": old, "deposed": "1" }])), [Lost, Saved]);
        assert_eq!(with(json!([{ "attributes": new }])), [Saved, Saved]);
        assert_eq!(with(json!([{ "attributes": { "id": "y" } }])), [Saved, Lost]);
    }

    #[test]
    fn a_later_refresh_does_not_make_an_update_look_lost() {
        let update = [(json!({ "id": "x", "size": 1, "seen": 1 }), json!({ "id": "x", "size": 2, "seen": 2 }))];
        let with = |size| {
            statuses(&update, "a", json!([{ "attributes": { "id": "x", "size": size, "seen": 3 } }]), Moves::None)
        };
        assert_eq!([with(1), with(2)].concat(), [Lost, Saved]);
    }

    #[test]
    fn a_twin_at_another_address_counts_only_if_it_may_have_moved() {
        let delete = [(json!({ "id": "x" }), Json::Null)];
        let with = |moves| statuses(&delete, "b", json!([{ "attributes": { "id": "x" } }]), moves);
        assert_eq!([with(Moves::Implied), with(Moves::Any)].concat(), [Saved, Lost]);
    }
}

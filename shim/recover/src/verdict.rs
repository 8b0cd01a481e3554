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
    /// Of a create that is not saved: the state has an object at its address that the run did not replace.
    pub is_address_taken: bool,
    /// Of a delete that is lost: the position of its object among those at its address.
    pub object: Option<usize>,
}

/// Whether an object may still be at an address from which the run's plan had moved it.
#[derive(Clone, Copy, PartialEq)]
pub enum Moves {
    None,
    /// Only by gaining or losing `count`.
    Implied,
    Any,
}

/// One object of a state.
struct Stored<'a> {
    object: &'a Object,
    tokens: ObjectTokens,
}

/// The objects of one type.
type Objects<'a> = BTreeMap<&'a Instance, Vec<Stored<'a>>>;

/// `base` is the state that the run started from. Only a protected run has kept it.
pub fn of(changes: &[Change], state: &State, base: Option<&State>, moves: Moves, key: &TokenKey) -> Vec<Verdict> {
    let mut by_address = BTreeMap::<_, Vec<_>>::new();
    let mut by_type = BTreeMap::new();
    for change in changes {
        by_address.entry(change.address.as_deref().and_then(Instance::parse)).or_default().push(change);
        by_type.entry(&change.type_name).or_insert_with(|| {
            (objects_of(state, &change.type_name, key), base.map(|base| objects_of(base, &change.type_name, key)))
        });
    }
    let judge = |change: &Change| {
        let (now, then) = &by_type[&change.type_name];
        let instance = change.address.as_deref().and_then(Instance::parse);
        let comparison = Comparison {
            change,
            siblings: if instance.is_some() { &by_address[&instance] } else { &[] },
            stored: candidates(change, instance.as_ref(), now, moves),
            found: then.as_ref().map(|then| candidates(change, instance.as_ref(), then, moves)),
        };
        let was_moved = || has_moved_since(change, now, then.as_ref(), |it| by_address.contains_key(&Some(it.clone())));
        comparison.verdict(was_moved)
    };
    changes.iter().map(judge).collect()
}

fn objects_of<'a>(state: &'a State, type_name: &str, key: &TokenKey) -> Objects<'a> {
    let stored = |object: &'a Object| {
        let attributes = Some(object.attributes()).filter(|it| it.is_object()).unwrap_or(serde_json::json!({}));
        Some(Stored { object, tokens: ObjectTokens::of_json(&attributes, key)? })
    };
    let of_type = state.objects.iter().filter(|(instance, _)| instance.type_name == type_name);
    of_type.map(|(instance, objects)| (instance, objects.iter().filter_map(stored).collect())).collect()
}

/// The objects among which the change's own would be.
fn candidates<'a>(change: &Change, own: Option<&Instance>, all: &'a Objects, moves: Moves) -> Vec<&'a Stored<'a>> {
    let Some(own) = own else {
        return match &change.possible_addresses[..] {
            [] => all.values().flatten().collect(),
            addresses => addresses.iter().filter_map(|address| all.get(&Instance::parse(address)?)).flatten().collect(),
        };
    };
    match (all.get(own).filter(|objects| !objects.is_empty()), &change.prior) {
        (Some(objects), _) => objects.iter().collect(),
        (None, Some(prior)) if moves != Moves::None => {
            let may_be_source = |other: &Instance| {
                moves == Moves::Any || (other.is_of_same_resource(own) && (other.key.is_none() || own.key.is_none()))
            };
            let elsewhere = all.iter().filter(|(other, _)| may_be_source(other)).flat_map(|(_, objects)| objects);
            elsewhere.filter(|stored| stored.is(prior)).collect()
        }
        _ => Vec::new(),
    }
}

/// Whether the state has the result at an address that the run neither changed nor found.
fn has_moved_since(
    change: &Change,
    now: &Objects,
    then: Option<&Objects>,
    was_changed: impl Fn(&Instance) -> bool,
) -> bool {
    let Some(result) = change.result.as_ref().filter(|result| result.has_same_id(result).is_some()) else {
        return false;
    };
    let has_result = |objects: &Vec<Stored>| objects.iter().any(|stored| stored.tokens.has_same_values(result));
    let mut holders = now.iter().filter(|(_, objects)| has_result(objects)).map(|(instance, _)| instance);
    holders.any(|it| !was_changed(it) && !then.and_then(|then| then.get(it)).is_some_and(has_result))
}

impl Stored<'_> {
    /// An id proves little: a replacement can keep it, and some types give all their objects the same.
    fn is(&self, version: &ObjectTokens) -> bool {
        self.tokens.has_same_id(version).unwrap_or_else(|| self.tokens.has_same_values(version))
    }

    fn is_surely_not(&self, version: &ObjectTokens) -> bool {
        self.tokens.has_same_id(version) == Some(false)
    }

    fn deposed_key(&self) -> Option<String> {
        self.object.members.get("deposed")
    }
}

struct Comparison<'a> {
    change: &'a Change,
    /// All the changes at its address, itself among them.
    siblings: &'a [&'a Change],
    stored: Vec<&'a Stored<'a>>,
    /// The same at the run's start, if that is known.
    found: Option<Vec<&'a Stored<'a>>>,
}

impl Comparison<'_> {
    fn verdict(&self, has_moved_since: impl Fn() -> bool) -> Verdict {
        let object = (self.change.action == Action::Delete).then(|| self.deleted_object()).flatten();
        let status = match self.change.action {
            _ if !self.change.has_outcome => Status::MayExist,
            Action::Create if self.has_create() || has_moved_since() => Status::Saved,
            Action::Update if self.has_update() || has_moved_since() => Status::Saved,
            Action::Delete if object.is_none() => Status::Saved,
            _ => Status::Lost,
        };
        let is_foreign = |stored: &&Stored| {
            stored.object.is_current() && !self.is_as_found(stored) && !self.old_versions().any(|old| stored.is(old))
        };
        let is_address_taken = self.change.address.is_some() && self.stored.iter().any(is_foreign);
        Verdict { status, is_address_taken, object }
    }

    fn siblings_that(&self, action: Action) -> impl Iterator<Item = &Change> {
        self.siblings.iter().copied().filter(move |sibling| sibling.action == action)
    }

    fn old_versions(&self) -> impl Iterator<Item = &ObjectTokens> {
        self.siblings_that(Action::Delete).filter_map(|delete| delete.prior.as_ref())
    }

    fn is_as_found(&self, stored: &Stored) -> bool {
        self.found.iter().flatten().any(|found| found.tokens.has_same_values(&stored.tokens))
    }

    /// Whether it is the change's result, as it was or as a later refresh, apply or import has left it.
    fn has_result(&self, stored: &Stored, change: &Change, result: &ObjectTokens) -> bool {
        // Where the result itself is kept, an import that lacks a part of it is no reason to let it go.
        let may_be_imported = self.found.is_none() && stored.is(result) && stored.tokens.has_no_conflict_with(result);
        let may_have_changed = change.was_saved && !stored.is_surely_not(result) && !self.is_as_found(stored);
        stored.tokens.has_same_values(result) || may_be_imported || may_have_changed
    }

    fn is_new(&self, stored: &Stored, create: &Change) -> bool {
        let is_replacement = self.siblings_that(Action::Delete).next().is_some();
        let Some(result) = &create.result else {
            let is_other = stored.object.is_current() && !self.is_as_found(stored);
            return is_other && create.has_outcome && (create.was_saved || !is_replacement);
        };
        let is_old = |old: &ObjectTokens| match old.has_same_values(result) {
            true => !stored.object.is_current() || (stored.object.is_tainted() && !create.was_saved),
            false => !stored.tokens.is_closer_to(result, old),
        };
        self.has_result(stored, create, result) && !self.old_versions().any(is_old)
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
        // Shortened tokens can miss a change.
        if prior == result && self.found.is_none() {
            return self.change.was_saved;
        }
        let mut current = self.stored.iter().filter(|stored| stored.object.is_current());
        current.any(|it| {
            self.has_result(it, self.change, result) && (prior == result || it.tokens.is_closer_to(result, prior))
        })
    }

    fn deleted_object(&self) -> Option<usize> {
        let is_old = |stored: &Stored| !self.siblings_that(Action::Create).any(|create| self.is_new(stored, create));
        let Some(prior) = &self.change.prior else {
            return self.stored.iter().position(|stored| is_old(stored)).filter(|_| !self.change.was_saved);
        };
        // The run's refresh may have changed it, so one with other values may still be its own.
        let is_only_one = self.change.address.is_some() && self.stored.len() == 1;
        let may_be_it = |stored: &Stored| stored.is(prior) || (is_only_one && !stored.is_surely_not(prior));
        let is_it =
            |stored: &Stored| stored.tokens.has_same_values(prior) || (!self.change.was_saved && may_be_it(stored));
        let fitting = self
            .stored
            .iter()
            .copied()
            .enumerate()
            .filter(|(_, it)| is_old(it) && is_it(it) && self.is_in_its_place(it, prior));
        closest(fitting, prior)
    }

    /// The delete of a deposed object is never that of the current one, nor the other way round.
    fn is_in_its_place(&self, stored: &Stored, prior: &ObjectTokens) -> bool {
        let Some(found) = self.found.as_ref().filter(|_| self.change.address.is_some()) else { return true };
        let Some(own) = closest(found.iter().copied().enumerate(), prior).map(|position| found[position]) else {
            return true;
        };
        match (own.deposed_key(), stored.deposed_key()) {
            (None, Some(key)) => found.iter().all(|other| other.deposed_key().as_ref() != Some(&key)),
            (own_key, key) => own_key == key,
        }
    }
}

/// Of two that are as close, a deposed one. A plan destroys every deposed object.
fn closest<'a>(objects: impl Iterator<Item = (usize, &'a Stored<'a>)>, version: &ObjectTokens) -> Option<usize> {
    let rank = |stored: &Stored| (stored.is(version), stored.tokens.likeness_to(version), !stored.object.is_current());
    objects.max_by_key(|(_, stored)| rank(stored)).map(|(position, _)| position)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::Status::*;
    use super::*;

    fn state(name: &str, instances: &Json) -> State {
        let resource = json!({ "mode": "managed", "type": "t", "name": name, "instances": instances });
        State::parse(&json!({ "version": 4, "resources": [resource] }).to_string()).unwrap()
    }

    fn only(attributes: &Json) -> State {
        state("a", &json!([{ "attributes": attributes }]))
    }

    /// Each change is of `t.a`, and is its prior and its result.
    fn statuses(changes: &[(&Json, &Json)], was_saved: bool, state: &State, base: Option<&State>) -> Vec<Status> {
        let key = TokenKey::generate().unwrap();
        let change = |&(prior, result): &(&Json, &Json)| Change {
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
            was_saved,
        };
        let verdicts = of(&Vec::from_iter(changes.iter().map(change)), state, base, Moves::Implied, &key);
        verdicts.iter().map(|verdict| verdict.status).collect()
    }

    const NONE: &Json = &Json::Null;

    #[test]
    fn a_replacement_with_the_same_id_is_told_from_the_old_object() {
        let (old, new) = (json!({ "id": "x", "size": 1 }), json!({ "id": "x", "size": 2 }));
        for base in [None, Some(&only(&old))] {
            let with = |instances| statuses(&[(&old, NONE), (NONE, &new)], false, &state("a", &instances), base);
            assert_eq!(with(json!([{ "attributes": old }])), [Lost, Lost]);
            assert_eq!(with(json!([])), [Saved, Lost]);
            assert_eq!(with(json!([{ "attributes": new }, { "attributes": old, "deposed": "1" }])), [Lost, Saved]);
            assert_eq!(with(json!([{ "attributes": new }])), [Saved, Saved]);
            assert_eq!(with(json!([{ "attributes": { "id": "y" } }])), [Saved, Lost]);
        }
    }

    #[test]
    fn a_later_refresh_does_not_make_an_update_look_lost() {
        let (prior, result) = (json!({ "id": "x", "size": 1, "seen": 1 }), json!({ "id": "x", "size": 2, "seen": 2 }));
        let with =
            |size| statuses(&[(&prior, &result)], true, &only(&json!({ "id": "x", "size": size, "seen": 3 })), None);
        assert_eq!([with(1), with(2)].concat(), [Lost, Saved]);
    }

    #[test]
    fn an_update_that_mostly_undoes_drift_is_not_taken_for_saved() {
        let version = |drift, password| json!({ "id": "x", "a": drift, "b": drift, "password": password });
        let (stored, prior, result) = (only(&version(0, "old")), version(1, "old"), version(0, "new"));
        assert_eq!(statuses(&[(&prior, &result)], false, &stored, None), [Lost]);
        assert_eq!(statuses(&[(&prior, &result)], true, &stored, Some(&stored)), [Lost]);
    }

    #[test]
    fn an_id_alone_does_not_save_a_create_and_an_import_or_a_move_does() {
        let result = json!({ "id": "none", "password": "first" });
        let with = |state: State, base| statuses(&[(NONE, &result)], false, &state, base)[0];
        assert_eq!(with(only(&json!({ "id": "none", "password": "second" })), None), Lost);
        assert_eq!(with(only(&json!({ "id": "none" })), None), Saved);
        let (empty, elsewhere) = (State::default(), state("b", &json!([{ "attributes": result }])));
        assert_eq!(with(only(&json!({ "id": "none" })), Some(&empty)), Lost);
        assert_eq!(with(elsewhere.clone(), Some(&empty)), Saved);
        assert_eq!(with(elsewhere.clone(), Some(&elsewhere)), Lost);
    }

    #[test]
    fn the_delete_of_a_deposed_object_or_of_a_twin_never_takes_the_live_one() {
        let (old, live) = (json!({ "id": "none", "password": "old" }), json!({ "id": "none", "password": "live" }));
        let base = state("a", &json!([{ "attributes": live }, { "attributes": old, "deposed": "1" }]));
        assert_eq!(statuses(&[(&old, NONE)], false, &only(&live), Some(&base)), [Saved]);
        assert_eq!(statuses(&[(&old, NONE)], true, &only(&live), None), [Saved]);
        assert_eq!(statuses(&[(&old, NONE)], false, &base, Some(&base)), [Lost]);
        assert_eq!(statuses(&[(&old, NONE)], false, &state("b", &json!([{ "attributes": old }])), None), [Saved]);
    }
}

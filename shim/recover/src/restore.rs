//! Puts a run's lost changes into a state, in memory. An address gets all of its changes or none.

use std::collections::{BTreeMap, BTreeSet};

use journal::protection::Note;
use protocol::Change as Action;
use protocol::object_tokens::ObjectTokens;
use terraform::resource::Instance;
use terraform::state::{Object, State};
use text::token::{TokenKey, fingerprint};

use crate::change::Change;
use crate::object::{ObjectMaker, Obstacle};
use crate::protected::Protected;
use crate::verdict::{self, Moves, Status, Verdict};

/// What was done about one change.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Restored {
    Nothing,
    Written,
    /// It was written or found, and its provisioners had not finished.
    Tainted,
    Refused(Obstacle),
}

impl Restored {
    pub fn is_written(self) -> bool {
        matches!(self, Self::Written | Self::Tainted)
    }
}

pub struct Restorer<'a> {
    pub protected: &'a Protected,
    pub maker: ObjectMaker<'a>,
    pub key: &'a TokenKey,
    /// The addresses that a later run has created or updated.
    pub made_later: &'a BTreeSet<String>,
}

impl Restorer<'_> {
    pub fn restore(&self, changes: &[Change], state: &mut State) -> Vec<Restored> {
        let mut base = self.protected.base.clone();
        let instances: Vec<_> = changes.iter().map(|change| Instance::parse(change.address.as_ref()?)).collect();
        for state in [&mut base, state] {
            make_moves(state, &self.maker.plan.moves, &instances);
        }
        let verdicts = verdict::of(changes, state, Some(&base), Moves::None, self.key);
        let mut restored = vec![Restored::Nothing; changes.len()];
        let mut by_instance = BTreeMap::<_, Vec<_>>::new();
        for (position, instance) in instances.iter().enumerate() {
            match instance {
                Some(instance) => by_instance.entry(instance).or_default().push(position),
                None if verdicts[position].status == Status::Lost => {
                    restored[position] = Restored::Refused(Obstacle::NoAddress)
                }
                None => {}
            }
        }
        for (instance, positions) in by_instance {
            let own: Vec<_> = positions.iter().map(|&position| (&changes[position], &verdicts[position])).collect();
            let mut address = Address { restorer: self, base: base.at(instance), objects: state.at(instance).to_vec() };
            let has_changed = own.iter().any(|(change, it)| {
                it.status == Status::Lost
                    && (self.was_undone(change, state) || self.is_elsewhere(change, instance, state))
            });
            match if has_changed { Err(Obstacle::ChangedSince) } else { address.restore(&own) } {
                Ok(done) => {
                    positions.iter().zip(done).for_each(|(&position, done)| restored[position] = done);
                    state.objects.insert(instance.clone(), address.objects);
                }
                Err(obstacle) => {
                    let lost = positions.into_iter().filter(|&position| verdicts[position].status == Status::Lost);
                    lost.for_each(|position| restored[position] = Restored::Refused(obstacle));
                }
            }
        }
        restored
    }

    /// An update that no known move explains must not put its object at a second address.
    fn is_elsewhere(&self, change: &Change, own: &Instance, state: &State) -> bool {
        let Some(prior) = change.prior.as_ref().filter(|_| state.at(own).is_empty()) else { return false };
        let others = state.objects.iter().filter(|(other, _)| other.type_name == own.type_name).flat_map(|(_, it)| it);
        let mut tokens = others.filter_map(|object| ObjectTokens::of_json(&object.attributes(), self.key));
        tokens.any(|other| other.has_same_id(prior).unwrap_or_else(|| other.has_same_values(prior)))
    }

    /// The state can look as it did before the change, and still be newer. A state with a later serial than the save
    /// that had the change has lost it on purpose, and a deleted object may have been made again with the same values.
    fn was_undone(&self, change: &Change, state: &State) -> bool {
        self.protected.first_save_of(change).is_some_and(|serial| state.serial() > serial)
            || (change.action == Action::Delete
                && change.address.as_ref().is_some_and(|it| self.made_later.contains(it)))
    }
}

/// The CLI does not move a resource onto one that exists, so a result beside unmoved objects would get them destroyed.
/// A move away from what the run changed was written after the run, and is left to the next plan.
fn make_moves(state: &mut State, moves: &[(Instance, Instance)], changed: &[Option<Instance>]) {
    let is_changed = |instance: &Instance| changed.iter().flatten().any(|other| other.is_of_same_resource(instance));
    for (from, to) in moves.iter().filter(|(from, to)| !is_changed(from) || is_changed(to)) {
        if state.at(to).is_empty()
            && let Some(objects) = state.objects.remove(from)
        {
            state.objects.insert(to.clone(), objects);
        }
    }
}

/// The objects at one address.
struct Address<'a> {
    restorer: &'a Restorer<'a>,
    base: &'a [Object],
    objects: Vec<Object>,
}

impl Address<'_> {
    /// Deletes go first. Whichever order a replacement had, that leaves only an old object that still exists.
    fn restore(&mut self, changes: &[(&Change, &Verdict)]) -> Result<Vec<Restored>, Obstacle> {
        let mut deleted = Vec::new();
        for (change, verdict) in changes {
            if let (Action::Delete, Status::Lost, Some(position)) = (change.action, verdict.status, verdict.object) {
                self.restorer.protected.exchange(change).ok_or(Obstacle::NotKept)?;
                self.require_unchanged(&self.objects[position], change)?;
                deleted.push(position);
            }
        }
        let kept = std::mem::take(&mut self.objects).into_iter().enumerate().filter(|(it, _)| !deleted.contains(it));
        self.objects = kept.map(|(_, object)| object).collect();
        let one = |(change, verdict): &(&Change, &Verdict)| match (change.action, verdict.status) {
            (Action::Delete, Status::Lost) => Ok(Restored::Written),
            (Action::Update, Status::Lost) => self.update(change),
            (Action::Create, Status::Lost) => self.create(change, changes),
            (Action::Create, Status::Saved) => Ok(self.taint_if_unprovisioned(change)),
            _ => Ok(Restored::Nothing),
        };
        changes.iter().map(one).collect()
    }

    fn update(&mut self, change: &Change) -> Result<Restored, Obstacle> {
        let before = self.take_current();
        match &before {
            Some(object) => self.require_unchanged(object, change)?,
            // The run imported it.
            None if self.base.is_empty() => {}
            None => return Err(Obstacle::ChangedSince),
        }
        self.add(change, before.as_ref()).map(|()| Restored::Written)
    }

    fn create(&mut self, change: &Change, all: &[(&Change, &Verdict)]) -> Result<Restored, Obstacle> {
        let address = change.address.as_deref().unwrap_or_default();
        let notes = self.restorer.maker.notes;
        if let Some(mut old) = self.take_current() {
            let is_set_aside =
                notes.has(address, &Note::OutlivesItsReplacement) || notes.deposed_key(address).is_some();
            let is_known = self.require_unchanged(&old, change).is_ok()
                || all.iter().any(|(other, _)| self.require_unchanged(&old, other).is_ok())
                || (is_set_aside && self.has_id_from_base(&old));
            if !is_known {
                return Err(Obstacle::ChangedSince);
            }
            // Otherwise it is gone: the run's refresh found it so, or the run forgot it.
            if is_set_aside {
                old.members
                    .set("deposed", notes.deposed_key(address).map_or_else(|| fingerprint(address, 4), String::from));
                old.members.set("create_before_destroy", true);
                self.objects.push(old);
            }
        }
        self.add(change, None)?;
        Ok(if self.restorer.maker.is_unprovisioned(address) { Restored::Tainted } else { Restored::Written })
    }

    /// The CLI stores an object before it runs its provisioners.
    fn taint_if_unprovisioned(&mut self, change: &Change) -> Restored {
        let is_unprovisioned = change.address.as_deref().is_some_and(|it| self.restorer.maker.is_unprovisioned(it));
        let is_untouched =
            |object: &Object| object.is_current() && !object.is_tainted() && self.has_values(object, &change.result);
        match self.objects.iter().position(is_untouched) {
            Some(position) if is_unprovisioned => {
                self.objects[position].members.set("status", "tainted");
                Restored::Tainted
            }
            _ => Restored::Nothing,
        }
    }

    fn add(&mut self, change: &Change, before: Option<&Object>) -> Result<(), Obstacle> {
        let exchange = self.restorer.protected.exchange(change).ok_or(Obstacle::NotKept)?;
        let address = change.address.as_deref().ok_or(Obstacle::NoAddress)?;
        self.objects.insert(0, self.restorer.maker.make(address, exchange, before)?);
        Ok(())
    }

    fn take_current(&mut self) -> Option<Object> {
        let position = self.objects.iter().position(Object::is_current)?;
        Some(self.objects.remove(position))
    }

    /// It is as the run found it, or as the run's refresh left it.
    fn require_unchanged(&self, object: &Object, change: &Change) -> Result<(), Obstacle> {
        let attributes = object.attributes();
        let is_as_found = self.base.iter().any(|found| found.attributes() == attributes);
        if is_as_found || self.has_values(object, &change.prior) { Ok(()) } else { Err(Obstacle::ChangedSince) }
    }

    fn has_values(&self, object: &Object, version: &Option<ObjectTokens>) -> bool {
        let own = ObjectTokens::of_json(&object.attributes(), self.restorer.key);
        own.zip(version.as_ref()).is_some_and(|(own, version)| own.has_same_values(version))
    }

    fn has_id_from_base(&self, object: &Object) -> bool {
        let id = &object.attributes()["id"];
        !id.is_null() && self.base.iter().any(|found| found.attributes()["id"] == *id)
    }
}

//! Takes attributes, blocks and elements out of the request, many at a time where it can.

use std::slice;

use protocol::schema::Shape;
use text::units::{count, exact};

use super::{Search, Verdict};
use crate::shrink::place::{Place, without};
use crate::shrink::{Stop, naming};

/// A longer collection is cut short first, and its length may be the cause.
pub(super) const FEW: usize = 3;

impl<'a> Search<'a> {
    /// It goes round again, because one attribute may have been needed only for another's sake.
    pub(super) fn drop_all(&mut self) -> Result<(), Stop> {
        let mut in_groups = true;
        loop {
            let before = self.smallest.clone();
            self.limits.clear();
            self.drop_within(&self.root.clone(), in_groups)?;
            if self.smallest == before {
                return Ok(());
            }
            in_groups = false;
        }
    }

    fn drop_within(&mut self, parent: &Place<'a>, in_groups: bool) -> Result<(), Stop> {
        if parent.is_collection() && !self.holds_destination(parent) && self.cut_to_limit(parent)? {
            return Ok(());
        }
        let mut children = parent.children(&self.smallest);
        children.retain(|child| self.can_drop(parent, child));
        let group_size = if in_groups { children.len().max(1) } else { 1 };
        // From the back, so that the other indexes stay right.
        for group in children.rchunks(group_size) {
            self.drop_group(parent, group)?;
        }
        for child in parent.children(&self.smallest) {
            let is_withheld = self.known(&without(&self.smallest, slice::from_ref(&child))) == Some(Verdict::Withheld);
            if !is_withheld && !self.is_destination(&child) {
                self.drop_within(&child, in_groups)?;
            }
        }
        Ok(())
    }

    fn drop_group(&mut self, parent: &Place, group: &[Place]) -> Result<(), Stop> {
        let change = match group {
            [] => return Ok(()),
            [only] => format!("without `{}`", only.path),
            [first, rest @ ..] => format!("without `{}` and {}", first.path, count(rest.len(), "other")),
        };
        let may_go = parent.children(&self.smallest).len() - group.len() >= fewest_elements(parent);
        if may_go && self.adopt(without(&self.smallest, group), &change)? {
            return Ok(());
        }
        if group.len() > 1 {
            let (front, back) = group.split_at(group.len() / 2);
            self.drop_group(parent, back)?;
            self.drop_group(parent, front)?;
        }
        Ok(())
    }

    /// Cuts a long collection to its shortest start that fails. Says whether its length is the cause.
    fn cut_to_limit(&mut self, collection: &Place) -> Result<bool, Stop> {
        let elements = collection.children(&self.smallest);
        if elements.len() <= FEW {
            return Ok(false);
        }
        let whole = self.smallest.clone();
        let request = |length: usize| {
            (without(&whole, &elements[length..]), format!("`{}` with {} elements", collection.path, exact(length)))
        };
        let mut fails = elements.len();
        let (one_less, change) = request(fails - 1);
        if self.adopt(one_less, &change)? {
            fails = self.bisect(fewest_elements(collection)..fails - 1, 1, &request)?;
        }
        if fails <= FEW {
            return Ok(false);
        }
        // If the last element is the cause by itself, one from the middle can go.
        let middle = &elements[fails / 2..=fails / 2];
        if self.adopt(without(&self.smallest, middle), &format!("without `{}`", middle[0].path))? {
            return Ok(false);
        }
        let (below, _) = request(fails - 1);
        Ok(self.note_count_limit(collection, below, fails))
    }

    pub(super) fn can_drop(&self, parent: &Place, child: &Place) -> bool {
        // A dynamic value brings its type, which would no longer match.
        let is_typed_by_schema = !matches!(parent.shape, Shape::Dynamic | Shape::Unknown);
        let is_last_block = fewest_elements(parent) == 1 && parent.children(&self.smallest).len() == 1;
        is_typed_by_schema && !is_last_block && !child.is_required() && !self.holds_destination(child)
    }

    pub(super) fn is_destination(&self, place: &Place) -> bool {
        naming::is_destination(place, self.caution.reach)
    }

    fn holds_destination(&self, place: &Place) -> bool {
        self.is_destination(place) || place.children(&self.smallest).iter().any(|child| self.holds_destination(child))
    }
}

/// Terraform checks this for a block, and the provider may not.
fn fewest_elements(place: &Place) -> usize {
    usize::from(place.is_collection() && place.is_block() && place.is_required())
}

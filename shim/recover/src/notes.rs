//! What the CLI's log said, looked up by address.

use std::collections::HashMap;

use journal::ids::LogPosition;
use journal::protection::Note;
use protocol::Change as Action;
use terraform::resource::block_of;

#[derive(Default)]
pub struct Notes(HashMap<String, Vec<Note>>);

impl Notes {
    pub fn add(&mut self, address: String, note: Note) {
        self.0.entry(address).or_default().push(note);
    }

    pub fn all(&self) -> impl Iterator<Item = (&str, &Note)> {
        self.0.iter().flat_map(|(address, notes)| notes.iter().map(move |note| (address.as_str(), note)))
    }

    /// The newest that `pick` takes.
    fn find<'a, T>(&'a self, address: &str, pick: impl Fn(&'a Note) -> Option<T>) -> Option<T> {
        self.0.get(address)?.iter().rev().find_map(pick)
    }

    pub fn has(&self, address: &str, wanted: &Note) -> bool {
        self.0.get(address).is_some_and(|notes| notes.contains(wanted))
    }

    pub fn provider(&self, address: &str) -> Option<&str> {
        self.find(address, |note| if let Note::Provider(provider) = note { Some(provider.as_str()) } else { None })
    }

    pub fn provider_key(&self, address: &str) -> Option<&str> {
        self.find(address, |note| if let Note::ProviderKey(key) = note { Some(key.as_str()) } else { None })
    }

    pub fn deposed_key(&self, address: &str) -> Option<&str> {
        self.find(address, |note| if let Note::Deposed(key) = note { Some(key.as_str()) } else { None })
    }

    /// Some versions log them for the instance, and others for its block.
    pub fn dependencies(&self, address: &str) -> Option<&[String]> {
        let names = [address.to_owned(), block_of(address)];
        names.iter().find_map(|name| {
            self.find(name, |note| if let Note::DependsOn(blocks) = note { Some(&blocks[..]) } else { None })
        })
    }

    /// The serial of the first save that the CLI began once it had the result of this create or update.
    pub fn first_save_after(&self, address: &str, action: Action) -> Option<u64> {
        let applied = self.find(address, |note| match note {
            Note::Applies(at, own) if *own == action && action != Action::Delete => Some(*at),
            _ => None,
        })?;
        let taken = self.0.get(address)?.iter().find_map(|note| match note {
            Note::Takes(at) if *at > applied => Some(*at),
            _ => None,
        })?;
        self.0.get("")?.iter().find_map(|note| match note {
            Note::Saves { at, serial } if *at > taken => Some(*serial),
            _ => None,
        })
    }

    /// It has provisioners of some kind, and its create was not seen to end well.
    pub fn may_be_unprovisioned(&self, address: &str) -> bool {
        self.has(address, &Note::HasProvisioner)
            && (self.ending(address).is_none() || self.has(address, &Note::Tainted))
    }

    /// Where in the log its create or update was over, and whether it had failed.
    pub fn ending(&self, address: &str) -> Option<(LogPosition, bool)> {
        self.find(address, |note| if let Note::Ended { at, failed } = note { Some((*at, *failed)) } else { None })
    }
}

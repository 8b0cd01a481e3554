//! Compares the arguments of a call that failed with those of the calls around it. Only digests are held.

use std::collections::VecDeque;
use std::hash::{BuildHasher as _, RandomState};

use journal::event::Compared;
use journal::ids::CallNumber;
use protocol::value::{self, Value};

const MOST_REMEMBERED: usize = 24;
const MOST_ARGUMENTS: usize = 64;
/// For one launch.
const MOST_COMPARISONS: usize = 256;
/// A shorter text is shared by chance.
const SHORTEST_TELLING: usize = 3;

#[derive(Default)]
pub struct Comparisons {
    /// The newest come first.
    recent: VecDeque<Remembered>,
    made: usize,
    hasher: RandomState,
}

struct Remembered {
    call: CallNumber,
    type_name: String,
    has_failed: bool,
    arguments: Vec<Argument>,
}

struct Argument {
    name: String,
    digest: u64,
    /// Only a text can name the thing that two calls work on.
    is_telling: bool,
}

impl Comparisons {
    /// A call that overlapped a failed one may end after it, so each is compared with those before it both ways.
    pub fn add(&mut self, call: CallNumber, type_name: &str, config: &Value, has_failed: bool) -> Vec<Compared> {
        let argument = |(name, value): &(Value, Value)| {
            Some(Argument {
                name: name.as_str().filter(|_| !value.is_nil())?.to_owned(),
                digest: self.hasher.hash_one(value::encode(value)),
                is_telling: value.as_str().is_some_and(|text| text.len() >= SHORTEST_TELLING),
            })
        };
        let arguments = config.as_map().into_iter().flatten().filter_map(argument).take(MOST_ARGUMENTS).collect();
        let new = Remembered { call, type_name: type_name.to_owned(), has_failed, arguments };
        let pairs = self.recent.iter().flat_map(|earlier| [(&new, earlier), (earlier, &new)]);
        let compared =
            pairs.filter(|(failed, _)| failed.has_failed).filter_map(|(failed, other)| compare(failed, other));
        let compared: Vec<_> = compared.take(MOST_COMPARISONS - self.made).collect();
        self.made += compared.len();
        self.recent.push_front(new);
        self.recent.truncate(MOST_REMEMBERED);
        compared
    }
}

fn compare(failed: &Remembered, other: &Remembered) -> Option<Compared> {
    let is_shared =
        |ours: &&Argument| ours.is_telling && other.arguments.iter().any(|theirs| theirs.digest == ours.digest);
    let shared: Vec<_> = failed.arguments.iter().filter(is_shared).map(|argument| argument.name.clone()).collect();
    let is_of_one_type = failed.type_name == other.type_name;
    let mut different = Vec::new();
    for (one, another) in [(failed, other), (other, failed)].into_iter().filter(|_| is_of_one_type) {
        let is_alike =
            |ours: &Argument| another.arguments.iter().any(|it| it.name == ours.name && it.digest == ours.digest);
        different.extend(one.arguments.iter().filter(|ours| !is_alike(ours)).map(|argument| argument.name.clone()));
    }
    different.sort();
    different.dedup();
    (is_of_one_type || !shared.is_empty()).then_some(Compared {
        call: failed.call,
        other: other.call,
        shared,
        different,
    })
}

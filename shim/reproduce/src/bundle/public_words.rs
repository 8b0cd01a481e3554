//! The words that a bundle with API exchanges leaves as they are, because they give nothing away.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::Path;

use analysis::model::Run;

const LONGEST_WORD: usize = 128;
const SYNTAX: [&str; 7] = ["true", "false", "null", "http", "https", "arn", "aws"];

#[derive(Default)]
pub struct PublicWords {
    /// What the bundle's journal has in clear anyway.
    in_journal: HashSet<String>,
    asked_for: HashMap<String, Occurrence>,
    /// Values that the user gave. That a program has the same word does not make one public.
    users: HashSet<String>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Occurrence {
    #[default]
    Nowhere,
    InAnotherCase,
    /// The case of the first letter does not count, since Go fills a field `Name` from `name`.
    AsSpelt,
}

impl PublicWords {
    pub fn of(run: &Run) -> Self {
        let mut words = HashSet::from(SYNTAX.map(String::from));
        for request in run.api() {
            let start = &request.start;
            words.extend([start.host.clone(), start.method.clone(), request.server()]);
            words.extend(start.host.split('.').map(String::from));
            words.extend(start.port.into_iter().chain(request.status()).map(|number| number.to_string()));
            words.extend(request.error_code().map(String::from));
            words.extend(request.states().iter().cloned());
        }
        Self { in_journal: words, ..Self::default() }
    }

    pub fn is_in_journal(&self, text: &str) -> bool {
        self.in_journal.contains(text)
    }

    pub fn note_users(&mut self, value: &str) {
        if value.len() <= LONGEST_WORD {
            self.users.insert(value.to_owned());
        }
    }

    pub fn is_users(&self, value: &str) -> bool {
        value.len() > LONGEST_WORD || self.users.contains(value)
    }

    /// A provider's program holds the names of its API's fields, and none that its user made up.
    ///
    /// The answer is no until [`Self::search`] has looked for the word.
    pub fn is_in_program(&mut self, word: &str) -> bool {
        self.look_up(word) == Occurrence::AsSpelt
    }

    /// The name of a header has lost its capitals.
    pub fn is_header_in_program(&mut self, name: &str) -> bool {
        self.look_up(name) != Occurrence::Nowhere
    }

    fn look_up(&mut self, word: &str) -> Occurrence {
        if word.len() > LONGEST_WORD || !word.contains(char::is_alphabetic) {
            return Occurrence::Nowhere;
        }
        // Any program holds every pair of letters.
        if word.len() <= 2 {
            return Occurrence::AsSpelt;
        }
        *self.asked_for.entry(word.to_owned()).or_default()
    }

    /// Looks for each word that has been asked for so far.
    pub fn search(&mut self, program: &Path) -> io::Result<()> {
        let (words, mut results): (Vec<_>, Vec<_>) = self.asked_for.iter_mut().unzip();
        text::search::for_words(File::open(program)?, &words, |index, spelling| {
            if *results[index] != Occurrence::AsSpelt {
                let is_as_spelt = spelling[1..] == words[index].as_bytes()[1..];
                *results[index] = if is_as_spelt { Occurrence::AsSpelt } else { Occurrence::InAnotherCase };
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_found_as_it_is_spelt_also_across_chunks() {
        let program = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&program, [&vec![0; text::search::CHUNK as usize - 4][..], b"NextToken 12345"].concat())
            .unwrap();
        let mut words = PublicWords::default();
        let asked = ["nextToken", "Token", "TOKEN", "alice", "12345"];
        assert_eq!(asked.map(|word| words.is_in_program(word)), [false; 5]);
        words.search(program.path()).unwrap();
        assert_eq!(asked.map(|word| words.is_in_program(word)), [true, true, false, false, false]);
        assert!(words.is_header_in_program("TOKEN"));
    }
}

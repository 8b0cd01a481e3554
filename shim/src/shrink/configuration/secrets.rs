//! Which of a request's values must not be written into a configuration.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use analysis::model::{Call, Run};
use analysis::recording::Recording;
use facts::protocol::message::Side;
use facts::protocol::schema::Shape;
use facts::protocol::value::{self, Value};
use facts::text::pattern;
use os::scratch::Scratch;
use regex_lite::Regex;

use crate::shrink::ShrinkError;
use crate::shrink::place::Place;
use crate::snapshot;

/// A shorter text is a part of many others by chance.
const SHORTEST_PART: usize = 8;

/// What Terraform knew to be sensitive, wherever it was then put.
#[derive(Default)]
pub struct Secrets(pub(super) HashSet<String>);

impl Secrets {
    pub fn of(run: &Run, folder: &Path, call: &Call) -> Result<Self, ShrinkError> {
        let mut texts = in_states(run, &Recording::read(folder, run, |_| true)?);
        let archive = run.launch_of(call).start.command.map(|command| snapshot::path(folder, command));
        if let Some(archive) = archive.filter(|archive| archive.exists()) {
            let scratch = Scratch::new()?;
            texts.extend(snapshot::sensitive::texts(&snapshot::unpack(&archive, scratch.path())?, scratch.path()));
        }
        Ok(Self(texts))
    }

    /// Many a schema leaves a credential unmarked, so its name counts too. Filler is no secret.
    pub fn include(&self, place: &Place, root: &Value) -> bool {
        const WORDS: &str =
            "password|passwd|secret|token|credential|authorization|cookie|signature|(private|api|access).?key";
        static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){WORDS}")));
        static IN_URL: LazyLock<Regex> =
            LazyLock::new(|| pattern(&format!(r"(?i)^\w+://([^/]*@|\S*[?&][\w-]*({WORDS}|sig=|key=))")));
        match place.get(root).as_str() {
            Some(text) if text.bytes().all(|byte| byte == b'x') => false,
            Some(text) => place.is_secret || NAME.is_match(place.name()) || IN_URL.is_match(text) || self.overlap(text),
            None => place.is_secret,
        }
    }

    fn overlap(&self, text: &str) -> bool {
        let holds = |whole: &str, part: &str| part.len() >= SHORTEST_PART && whole.contains(part);
        self.0.contains(text) || self.0.iter().any(|secret| holds(text, secret) || holds(secret, text))
    }
}

/// The sensitive attributes of each resource and data source, such as a generated password.
fn in_states(run: &Run, recording: &Recording) -> HashSet<String> {
    let mut texts = HashSet::new();
    for part in run.calls.iter().flat_map(|call| recording.parts(run, call, Side::Response)) {
        if part.shape != Shape::Unknown && (part.label.ends_with("state") || part.label == "result") {
            let secret = value::leaves(&part.value, &part.shape, true).into_iter().filter(|leaf| leaf.secret);
            texts.extend(secret.filter_map(|leaf| leaf.value.as_str().map(String::from)));
        }
    }
    texts
}

//! Which of a request's values must not be written into a configuration.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use analysis::model::{Call, Command, Run};
use analysis::recording::Recording;
use facts::api_exchange::tokens::{Role, Syntax, Token};
use facts::protocol::message::Side;
use facts::protocol::schema::Shape;
use facts::protocol::value::{self, Value};
use facts::text::pattern;
use regex_lite::Regex;

use crate::shrink::ShrinkError;
use crate::shrink::place::Place;
use crate::snapshot;

const WORDS: &str = concat!(
    "password|passwd|secret|token|credential|cookie|signature",
    r"|authorization|(\b|_)auth(\b|_)|(private|api|access).?key|-key",
);
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){WORDS}")));
static SECRET_IN_URL: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)^\w+://([^/]*@|\S*[?&][\w-]*({WORDS}|sig=|key=))")));

/// A shorter secret is a part of many a text by chance.
const SHORTEST_HELD: usize = 4;
/// A shorter text is a part of many a secret by chance.
const SHORTEST_PIECE: usize = 8;

/// What Terraform knew to be sensitive, wherever it was then put.
pub struct Secrets {
    pub(super) texts: HashSet<String>,
    /// Present if not all of them are known. Any other string then counts as one.
    pub(super) only_public: Option<HashSet<String>>,
}

impl Secrets {
    pub fn of(run: &Run, folder: &Path, call: &Call) -> Result<Self, ShrinkError> {
        let mut texts = in_states(run, &Recording::read(folder, run, |_| true)?);
        let launch = run.launch_of(call);
        let Some(sensitive) = snapshot::sensitive_for(folder, launch)? else {
            return Ok(Self { texts, only_public: None });
        };
        texts.extend(sensitive.texts().cloned());
        // A saved plan brings values of its own.
        let are_known =
            sensitive.knows_every_value() && !run.command_of(launch).is_some_and(Command::applies_saved_plan);
        Ok(Self { texts, only_public: (!are_known).then(|| sensitive.public().cloned().collect()) })
    }

    /// Whether all of it is one. Many a schema leaves a credential unmarked, so its name counts too.
    pub fn include(&self, place: &Place, root: &Value) -> bool {
        let Some(text) = place.get(root).as_str() else { return place.is_secret };
        if Syntax::Json.tokens(text).is_none() {
            return !is_filler(text) && (place.is_secret || self.include_text(&place.path, text));
        }
        let holds_document = self.texts.iter().any(|secret| secret.contains('"') && text.contains(secret));
        place.is_secret || SECRET_NAME.is_match(&place.path) || holds_document
    }

    /// The members of a JSON document that are secrets.
    pub fn within(&self, document: &str) -> Vec<Token> {
        let tokens = Syntax::Json.tokens(document).unwrap_or_default().into_iter();
        tokens
            .filter(|it| it.role == Role::Text && !is_filler(&it.text) && self.include_text(&it.name, &it.text))
            .collect()
    }

    fn include_text(&self, name: &str, text: &str) -> bool {
        SECRET_NAME.is_match(name) || SECRET_IN_URL.is_match(text) || self.may_show(text)
    }

    /// Whether the text may show all or a part of a secret.
    fn may_show(&self, text: &str) -> bool {
        let holds = |secret: &str| secret.len() >= SHORTEST_HELD && text.contains(secret);
        let is_piece_of = |secret: &str| text.len() >= SHORTEST_PIECE && secret.contains(text);
        let is_of_unknown_origin = self.only_public.as_ref().is_some_and(|public| !public.contains(text));
        is_of_unknown_origin || self.texts.iter().any(|secret| secret == text || holds(secret) || is_piece_of(secret))
    }
}

pub fn is_filler(text: &str) -> bool {
    text.bytes().all(|byte| byte == b'x')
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

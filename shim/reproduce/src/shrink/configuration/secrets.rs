//! Which of a request's values must not be written into a configuration.
//!
//! An expression can make anything of a secret. So only filler is written, and what the user's own block spells out.

use std::collections::HashSet;
use std::path::Path;
use std::sync::LazyLock;

use analysis::model::Run;
use analysis::recording::Recording;
use journal::api_exchange::tokens::{Role, Syntax, Token};
use protocol::address::Address;
use protocol::cli::Cli;
use protocol::message::Side;
use protocol::rpc::Carries;
use protocol::schema::Shape;
use protocol::value::{self, Value};
use regex_lite::Regex;
use terraform::resource;
use text::pattern;

use crate::shrink::ShrinkError;
use crate::shrink::failed_call::FailedCall;
use crate::shrink::place::Place;
use crate::snapshot;

const WORDS: &str = concat!(
    "password|passwd|secret|token|credential|cookie|signature",
    r"|authorization|(\b|_)auth(\b|_)|(private|api|access).?key|-key",
);
static SECRET_NAME: LazyLock<Regex> = LazyLock::new(|| pattern(&format!("(?i){WORDS}")));
static SECRET_IN_URL: LazyLock<Regex> =
    LazyLock::new(|| pattern(&format!(r"(?i)^\w+://([^/]*@|\S*[?&][\w-]*({WORDS}|sig=|key=))")));

/// A longer run of filler is written as an expression.
pub const LONGEST_WRITTEN_FILLER: usize = 64;
/// A shorter secret is a part of many a text by chance.
const SHORTEST_HELD: usize = 4;
/// A shorter text is a part of many a secret by chance.
const SHORTEST_PIECE: usize = 8;

#[derive(Default)]
pub struct Secrets {
    /// What Terraform knew to be sensitive, wherever it was then put.
    pub(super) texts: HashSet<String>,
    pub(super) literals: HashSet<String>,
    /// The strings of the recorded requests. Any other is of the search's making.
    pub(super) recorded: HashSet<String>,
}

impl Secrets {
    pub fn of(run: &Run, folder: &Path, subject: &FailedCall) -> Result<Self, ShrinkError> {
        let texts = in_states(run, &Recording::read(folder, run, |_| true)?);
        let others = subject.provider.iter().chain(&subject.companion);
        let values = others.map(|block| &block.value).chain([&subject.value]);
        let recorded = values.flat_map(value::strings).map(String::from).collect();
        let mut secrets = Self { texts, recorded, ..Self::default() };
        let launch = run.launch_of(subject.call);
        let Some(sensitive) = snapshot::sensitive_for(folder, launch)? else { return Ok(secrets) };
        secrets.texts.extend(sensitive.texts().cloned());
        let provider = Address::parse(&launch.start.provider, Cli::Terraform).unwrap_or_default().type_name;
        secrets.literals = sensitive.literals_of(&format!("provider.{provider}"));
        let own = subject.call.address.as_ref().or(subject.call.resource.as_ref()).map(|it| resource::block_of(it));
        if let Some((name, type_name)) = own.as_ref().and_then(|it| it.rsplit('.').next()).zip(subject.call.type_name())
        {
            let keyword = keyword(subject.call.rpc.carries());
            secrets.literals.extend(sensitive.literals_of(&format!("{keyword}.{type_name}.{name}")));
        }
        Ok(secrets)
    }

    /// Whether all of it is one. Many a schema leaves a credential unmarked, so its name counts too.
    pub fn include(&self, place: &Place, root: &Value) -> bool {
        let text = match place.get(root) {
            Value::String(text) => text.as_str().unwrap_or_default(),
            Value::Array(_) => return place.is_secret,
            Value::Map(_) => {
                let is_hidden = |member: &Place| member.attribute.is_none() && !self.may_write(member.name());
                return place.is_secret || place.children(root).iter().any(is_hidden);
            }
            other => return place.is_secret || !self.is_literal(&value::to_json(other).to_string()),
        };
        let Some(tokens) = Syntax::Json.tokens(text) else {
            return !self.is_filler(text) && (place.is_secret || self.include_text(&place.path, text));
        };
        let holds_document = self.texts.iter().any(|secret| secret.contains('"') && text.contains(secret));
        let has_hidden_name =
            !self.is_literal(text) && tokens.iter().any(|it| it.role == Role::Name && !self.may_write(&it.text));
        place.is_secret || SECRET_NAME.is_match(&place.path) || holds_document || has_hidden_name
    }

    /// The members of a JSON document that are secrets.
    pub fn within(&self, document: &str) -> Vec<Token> {
        let is_spelled_out = self.is_literal(document);
        let is_secret = |token: &Token| match token.role {
            Role::Name => false,
            Role::Literal => !is_spelled_out && token.text != "null" && !self.is_literal(&token.text),
            Role::Text if self.is_filler(&token.text) => false,
            Role::Text if is_spelled_out => self.looks_secret(&token.name, &token.text),
            Role::Text => self.include_text(&token.name, &token.text),
        };
        Syntax::Json.tokens(document).unwrap_or_default().into_iter().filter(is_secret).collect()
    }

    pub fn may_write(&self, key: &str) -> bool {
        self.is_literal(key) && !self.may_show(key)
    }

    fn include_text(&self, name: &str, text: &str) -> bool {
        let is_cut_from = |whole: &String| whole.contains(text) && self.is_literal(whole);
        let is_cut_from_literal = !self.recorded.contains(text) && self.recorded.iter().any(is_cut_from);
        !(self.is_literal(text) || is_cut_from_literal) || self.looks_secret(name, text)
    }

    fn looks_secret(&self, name: &str, text: &str) -> bool {
        SECRET_NAME.is_match(name) || SECRET_IN_URL.is_match(text) || self.may_show(text)
    }

    fn is_literal(&self, text: &str) -> bool {
        // A heredoc is known without the space around it, and a number without its sign.
        let unsigned = text.strip_prefix('-').filter(|digits| digits.parse::<f64>().is_ok());
        [text, text.trim()].into_iter().chain(unsigned).any(|form| self.literals.contains(form))
    }

    fn is_filler(&self, text: &str) -> bool {
        is_filler(text) && (text.is_empty() || text.len() > LONGEST_WRITTEN_FILLER || !self.texts.contains(text))
    }

    /// Whether the text may show all or a part of a secret.
    fn may_show(&self, text: &str) -> bool {
        let holds = |secret: &str| secret.len() >= SHORTEST_HELD && text.contains(secret);
        let is_piece_of = |secret: &str| text.len() >= SHORTEST_PIECE && secret.contains(text);
        self.texts.iter().any(|secret| secret == text || holds(secret) || is_piece_of(secret))
    }
}

/// The word that begins a block with such values.
pub fn keyword(carries: Carries) -> &'static str {
    match carries {
        Carries::ProviderConfig => "provider",
        Carries::DataSource => "data",
        Carries::Ephemeral => "ephemeral",
        _ => "resource",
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

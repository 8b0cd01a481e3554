//! A provider's request to its API with what came of it, as `--record --api` keeps them. They hold secrets.

pub mod stored;
pub mod tokens;

use std::borrow::Cow;
use std::io::Read as _;

use os::clock::Micros;
use serde::{Deserialize, Serialize};
use tokens::{Syntax, Token};

use crate::event::Abort;
use crate::ids::{CallId, RequestId};

/// A body that unpacks to more is left packed.
const LARGEST_UNPACKED: u64 = 64 * 1024 * 1024;

/// Names are in lower case.
pub type Headers = Vec<(String, String)>;

#[derive(Clone, Debug)]
pub struct ApiExchange {
    pub id: RequestId,
    /// Only where it is certain.
    pub call: Option<CallId>,
    pub host: String,
    pub is_http2: bool,
    pub request: Message,
    /// Absent if it ended before the response's headers.
    pub response: Option<Message>,
    pub ending: Ending,
    pub first_byte: Micros,
    pub duration: Micros,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Complete,
    /// By the server, or by a fault in its place.
    CutOff(Abort),
    /// Nothing more had come when the provider gave up or ended.
    Hang,
    /// There was no connection to send a request on, for this reason.
    Unreachable(String),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Message {
    pub head: Head,
    /// As it was on the wire, which may be compressed.
    pub body: Vec<u8>,
    pub trailers: Headers,
}

/// A request has a method and a target, and a response has a status.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Head {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub method: String,
    /// The path and the query.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    pub headers: Headers,
}

impl Head {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    pub fn path_and_query(&self) -> (&str, &str) {
        self.target.split_once('?').unwrap_or((&self.target, ""))
    }

    /// Whether HTTP defines its method as one that changes nothing.
    pub fn only_reads(&self) -> bool {
        matches!(&*self.method, "GET" | "HEAD" | "OPTIONS") && self.header("x-http-method-override").is_none()
    }

    pub fn declared_bytes(&self) -> Option<usize> {
        self.header("content-length")?.parse().ok()
    }
}

impl Message {
    /// The body without its gzip compression, if it has that and is whole.
    fn unpacked(&self) -> Option<Vec<u8>> {
        self.head.header("content-encoding").filter(|encoding| encoding.eq_ignore_ascii_case("gzip"))?;
        let mut unpacked = Vec::new();
        flate2::read::MultiGzDecoder::new(&self.body[..]).take(LARGEST_UNPACKED).read_to_end(&mut unpacked).ok()?;
        (unpacked.len() < LARGEST_UNPACKED as usize).then_some(unpacked)
    }

    pub fn content(&self) -> Cow<'_, [u8]> {
        self.unpacked().map_or(Cow::Borrowed(&self.body), Cow::Owned)
    }

    /// Absent for content that is not JSON, XML or a form.
    pub fn tokens(&self, content: &str) -> Option<(Syntax, Vec<Token>)> {
        // APIs often mislabel JSON and XML, which can be told by their look. A form cannot.
        let content_type = self.head.header("content-type").unwrap_or_default();
        let mut syntaxes = vec![Syntax::Json, Syntax::Xml];
        if content_type.starts_with("application/x-www-form-urlencoded") {
            syntaxes.push(Syntax::Form);
        }
        syntaxes.into_iter().find_map(|syntax| Some((syntax, syntax.tokens(content)?)))
    }
}

/// Whether a field or header of this name says what a request asks for, where the path does not.
pub fn names_operation(name: &str) -> bool {
    ["action", "x-amz-target", "x-http-method-override"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

//! An attribute that is left in the smallest request, and why.

use std::fmt;

use serde::Serialize;
use text::units::exact;

#[derive(Debug)]
pub struct Need {
    pub path: String,
    pub reason: Reason,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    /// Of a string, in bytes.
    Size(Boundary),
    /// Of a collection, in elements.
    Count(Boundary),
    /// Without it, the call did not fail the same way.
    Needed,
    /// By the schema, or by the provider's validation.
    Required,
    /// It may choose what a request acts on, so none was sent without it.
    Destination,
    /// The search was stopped before it came to it.
    Untested,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Boundary {
    pub passes: usize,
    pub fails: usize,
    /// At the smaller size the call has another error, such as one about the filler in place of the content.
    pub fails_otherwise_below: bool,
}

#[derive(Serialize)]
pub struct NeedJson<'a> {
    path: &'a str,
    reason: &'static str,
    passes_bytes: Option<usize>,
    fails_bytes: Option<usize>,
    passes_elements: Option<usize>,
    fails_elements: Option<usize>,
    fails_otherwise_below: bool,
}

impl Need {
    pub fn json(&self) -> NeedJson<'_> {
        let (reason, size, count) = match self.reason {
            Reason::Size(boundary) => ("size", Some(boundary), None),
            Reason::Count(boundary) => ("count", None, Some(boundary)),
            Reason::Needed => ("needed", None, None),
            Reason::Required => ("required", None, None),
            Reason::Destination => ("destination", None, None),
            Reason::Untested => ("untested", None, None),
        };
        NeedJson {
            path: &self.path,
            reason,
            passes_bytes: size.map(|boundary| boundary.passes),
            fails_bytes: size.map(|boundary| boundary.fails),
            passes_elements: count.map(|boundary| boundary.passes),
            fails_elements: count.map(|boundary| boundary.fails),
            fails_otherwise_below: size.or(count).is_some_and(|boundary| boundary.fails_otherwise_below),
        }
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let words = match self.reason {
            Reason::Size(boundary) => boundary.describe("bytes"),
            Reason::Count(boundary) => boundary.describe("elements"),
            Reason::Needed => "is needed: without it, the call does not fail so".to_owned(),
            Reason::Required => "is required by the provider".to_owned(),
            Reason::Destination => "may choose what a request acts on, so none was sent without it".to_owned(),
            Reason::Untested => "has not been tried without".to_owned(),
        };
        write!(f, "`{}` {words}", self.path)
    }
}

impl Boundary {
    fn describe(self, unit: &str) -> String {
        let passes = exact(self.passes);
        let fails = exact(self.fails);
        if self.fails_otherwise_below {
            format!("gives another error at {passes} {unit} and this one at {fails}")
        } else {
            format!("passes at {passes} {unit} and fails at {fails}")
        }
    }
}

//! What the checks conclude. Journals store these types.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Mismatch {
    pub attribute: String,
    pub how: How,
}

/// How a value differs from the one that was wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum How {
    LetterCase,
    WhiteSpace,
    Order,
    EqualJson,
    /// The same number, time or duration.
    Notation,
    /// Quotes around it, or a dot or a slash at its end.
    Punctuation,
    NullAgainstEmpty,
    Mask,
    Added,
    Dropped,
    MoreElements,
    FewerElements,
    /// It has the wanted text within it.
    Longer,
    /// It is a part of the wanted text.
    Shorter,
    /// It has a value, though it is write-only.
    WriteOnly,
    Unknown,
    #[serde(other)]
    Other,
}

impl How {
    /// Whether the two values mean the same, as far as anyone can tell without knowing the API.
    pub fn is_only_in_form(self) -> bool {
        use How::*;
        matches!(self, LetterCase | WhiteSpace | Order | EqualJson | Notation | Punctuation | NullAgainstEmpty | Mask)
    }
}

/// Enough of a plan to tell whether a later one is the same. An attribute that is null is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanTokens {
    /// The token is empty for an attribute that is not wholly known.
    pub configured: BTreeMap<String, String>,
    pub computed: BTreeMap<String, String>,
}

/// An attribute whose stored value is not of its type.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Misfit {
    pub attribute: String,
    pub stored: ValueType,
    pub declared: ValueType,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ValueType {
    String,
    Number,
    Bool,
    List,
    Set,
    Map,
    Object,
}

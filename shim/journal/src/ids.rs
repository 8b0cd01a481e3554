//! What tells the parts of a run apart. Each is a type of its own, so that one cannot be passed for another.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);
    };
}

number!(
    /// Counts from 1 within a run.
    CommandNumber
);
number!(
    /// Counts from 1 within a run.
    LaunchNumber
);
number!(
    /// Counts from 1 within a launch.
    CallNumber
);
number!(
    /// Counts from 1 within a launch, for each source of API requests.
    RequestNumber
);

number!(
    /// Stands for a block of the configuration. Counts from 0 within a command.
    BlockNumber
);
number!(
    /// Counts from 1 within a command.
    PhaseNumber
);

impl CommandNumber {
    pub const FIRST: Self = Self(1);
}

/// A fault rule's position in the run's list of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RuleIndex(pub usize);

/// How tfshim learnt of an API request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ApiSource {
    #[default]
    Proxy,
    Log,
}

/// How many bytes of the CLI's log come before something. Unlike a time, it orders lines and calls exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct LogPosition(pub u64);

/// The name of a run's folder.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunId(pub String);

/// That of a run's trace: 32 hexadecimal digits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TraceId(pub String);

/// Reports show it as `L2.7`: the seventh call of the second launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId {
    pub launch: LaunchNumber,
    pub number: CallNumber,
}

/// Reports show it as `L2.A7`, or as `L2.G7` if it is known from the provider's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId {
    pub launch: LaunchNumber,
    pub source: ApiSource,
    pub number: RequestNumber,
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for CommandNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "C{}", self.0)
    }
}

impl fmt::Display for LaunchNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "L{}", self.0)
    }
}

impl fmt::Display for CallId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}.{}", self.launch, self.number.0)
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let letter = match self.source {
            ApiSource::Proxy => 'A',
            ApiSource::Log => 'G',
        };
        write!(f, "{}.{letter}{}", self.launch, self.number.0)
    }
}

impl Serialize for CallId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for CallId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let (launch, number) = text.strip_prefix('L')?.split_once('.')?;
            Some(Self { launch: LaunchNumber(launch.parse().ok()?), number: CallNumber(number.parse().ok()?) })
        };
        parse(&String::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("it is not a call's id"))
    }
}

impl Serialize for RequestId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

//! How a program is to be confined.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// What the helper is told. A path need not be text.
#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub confinement: Confinement,
    /// Absent for a probe.
    pub program: Option<OsString>,
    pub folder: OsString,
    pub workplace: Option<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Confinement {
    /// It has no network but our port.
    Network,
    /// Nor can it start a program, use a Unix socket, or write outside its folders.
    ReadOnly,
    /// Nor does it see any variable, or any file but the system's programs and libraries.
    Sealed,
}

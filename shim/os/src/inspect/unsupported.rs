//! With no `/proc`, nothing is known.

use std::io;
use std::ops::Range;

use super::{Child, Connects, Descriptors, OpenFiles, Socket};
use crate::clock::Micros;

pub fn sockets(_pids: &[u32]) -> Option<Vec<Socket>> {
    None
}

pub fn connects() -> Option<Connects> {
    None
}

pub fn descendants(_pid: u32) -> Vec<Child> {
    Vec::new()
}

pub fn open_files(_pid: u32) -> Option<OpenFiles> {
    None
}

pub fn descriptors(_pid: u32) -> Option<Descriptors> {
    None
}

pub fn time_runnable(_pid: u32) -> Option<Micros> {
    None
}

pub(crate) fn program_variables(_pid: u32) -> io::Result<Vec<Range<u64>>> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn left_behind(_pid: u32) -> Vec<Child> {
    Vec::new()
}

//! Reads the goroutines of a running Go program out of its memory, without stopping it.
//!
//! The program may be stripped. Only those parts of the runtime's structures are used that have kept their place since
//! Go 1.18, and each finding is checked against another before it is believed.

mod frame;
mod functions;
mod goroutines;
mod memory;
mod module;

use std::io;

pub use frame::Frame;
use functions::Functions;
use memory::Memory;
use module::Module;

#[derive(Debug, thiserror::Error)]
pub enum Unreadable {
    #[error("this system does not let tfshim read the provider's memory")]
    Forbidden(#[from] io::Error),
    #[error("the provider is not a 64-bit program built with Go 1.18 or later")]
    NotRecentGo,
    #[error("its version of Go keeps goroutines in a way that tfshim does not know")]
    UnknownLayout,
}

pub struct GoProgram {
    memory: Memory,
    functions: Functions,
    /// Where the runtime's list of all goroutines is.
    list: u64,
}

impl GoProgram {
    pub fn open(pid: u32) -> Result<Self, Unreadable> {
        let memory = Memory::open(pid)?;
        let module = Module::find(&memory).ok_or(Unreadable::NotRecentGo)?;
        let list = goroutines::find_list(&memory, module.zeroed_variables.clone()).ok_or(Unreadable::UnknownLayout)?;
        Ok(Self { memory, functions: Functions::new(module), list })
    }

    /// Of each goroutine that waits, innermost frame first. The stack of one that runs cannot be read.
    pub fn stacks(&mut self) -> Result<Vec<Vec<Frame>>, Unreadable> {
        let stacks = goroutines::read(&self.memory, &mut self.functions, self.list);
        // The runtime always has some of its own that wait.
        if stacks.is_empty() { Err(Unreadable::UnknownLayout) } else { Ok(stacks) }
    }
}

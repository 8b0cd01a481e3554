//! What `--protect` keeps of one command. It holds secrets.

mod file;
mod key;
mod record;

pub use file::{Appender, Destination, Kept, ProtectionError, create, is_being_written, read};
pub use key::{KEY_VARIABLE, Key, KeyError};
pub use record::*;

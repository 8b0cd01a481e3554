//! The provider's schema, in a file that all the launches of a command share.
//!
//! The CLI asks only one launch for it, and that is seldom the one that plans or applies.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::PathBuf;
use std::sync::Arc;

use facts::protocol::schema::Shape;
use facts::protocol::{Rpc, schema_file};
use os::files;

const MOST_REMEMBERED: usize = 8;

#[derive(Default)]
pub struct ResourceSchema {
    /// Unknown if the file is not there, or the type is too large.
    pub shape: Shape,
    pub version: Option<i64>,
}

pub struct SharedSchema {
    path: PathBuf,
    draft: Draft,
    /// The one that was used last comes first.
    remembered: VecDeque<(String, Arc<ResourceSchema>)>,
}

enum Draft {
    NotBegun,
    Open(File),
    /// Another launch has written it, or it cannot be written.
    Unwanted,
}

impl SharedSchema {
    pub fn at(path: PathBuf) -> Self {
        Self { path, draft: Draft::NotBegun, remembered: VecDeque::new() }
    }

    fn draft_path(&self) -> PathBuf {
        self.path.with_added_extension(std::process::id().to_string())
    }

    pub fn add(&mut self, piece: &[u8]) {
        if matches!(self.draft, Draft::NotBegun) {
            let file = if self.path.exists() { None } else { files::create(&self.draft_path()).ok() };
            self.draft = file.map_or(Draft::Unwanted, Draft::Open);
        }
        if let Draft::Open(file) = &mut self.draft
            && file.write_all(piece).is_err()
        {
            self.end(false);
        }
    }

    pub fn end(&mut self, is_whole: bool) {
        if let Draft::Open(_) = std::mem::replace(&mut self.draft, Draft::Unwanted) {
            let draft = self.draft_path();
            let _ = if is_whole { fs::rename(draft, &self.path) } else { fs::remove_file(draft) };
        }
    }

    pub fn of_resource(&mut self, type_name: &str, protocol: u32) -> Arc<ResourceSchema> {
        let position = self.remembered.iter().position(|(name, _)| name == type_name);
        let known = position.and_then(|position| self.remembered.remove(position));
        let (name, schema) = known.unwrap_or_else(|| (type_name.to_owned(), Arc::new(self.read(type_name, protocol))));
        self.remembered.push_front((name, schema.clone()));
        self.remembered.truncate(MOST_REMEMBERED);
        schema
    }

    fn read(&self, type_name: &str, protocol: u32) -> ResourceSchema {
        let file = File::open(&self.path).ok();
        let schemas = file.and_then(|file| schema_file::find_resource(file, type_name, protocol)).unwrap_or_default();
        ResourceSchema {
            shape: schemas.of(Rpc::ReadResource, type_name),
            version: schemas.version_of_resource(type_name),
        }
    }
}

//! The provider's schema, in a file that all the launches of a command share.
//!
//! The CLI asks only one launch for it, and that is seldom the one that plans or applies.
#![expect(clippy::disallowed_methods, reason = "its files are used off the relay's thread")]

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write as _;
use std::path::PathBuf;
use std::sync::Arc;

use os::files;
use protocol::Rpc;
use protocol::rpc::Carries;
use protocol::schema::Shape;
use protocol::schema_file::Outline;

const MOST_REMEMBERED: usize = 8;

#[derive(Default)]
pub struct TypeSchema {
    /// Unknown if the file is not there, or the type is too large.
    pub shape: Shape,
    pub version: Option<i64>,
}

pub struct SharedSchema {
    path: PathBuf,
    draft: Draft,
    outline: Option<Outline>,
    /// The one that was used last comes first.
    remembered: VecDeque<((Carries, String), Arc<TypeSchema>)>,
}

enum Draft {
    NotBegun,
    Open(File),
    /// Another launch has written it, or it cannot be written.
    Unwanted,
}

impl SharedSchema {
    pub fn at(path: PathBuf) -> Self {
        Self { path, draft: Draft::NotBegun, outline: None, remembered: VecDeque::new() }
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

    /// Of the values in a call of this RPC.
    pub fn of(&mut self, rpc: Rpc, type_name: &str, protocol: u32) -> Arc<TypeSchema> {
        let key = (rpc.carries(), type_name.to_owned());
        let position = self.remembered.iter().position(|(other, _)| *other == key);
        let known = position.and_then(|position| self.remembered.remove(position)).map(|(_, schema)| schema);
        let Some(schema) = known.or_else(|| self.read(rpc, type_name, protocol)) else { return Arc::default() };
        self.remembered.push_front((key, schema.clone()));
        self.remembered.truncate(MOST_REMEMBERED);
        schema
    }

    fn read(&mut self, rpc: Rpc, type_name: &str, protocol: u32) -> Option<Arc<TypeSchema>> {
        let file = File::open(&self.path).ok()?;
        if self.outline.is_none() {
            self.outline = Outline::read(&file);
        }
        let schemas = self.outline.as_ref()?.find(file, rpc.carries(), type_name, protocol);
        Some(Arc::new(TypeSchema {
            shape: schemas.of(rpc, type_name),
            version: schemas.version_of_resource(type_name),
        }))
    }
}

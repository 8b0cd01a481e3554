//! A file of configuration or of variables, in either syntax.

use std::path::Path;

use hcl_edit::structure::Body;
use os::files;
use serde_json::Value as Json;

use super::parse_hcl2;

pub enum Parsed {
    Json(Json),
    Native(Body),
}

impl Parsed {
    /// A pipe, as in `-var-file=<(sops …)`, is left for the CLI to read.
    pub fn of(path: &Path) -> Option<Self> {
        let text = path.is_file().then(|| files::read_text(path).ok())??;
        serde_json::from_str(&text).map(Self::Json).ok().or_else(|| parse_hcl2(path, &text).ok().map(Self::Native))
    }
}

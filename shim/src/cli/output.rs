//! Where a command's result goes.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anstream::{AutoStream, ColorChoice};
use os::files;
use text::escaped_json;

#[derive(Clone, Copy, Default, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot write to {}", path.as_ref().map_or("standard output".into(), |path| path.display().to_string()))]
pub struct OutputError {
    path: Option<PathBuf>,
    source: io::Error,
}

/// To the file, or else to stdout. A reader that stops early, such as `head`, is no error.
pub fn write(path: Option<&Path>, content: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), OutputError> {
    let path = path.filter(|path| *path != Path::new("-"));
    let write = || {
        let target: Box<dyn Write> = match path {
            Some(path) => Box::new(files::private().create(true).truncate(true).open(path)?),
            None => Box::new(io::stdout().lock()),
        };
        let mut out = BufWriter::with_capacity(64 * 1024, target);
        content(&mut out).and_then(|()| out.flush())
    };
    match write() {
        Err(source) if source.kind() != io::ErrorKind::BrokenPipe => {
            Err(OutputError { path: path.map(PathBuf::from), source })
        }
        _ => Ok(()),
    }
}

/// Keeps the colours only for a terminal that wants them.
pub fn write_styled(path: Option<&Path>, text: &str) -> Result<(), OutputError> {
    let text = if path.is_none() { as_wanted(text) } else { without_colours(text) };
    write(path, |out| out.write_all(text.as_bytes()))
}

/// For standard output.
pub fn as_wanted(text: &str) -> String {
    if AutoStream::choice(&io::stdout()) == ColorChoice::Never { without_colours(text) } else { text.to_owned() }
}

fn without_colours(text: &str) -> String {
    anstream::adapter::strip_str(text).to_string()
}

pub fn write_json(path: Option<&Path>, value: &impl serde::Serialize) -> Result<(), OutputError> {
    write(path, |out| {
        escaped_json::write(BufWriter::new(&mut *out), value)?;
        out.write_all(b"\n")
    })
}

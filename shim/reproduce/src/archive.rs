//! What the tar archives of bundles and recordings share.

use std::io;
use std::path::Path;

/// Adds a private file with no owner and no time, which would say who made it.
pub fn append(tar: &mut tar::Builder<impl io::Write>, name: impl AsRef<Path>, content: &[u8]) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o600);
    header.set_mtime(0);
    tar.append_data(&mut header, name, content)
}

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

/// The start of a file's name while it is being written. TensorBoard must not take it for an event file.
pub const DRAFT: &str = ".auxrl-draft-";

/// Replaces a file: after a crash or on a full disk, the old contents are still whole.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let absolute = std::path::absolute(path)?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let mut draft =
            tempfile::Builder::new().prefix(DRAFT).make_in(folder, |path| std::fs::File::create_new(path))?;
        draft.as_file_mut().write_all(contents)?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        std::fs::File::open(folder)?.sync_all()
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

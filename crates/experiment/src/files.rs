use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};

/// The start of a file's name while it is being written. TensorBoard must not take it for an event file.
pub const DRAFT: &str = ".auxrl-draft-";

/// Replaces a file: after a crash or on a full disk, the old contents are still whole.
pub fn write_atomically(path: &Path, contents: &[u8]) -> Result<()> {
    through_draft(path, true, |file| Ok(file.write_all(contents)?))
}

/// Makes a file that is whole or absent, and never one in place of another.
pub fn create_atomically(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    through_draft(path, false, fill)
}

fn through_draft(path: &Path, may_replace: bool, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let write = || -> Result<()> {
        let absolute = std::path::absolute(path)?;
        let folder = absolute.parent().unwrap_or(&absolute);
        let mut draft =
            tempfile::Builder::new().prefix(DRAFT).make_in(folder, |path| File::create_new(path))?;
        fill(draft.as_file_mut())?;
        draft.as_file().sync_all()?;
        if may_replace { draft.persist(path) } else { draft.persist_noclobber(path) }
            .map_err(|error| error.error)?;
        Ok(File::open(folder)?.sync_all()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

//! Locks that hold between the nodes of a cluster too. On NFS and Lustre, that takes a regular file which is open for
//! writing: a lock on a directory is local to one node.

use std::fs::{File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const NAME: &str = ".auxrl-lock";

/// The sole use of a directory. The system releases it however the process ends.
pub struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    /// `None` while another process or thread holds it.
    pub fn try_take(directory: &Path) -> Result<Option<Self>> {
        let path = directory.join(NAME);
        let take = || -> Result<_> {
            loop {
                let file = File::options().append(true).create(true).open(&path)?;
                match file.try_lock() {
                    Err(TryLockError::WouldBlock) => return Ok(None),
                    locked => locked?,
                }
                // The last holder may have removed the file since it was opened here.
                let locked_inode = file.metadata()?.ino();
                if path.metadata().is_ok_and(|named| named.ino() == locked_inode) {
                    return Ok(Some(Self { path: path.clone(), _file: file }));
                }
            }
        };
        take().with_context(|| format!("cannot lock {}", directory.display()))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        std::fs::remove_file(&self.path).ok();
    }
}

#[test]
fn the_lock_is_on_a_regular_file_that_is_open_for_writing() {
    use std::io::Write;

    let directory = tempfile::tempdir().unwrap();
    let mut lock = Lock::try_take(directory.path()).unwrap().unwrap();
    assert!(lock._file.metadata().unwrap().is_file());
    lock._file.write_all(b"writable").unwrap();
    assert!(Lock::try_take(directory.path()).unwrap().is_none());
    drop(lock);
    assert_eq!(directory.path().read_dir().unwrap().count(), 0);
    assert!(Lock::try_take(directory.path()).unwrap().is_some());
}

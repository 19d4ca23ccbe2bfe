//! The run directory, and the formats of its files.

mod checkpoint;
mod csv_log;
mod hparams;
mod saver;
mod tensorboard;
mod weights_file;

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
pub use checkpoint::{Checkpoint, Totals};
pub use csv_log::{CsvLog, read_log};
pub use saver::Saver;
pub use tensorboard::{EventLog, whole_event_file};
pub use weights_file::{read_normalizers, read_weights};

use crate::files::{DRAFT, write_atomically};

pub const CONFIG: &str = "config.toml";
/// In the directory of a sweep's run that has failed, its error.
pub const FAILURE: &str = "auxrl-error.txt";
pub const SUMMARY: &str = "summary.json";

#[derive(Debug, thiserror::Error)]
#[error("{} is in use by another run", .0.display())]
pub struct InUse(PathBuf);

/// Whether a run has started in this directory.
pub fn holds_run(path: &Path) -> bool {
    path.join(CONFIG).exists()
        && [csv_log::NAME, checkpoint::NAME, SUMMARY].iter().any(|name| path.join(name).exists())
}

/// A run directory that this process alone may write to.
pub struct RunDirectory {
    path: PathBuf,
    /// Holds the lock, which the system releases however the process ends.
    _lock: File,
}

impl RunDirectory {
    /// Claims a directory that holds no run.
    pub fn create(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("cannot create the directory {}", path.display()))?;
        let directory = Self::open(path)?;
        let names = directory.file_names()?;
        let ours = [
            csv_log::NAME,
            checkpoint::NAME,
            weights_file::NAME,
            weights_file::NORMALIZERS,
            SUMMARY,
            crate::source::SPACES,
        ];
        if names.iter().any(|name| name == CONFIG) {
            bail!(
                "{0} already holds a run; continue it with `--resume {0}`, or choose another `--out`",
                path.display()
            );
        } else if let Some(name) =
            names.iter().find(|name| ours.contains(&name.as_str()) || name.starts_with(tensorboard::PREFIX))
        {
            bail!(
                "{} already holds {name}, which a run would overwrite; choose another `--out`",
                path.display()
            );
        }
        Ok(directory)
    }

    /// Claims `runs/NAME`, or the first of `runs/NAME-2`, `runs/NAME-3` and so on that does not exist.
    pub fn create_numbered(name: &str) -> Result<Self> {
        let safe =
            |letter: char| if letter.is_alphanumeric() || "-_+".contains(letter) { letter } else { '_' };
        let name: String = name.chars().map(safe).collect();
        fs::create_dir_all("runs").context("cannot create the directory runs")?;
        let mut path = Path::new("runs").join(&name);
        for number in 2.. {
            match fs::create_dir(&path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    path.set_file_name(format!("{name}-{number}"))
                }
                _ => break,
            }
        }
        Self::create(&path)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let handle = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
        let locked = handle.try_lock();
        ensure!(!matches!(locked, Err(TryLockError::WouldBlock)), InUse(path.into()));
        locked.with_context(|| format!("cannot lock {}", path.display()))?;
        Ok(Self { path: path.into(), _lock: handle })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    fn file_names(&self) -> Result<Vec<String>> {
        let names =
            fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.collect()
    }

    pub fn write(&self, name: &str, contents: &[u8]) -> Result<()> {
        write_atomically(&self.path.join(name), contents)
    }

    /// Removes the drafts that a kill left behind, and the note of a failure that is being tried again.
    pub fn tidy(&self) -> Result<()> {
        let drafts = self.file_names()?.into_iter().filter(|name| name.starts_with(DRAFT) || name == FAILURE);
        Ok(drafts.map(|name| self.path.join(name)).try_for_each(fs::remove_file)?)
    }

    /// Writes a file atomically, and opens it to add more.
    fn start_log(&self, name: &str, contents: &[u8]) -> Result<LogFile> {
        self.write(name, contents)?;
        let path = self.path.join(name);
        let file = File::options()
            .append(true)
            .open(&path)
            .with_context(|| format!("cannot open {}", path.display()))?;
        Ok(LogFile { file: Arc::new(file), path })
    }
}

#[derive(Clone)]
pub struct LogFile {
    file: Arc<File>,
    path: PathBuf,
}

impl LogFile {
    /// Adds a whole record or, on a full disk, nothing.
    fn append(&mut self, record: &[u8]) -> Result<()> {
        let length = self.file.metadata()?.len();
        let written = self.file.write_all(record).inspect_err(|_| drop(self.file.set_len(length)));
        written.with_context(|| format!("cannot write {}", self.path.display()))
    }

    fn sync(&self) -> Result<()> {
        self.file.sync_data().with_context(|| format!("cannot write {}", self.path.display()))
    }
}

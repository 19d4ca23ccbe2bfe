//! The run directory, and the formats of its files.

mod checkpoint;
mod csv_log;
mod hparams;
mod lock;
mod saver;
mod summary;
mod tensorboard;
mod weights_file;

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail};
pub use checkpoint::{Checkpoint, RunTotals};
pub use csv_log::{CsvLog, read_log};
pub use lock::Lock;
pub use saver::Saver;
pub use summary::{Skill, Summary};
pub use tensorboard::{EventLog, whole_event_file};
pub use weights_file::{NAME as WEIGHTS, read_normalizers, read_weights};

pub use crate::config::CONFIG;
use crate::files::{DRAFT, write_atomically};

/// The error of a run that has diverged, or that has failed in a sweep.
pub const FAILURE: &str = "auxrl-error.txt";
pub const SUMMARY: &str = "summary.json";
/// Marks a run that failed at its outset. The next run there moves it into a subfolder.
pub const FALSE_START: &str = "auxrl-false-start";
/// What a run writes, other than its config, its events and the notes of a failure.
const RESULTS: [&str; 8] = [
    csv_log::NAME,
    checkpoint::NAME,
    weights_file::NAME,
    weights_file::NORMALIZERS,
    SUMMARY,
    crate::envs::source::SPACES,
    crate::envs::identity::NAME,
    crate::envs::layouts::NAME,
];

#[derive(Debug, thiserror::Error)]
#[error("{} is in use by another run", .0.display())]
pub struct InUse(PathBuf);

/// Whether a run has started in this directory.
pub fn holds_run(path: &Path) -> bool {
    path.join(CONFIG).exists()
        && [csv_log::NAME, checkpoint::NAME, SUMMARY].iter().any(|name| path.join(name).exists())
}

/// Whether this is the error of a run whose loss or weights overflowed. It is told by its text, which is all that
/// comes from another rank or is kept in [`FAILURE`].
pub fn is_divergence(error: &str) -> bool {
    error.contains("no longer finite")
}

pub fn is_false_start(path: &Path) -> bool {
    path.join(FALSE_START).exists()
}

fn is_result(name: &str) -> bool {
    RESULTS.contains(&name) || name.starts_with(tensorboard::PREFIX)
}

/// Makes the directory `path` or, if that exists, the first of `path-2`, `path-3` and so on that does not.
fn create_next(path: PathBuf) -> Result<PathBuf> {
    let mut next = path.clone();
    for number in 2.. {
        match fs::create_dir(&next) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                next = format!("{}-{number}", path.display()).into()
            }
            created => {
                created.with_context(|| format!("cannot create the directory {}", next.display()))?;
                break;
            }
        }
    }
    Ok(next)
}

/// A run directory that this process alone may write to.
pub struct RunDirectory {
    path: PathBuf,
    _lock: Lock,
}

impl RunDirectory {
    /// Claims a directory that holds no run.
    pub fn create(path: &Path) -> Result<Self> {
        fs::create_dir_all(path)
            .with_context(|| format!("cannot create the directory {}", path.display()))?;
        let directory = Self::open(path)?;
        if is_false_start(path) {
            directory.set_aside()?;
        }
        let names = directory.file_names()?;
        if names.iter().any(|name| name == CONFIG) {
            bail!(
                "{0} already holds a run; continue it with `--resume {0}`, or choose another `--out`",
                path.display()
            );
        } else if let Some(name) = names.iter().find(|name| is_result(name)) {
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
        Self::create(&create_next(Path::new("runs").join(name))?)
    }

    pub fn open(path: &Path) -> Result<Self> {
        let lock = Lock::try_take(path)?.ok_or_else(|| InUse(path.into()))?;
        Ok(Self { path: path.into(), _lock: lock })
    }

    /// Moves a false start's files into a folder. The mark goes last, so that after a kill the rest still follow.
    fn set_aside(&self) -> Result<()> {
        let folder = create_next(self.path.join("false-start"))?;
        let names = self.file_names()?;
        let own = names
            .iter()
            .map(String::as_str)
            .filter(|name| is_result(name) || [CONFIG, FAILURE].contains(name));
        let moved =
            own.chain([FALSE_START]).try_for_each(|name| fs::rename(self.path.join(name), folder.join(name)));
        moved.with_context(|| format!("cannot move the earlier attempt to {}", folder.display()))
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

    /// Removes the drafts that a kill left behind, and the notes of a failure that is being tried again.
    pub fn tidy(&self) -> Result<()> {
        let drafts = self
            .file_names()?
            .into_iter()
            .filter(|name| name.starts_with(DRAFT) || [FAILURE, FALSE_START].contains(&name.as_str()));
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

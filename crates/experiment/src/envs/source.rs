//! Environments that live elsewhere, such as in Python.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, ensure};
use auxrl_core::{EnvSpec, Layout, VecEnv};

pub use super::external::{GymLoader, set_gym_loader};
pub use super::identity::Identity;
use crate::config::{Config, Layer};
pub use crate::demos::unrecorded_spaces;

/// What the id of a Gymnasium environment starts with.
pub const GYM: &str = "gym:";
/// What the name of an environment starts with if only its own program can make it.
pub const PYTHON: &str = "python:";
/// In a run directory, how its environment's observations and actions are read.
pub const SPACES: &str = "spaces.json";

/// Makes environments that live elsewhere. Their labels are not declared, so heads name their kinds.
pub trait EnvSource: Send + Sync {
    /// Runs record it as their `env`.
    fn name(&self) -> String;

    /// What tells it from other environments of its name. By default, only its spaces do.
    fn identity(&self) -> Identity {
        Identity::default()
    }

    /// Whether other processes get the same digest of its episodes. This can take seconds.
    fn repeats_elsewhere(&self) -> bool {
        true
    }

    /// The same environments, with their spaces read another way. `None` keeps these, as a source does that has only one.
    fn read_as(&self, reading: &Reading) -> Result<Option<Arc<dyn EnvSource>>> {
        ensure!(!reading.config.is_some_and(Config::overrides_reading), OVERRIDES_NEED_PYTHON);
        let ours = self.spaces();
        if let Some(theirs) = reading.stored.as_ref().filter(|&stored| *stored != unrecorded_spaces()) {
            ensure!(*theirs == ours, "it has other spaces: {ours}, not {theirs}");
        }
        Ok(None)
    }

    fn spec(&self) -> EnvSpec;

    /// How its spaces are read, as a run keeps that in `spaces.json`.
    fn spaces(&self) -> serde_json::Value;

    /// [`EnvSource::spaces`] in words, a line for each part.
    fn explain(&self) -> Vec<String> {
        Vec::new()
    }

    /// The shape and the class names of each of these labels, as far as a short play shows them.
    fn label_layouts(&self, names: &[&str]) -> Result<Vec<Layout>> {
        Ok(vec![Layout::default(); names.len()])
    }

    /// The names of the labels that the program computes from the environment, and so must give again to resume.
    fn label_functions(&self) -> Vec<String> {
        Vec::new()
    }

    /// The settings that suit it, where they differ from those of the built-in levels.
    fn defaults(&self) -> Result<Layer>;

    fn open(&self, request: &Request) -> Result<Box<dyn VecEnv>>;

    /// Whether scoring plays in training's own environments, which ends the episodes under way there.
    fn scores_in_training_envs(&self) -> bool {
        false
    }
}

pub(crate) const OVERRIDES_NEED_PYTHON: &str =
    "`observation`, `action_range` and `time_limit` are settings of Python environments";

/// How to read an environment's spaces.
#[derive(Default)]
pub struct Reading<'a> {
    /// The reading of a run or of demonstrations, which is kept. Spaces that it does not fit are an error.
    pub stored: Option<serde_json::Value>,
    /// The settings of a new run, which may override parts of it.
    pub config: Option<&'a Config>,
}

pub struct Request<'a> {
    /// For scoring, any other number will do.
    pub count: usize,
    pub is_for_scoring: bool,
    pub labels: &'a [&'a str],
    /// About how many steps they will take in all.
    pub frames: u64,
    /// The processes to step them in, or `None` for one on each core if steps are slow.
    pub workers: Option<usize>,
    pub cores: usize,
    /// The run's seed.
    pub seed: u64,
    /// Once it is set, their steps fail.
    pub stop: Arc<AtomicBool>,
}

/// `None` for a run that is not on an [`EnvSource`].
pub fn read_spaces(directory: &Path) -> Result<Option<serde_json::Value>> {
    let path = directory.join(SPACES);
    let read = || -> Result<_> { Ok(serde_json::from_slice(&std::fs::read(&path)?)?) };
    path.exists().then(read).transpose().with_context(|| format!("cannot read {}", path.display()))
}

/// Among the causes of an external environment's error, if that was only a request to stop.
#[derive(Debug, thiserror::Error)]
#[error("stopped on request")]
pub struct StopRequest;

impl StopRequest {
    pub fn caused(error: &anyhow::Error) -> bool {
        error.chain().any(|cause| cause.is::<Self>())
    }
}

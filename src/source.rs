//! Environments that live elsewhere, such as in Python.

use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use auxrl_agent::{Agent, Score, evaluate_on};
use auxrl_core::{EnvSpec, VecEnv};
use auxrl_nn::Network;

pub use crate::identity::Identity;
use crate::progress::note;
use crate::{Config, Layer};

/// What the id of a Gymnasium environment starts with.
pub const GYM: &str = "gym:";
/// What the name of an environment starts with if only its own program can make it.
pub const PYTHON: &str = "python:";
/// In a run directory, how its environment's observations and actions are read.
pub const SPACES: &str = "spaces.json";
/// The most environments that are scored side by side.
const SCORING_ENVS: u64 = 64;

/// Its labels are not declared, so heads name their kinds.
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

    /// The same in words, a line for each part.
    fn explain(&self) -> Vec<String> {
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

/// Stands for the spaces of demonstrations that did not record them, and so were read by the rules of format 1.
pub fn unrecorded_spaces() -> serde_json::Value {
    serde_json::json!({"format": 1})
}

/// How to read an environment's spaces.
#[derive(Default)]
pub struct Reading<'a> {
    /// That of a run or of demonstrations, which is kept. Spaces that it does not fit are an error.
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
    /// The processes to step them in, or `None` for as many as pay.
    pub workers: Option<usize>,
    pub cores: usize,
    /// The run's.
    pub seed: u64,
    /// Once it is set, their steps fail.
    pub stop: Arc<AtomicBool>,
}

pub type GymLoader = fn(&str) -> Result<Arc<dyn EnvSource>>;

static GYM_LOADER: OnceLock<GymLoader> = OnceLock::new();

/// Makes ids that start with `gym:` work. The loader is given the rest.
pub fn set_gym_loader(loader: GymLoader) {
    GYM_LOADER.get_or_init(|| loader);
}

/// A source, and the environments that it is scored on, which are slow to make.
pub struct ExternalEnv {
    pub source: Arc<dyn EnvSource>,
    stop: Arc<AtomicBool>,
    scoring: Mutex<Scoring>,
}

#[derive(Default)]
struct Scoring {
    envs: Option<Box<dyn VecEnv>>,
    has_cut: bool,
}

impl ExternalEnv {
    pub fn new(source: Arc<dyn EnvSource>) -> Self {
        Self { source, stop: Arc::default(), scoring: Mutex::default() }
    }

    /// `None` unless `id` is a Gymnasium environment's.
    pub fn gym(id: &str) -> Result<Option<Self>> {
        let is_gym = |id: &str| id.trim().to_lowercase().starts_with(GYM);
        if !id.split(',').any(is_gym) {
            return Ok(None);
        }
        ensure!(!id.contains(','), "one policy takes several levels only if they are all built in");
        let load = GYM_LOADER.get().with_context(|| {
            format!("`{id}` needs Python: use the `auxrl` command that the Python package installs")
        })?;
        load(id.trim()[GYM.len()..].trim()).map(|source| Some(Self::new(source)))
    }

    /// The same environments for one run, whose steps fail once `stop` is set.
    pub fn read_as(&self, reading: &Reading, stop: &Arc<AtomicBool>) -> Result<Self> {
        let source = self.source.read_as(reading)?.unwrap_or(self.source.clone());
        Ok(Self { stop: stop.clone(), ..Self::new(source) })
    }

    /// For this many of a run's training environments.
    pub fn request<'a>(&self, config: &Config, count: usize, labels: &'a [&'a str]) -> Request<'a> {
        Request {
            count,
            is_for_scoring: false,
            labels,
            frames: config.budget(),
            workers: config.workers,
            cores: config.cores(),
            seed: config.seed,
            stop: self.stop.clone(),
        }
    }

    pub fn score<N: Network>(
        &self,
        agent: &Agent<N>,
        seeds: std::ops::Range<u64>,
        config: &Config,
    ) -> Result<Score> {
        let mut scoring = self.scoring.lock().expect("scoring cannot panic");
        let episodes = seeds.end - seeds.start;
        let open = || {
            // Episodes are taken to be a hundred steps long, and a run to validate ten times.
            let frames = 1000 * episodes;
            let request = self.request(config, episodes.min(SCORING_ENVS) as usize, &[]);
            self.source.open(&Request { is_for_scoring: true, frames, ..request })
        };
        let (score, cut, envs) =
            evaluate_on(agent, scoring.envs.take().map_or_else(open, Ok)?, seeds, config.eval_cap)?;
        if cut > 0 && !std::mem::replace(&mut scoring.has_cut, true) {
            note(&format!(
                "{cut} of {episodes} episodes were cut after {} steps, which is `eval_cap`",
                config.eval_cap
            ));
        }
        scoring.envs = Some(envs);
        Ok(score)
    }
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

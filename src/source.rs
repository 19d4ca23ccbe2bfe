//! Environments that live elsewhere, such as in Python.

use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, ensure};
use auxrl_agent::{Agent, Score, evaluate_on};
use auxrl_core::{EnvSpec, VecEnv};
use auxrl_nn::Network;

use crate::progress::note;
use crate::{Config, Layer};

/// What the id of a Gymnasium environment starts with.
pub const GYM: &str = "gym:";
/// What the name of an environment starts with if only its own program can make it.
pub const PYTHON: &str = "python:";
/// In a run directory, how its environment's observations and actions are laid out.
pub const SPACES: &str = "spaces.json";
/// The most environments that are scored side by side.
const SCORING_ENVS: u64 = 64;

/// Its labels are not declared, so heads name their kinds.
pub trait EnvSource: Send + Sync {
    /// Runs record it as their `env`.
    fn name(&self) -> String;

    fn spec(&self) -> EnvSpec;

    /// What a run keeps as `spaces.json`. A policy serves only environments for which this is the same.
    fn spaces(&self) -> serde_json::Value;

    /// The settings that suit it, where they differ from those of the built-in levels.
    fn defaults(&self) -> Result<Layer>;

    fn open(&self, request: &Request) -> Result<Box<dyn VecEnv>>;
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
}

pub type GymLoader = fn(&str) -> Result<Arc<dyn EnvSource>>;

static GYM_LOADER: OnceLock<GymLoader> = OnceLock::new();

/// Makes ids that start with `gym:` work. The loader is given the rest.
pub fn set_gym_loader(loader: GymLoader) {
    GYM_LOADER.get_or_init(|| loader);
}

/// A source, and the environments that it is scored on, which are slow to make.
pub struct Hosted {
    pub source: Arc<dyn EnvSource>,
    scoring: Mutex<Scoring>,
}

#[derive(Default)]
struct Scoring {
    envs: Option<Box<dyn VecEnv>>,
    has_cut: bool,
}

impl Hosted {
    pub fn new(source: Arc<dyn EnvSource>) -> Self {
        Self { source, scoring: Mutex::default() }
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

    /// Refuses a run whose observations or actions were laid out otherwise.
    pub fn check_run(&self, directory: &Path) -> Result<()> {
        let Some(theirs) = read_spaces(directory)? else { return Ok(()) };
        let ours = self.source.spaces();
        ensure!(
            theirs == ours,
            "{} has other spaces than the run in {}: {ours}, not {theirs}",
            self.source.name(),
            directory.display()
        );
        Ok(())
    }

    pub fn score<N: Network>(
        &self,
        agent: &Agent<N>,
        seeds: std::ops::Range<u64>,
        config: &Config,
    ) -> Result<Score> {
        let (mut scoring, episodes) =
            (self.scoring.lock().expect("scoring cannot panic"), seeds.end - seeds.start);
        let open = || {
            // Episodes are taken to be a hundred steps long, and a run to validate ten times.
            let frames = 1000 * episodes;
            let request = config.request(episodes.min(SCORING_ENVS) as usize, &[]);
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

impl Config {
    pub(crate) fn request<'a>(&self, count: usize, labels: &'a [&'a str]) -> Request<'a> {
        Request {
            count,
            is_for_scoring: false,
            labels,
            frames: self.budget(),
            workers: self.workers,
            cores: self.cores(),
        }
    }

    pub(crate) fn cores(&self) -> usize {
        self.threads.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, Into::into))
    }
}

//! Environments from an [`EnvSource`], such as Python's.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use anyhow::{Context, Result, ensure};
use auxrl_aux::HeadSpecs;
use auxrl_core::VecEnv;
use auxrl_train::{Agent, Score, evaluate_on};

use super::layouts::Layouts;
use super::source::{EnvSource, GYM, Reading, Request};
use crate::config::Config;
use crate::progress::note;

/// The most environments that are scored side by side.
const SCORING_ENVS: u64 = 64;
/// The frames in which a key must arrive, before it is taken for a misspelling.
pub const PATIENCE: u64 = 20_000;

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
    layouts: Mutex<Layouts>,
}

#[derive(Default)]
struct Scoring {
    envs: Option<Box<dyn VecEnv>>,
    has_truncated: bool,
}

impl ExternalEnv {
    pub fn new(source: Arc<dyn EnvSource>) -> Self {
        Self { source, stop: Arc::default(), scoring: Mutex::default(), layouts: Mutex::default() }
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
    pub fn read_as(&self, reading: &Reading, layouts: Layouts, stop: &Arc<AtomicBool>) -> Result<Self> {
        let source = self.source.read_as(reading)?.unwrap_or(self.source.clone());
        Ok(Self { stop: stop.clone(), layouts: layouts.into(), ..Self::new(source) })
    }

    /// What is known of the labels so far.
    pub fn layouts(&self) -> Layouts {
        self.lock_layouts().clone()
    }

    /// With the shapes and the class names of their labels. The source is asked about those that are not yet known.
    pub fn shaped(&self, specs: &HeadSpecs) -> Result<HeadSpecs> {
        let mut layouts = self.lock_layouts();
        let names: BTreeSet<&str> = specs.iter().map(|head| head.name.as_str()).collect();
        let unknown: Vec<&str> =
            names.iter().copied().filter(|&name| !layouts.labels.contains_key(name)).collect();
        if !unknown.is_empty() {
            let found = self.source.label_layouts(&unknown)?;
            layouts.labels.extend(unknown.into_iter().map(String::from).zip(found));
        }
        for function in self.source.label_functions() {
            let is_read = names.iter().any(|name| {
                name.strip_prefix(&function).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
            });
            if is_read && !layouts.functions.contains(&function) {
                layouts.functions.push(function);
            }
        }
        Ok(specs.with_layouts(|name| layouts.labels.get(name).cloned())?)
    }

    fn lock_layouts(&self) -> MutexGuard<'_, Layouts> {
        self.layouts.lock().expect("nothing panics under this lock")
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

    pub fn score(&self, agent: &Agent, seeds: std::ops::Range<u64>, config: &Config) -> Result<Score> {
        let mut scoring = self.scoring.lock().expect("scoring cannot panic");
        let episodes = seeds.end - seeds.start;
        let open = || {
            // Episodes are taken to be a hundred steps long, and a run to validate ten times.
            let frames = 1000 * episodes;
            let labels = agent.acting_labels();
            let request = self.request(config, episodes.min(SCORING_ENVS) as usize, &labels);
            self.source.open(&Request { is_for_scoring: true, frames, ..request })
        };
        let (score, truncated, envs) =
            evaluate_on(agent, scoring.envs.take().map_or_else(open, Ok)?, seeds, config.eval_cap)?;
        if truncated > 0 && !std::mem::replace(&mut scoring.has_truncated, true) {
            note(&format!(
                "{truncated} of {episodes} episodes were cut after {} steps, which is `eval_cap`",
                config.eval_cap
            ));
        }
        scoring.envs = Some(envs);
        Ok(score)
    }
}

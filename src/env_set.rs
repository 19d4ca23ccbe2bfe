//! The environments that one policy is trained or scored on.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Context, Result, anyhow, ensure};
use auxrl_agent::{Agent, Score, TrainError, evaluate};
use auxrl_aux::HeadSpecs;
use auxrl_core::{Env, EnvSpec, Observation, seeds};
use auxrl_envs::{ControlEnv, ControlTask, GridEnv, Level};
use auxrl_nn::Network;
use serde::{Deserialize, Serialize};

use crate::identity::Identity;
use crate::source::{ExternalEnv, PYTHON, Reading};
use crate::{Config, Layer};

/// The environments that each thread plays side by side when scoring.
const SCORING_ENVS: usize = 126;

struct Task<'a> {
    name: String,
    make: Box<dyn Fn() -> Box<dyn Env> + Sync + 'a>,
}

#[derive(Default)]
pub struct EnvSet<'a> {
    /// Empty where they are external.
    env_set: Vec<Task<'a>>,
    pub external: Option<ExternalEnv>,
    /// Whether every environment takes the actions of the others, as Minigrid's levels do.
    pub share_actions: bool,
    /// Further levels that the policy is trained on, and so must be able to play.
    pub mixed: Vec<&'static Level>,
    /// Those that a stored policy has, where it may have been trained on other levels.
    pub actions: Option<usize>,
    is_control: bool,
}

/// A score for each environment, by name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scores(pub BTreeMap<String, Score>);

impl Scores {
    /// Over all the episodes.
    pub fn overall(&self) -> Score {
        let mut overall = Score::default();
        self.0.values().for_each(|&score| overall.merge(score));
        overall
    }

    /// The overall score, with each one under `levels`.
    pub fn to_json(&self) -> serde_json::Value {
        let mut object = serde_json::json!(self.overall());
        object["levels"] = serde_json::json!(self);
        object
    }
}

impl<'a> EnvSet<'a> {
    pub fn own<E: Env + 'static>(name: &str, make: impl Fn() -> E + Sync + 'a) -> Self {
        Self {
            env_set: vec![Task { name: name.into(), make: Box::new(move || Box::new(make())) }],
            ..Self::default()
        }
    }

    pub fn external(external: ExternalEnv) -> Self {
        Self { external: Some(external), ..Self::default() }
    }

    /// Built-in levels, separated by commas, or one control task or Gymnasium environment.
    pub fn levels(ids: &str) -> Result<Self> {
        if let Some(external) = ExternalEnv::gym(ids)? {
            return Ok(Self::external(external));
        }
        ensure!(
            !ids.starts_with(PYTHON),
            "`{ids}` was made by a Python program; pass it to `auxrl.train` or `auxrl.evaluate` there"
        );
        if let Some(task) = ControlTask::find(ids) {
            return Ok(Self { is_control: true, ..Self::own(task.id, || ControlEnv::new(task)) });
        }
        let task = |level: &'static Level| Task {
            name: level.id.into(),
            make: Box::new(move || Box::new(GridEnv::new(level))),
        };
        let env_set: Vec<Task> = find_levels(ids)?.into_iter().map(task).collect();
        ensure!(!env_set.is_empty(), "name a level with `--env`; `auxrl envs` lists them");
        Ok(Self { env_set, share_actions: true, ..Self::default() })
    }

    /// The same environments, of which external ones are read in this way and fail once `stop` is set.
    pub fn read_as(&self, reading: &Reading, stop: &Arc<AtomicBool>) -> Result<EnvSet<'_>> {
        let env_set =
            self.env_set.iter().map(|task| Task { name: task.name.clone(), make: Box::new(&*task.make) });
        Ok(EnvSet {
            env_set: env_set.collect(),
            external: self.external.as_ref().map(|external| external.read_as(reading, stop)).transpose()?,
            share_actions: self.share_actions,
            is_control: self.is_control,
            ..EnvSet::default()
        })
    }

    /// Empty for built-in environments, whose names say all.
    pub fn identity(&self) -> Result<Identity> {
        Ok(match &self.external {
            Some(external) => external.source.identity(),
            None if self.share_actions || self.is_control => Identity::default(),
            None => self.spec().map(|_| Identity::of_env(&mut *self.make(0)))?,
        })
    }

    /// The settings that suit them, where those differ from the grid levels'.
    pub fn defaults(&self) -> Result<Layer> {
        match &self.external {
            Some(external) => external.source.defaults(),
            None if self.is_control => {
                let frames = self.spec()?.frames.to_string();
                Ok(Layer::of(&[("preset", "gymnasium"), ("frames", &frames), ("eval_episodes", "100")]))
            }
            None => Ok(Layer::default()),
        }
    }

    pub fn count(&self) -> usize {
        self.env_set.len().max(1)
    }

    /// The names, separated by commas.
    pub fn names(&self) -> String {
        (0..self.count()).map(|env| self.name(env)).collect::<Vec<_>>().join(",")
    }

    /// Environments take the tasks in turn, so each task gets an equal share of the frames.
    fn of_env(&self, number: usize) -> &Task<'a> {
        &self.env_set[number % self.env_set.len()]
    }

    pub fn name(&self, env: usize) -> String {
        self.external
            .as_ref()
            .map_or_else(|| self.of_env(env).name.clone(), |external| external.source.name())
    }

    pub fn make(&self, env: usize) -> Box<dyn Env> {
        (self.of_env(env).make)()
    }

    /// One of each, the mixed levels included.
    fn one_of_each(&self) -> Vec<Box<dyn Env>> {
        let mixed = self.mixed.iter().map(|level| Box::new(GridEnv::new(level)) as Box<dyn Env>);
        self.env_set.iter().map(|task| (task.make)()).chain(mixed).collect()
    }

    /// Every action and label that any of them has, and the sum of the budgets of those that are not mixed in.
    pub fn spec(&self) -> Result<EnvSpec> {
        let mut all =
            self.external.as_ref().map_or_else(|| self.make(0).spec(), |external| external.source.spec());
        all.check().map_err(|problem| anyhow!("{} {problem}", self.name(0)))?;
        for (place, spec) in self.one_of_each().iter().map(|env| env.spec()).enumerate().skip(1) {
            let new: Vec<_> = spec.labels.into_iter().filter(|label| !all.labels.contains(label)).collect();
            all.labels.extend(new);
            all.actions = all.actions.max(spec.actions);
            all.frames += if place < self.count() { spec.frames } else { 0 };
        }
        all.actions = self.actions.unwrap_or(all.actions);
        Ok(all)
    }

    pub fn heads(&self, aux: &str) -> Result<HeadSpecs> {
        let heads = if self.external.is_some() {
            aux.parse()
        } else {
            HeadSpecs::for_labels(aux, &self.spec()?.labels)
        };
        heads.context("aux")
    }

    /// Whether a sample of episodes all have the same mission.
    pub fn have_one_mission(&self) -> bool {
        let mut envs = self.one_of_each();
        let count = envs.len();
        let mut mission = |episode: usize| {
            let env = &mut envs[episode % count];
            env.reset(seeds::training_episode(0, episode, 0));
            if let Observation::Symbolic { mission, .. } = env.observe() {
                Some(mission.to_vec())
            } else {
                None
            }
        };
        self.external.is_none()
            && mission(0).is_some_and(|first| {
                (1..100 * count).all(|episode| mission(episode).as_ref() == Some(&first))
            })
    }

    /// Plays each of `seeds` in each environment. It gives up once `stop` is set.
    pub fn score<N: Network>(
        &self,
        agent: &Agent<N>,
        seeds: Range<u64>,
        config: &Config,
        stop: &AtomicBool,
    ) -> Result<Scores> {
        if let Some(external) = &self.external {
            return Ok(Scores([(self.name(0), external.score(agent, seeds, config)?)].into()));
        }
        let seeds = seeds.take_while(|_| !stop.load(Relaxed));
        let score =
            |task: &Task| Ok((task.name.clone(), evaluate(agent, &task.make, seeds.clone(), SCORING_ENVS)?));
        let scores = self.env_set.iter().map(score).collect::<Result<_>>()?;
        ensure!(!stop.load(Relaxed), TrainError::Stopped);
        Ok(Scores(scores))
    }
}

pub fn is_built_in(ids: &str) -> bool {
    ControlTask::find(ids).is_some() || find_levels(ids).is_ok()
}

/// Reads built-in levels, separated by commas.
pub fn find_levels(ids: &str) -> Result<Vec<&'static Level>> {
    let mut levels: Vec<&Level> = Vec::new();
    for id in ids.split(',').filter(|id| !id.trim().is_empty()) {
        let level = Level::find(id)?;
        ensure!(levels.iter().all(|other| other.id != level.id), "the level {} is given twice", level.id);
        levels.push(level);
    }
    Ok(levels)
}

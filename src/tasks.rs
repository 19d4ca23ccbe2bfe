//! The environments that one policy is trained or scored on.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, anyhow, ensure};
use auxrl_core::{Env, EnvSpec, Observation, seeds};
use auxrl_envs::{GridEnv, Level};
use auxrl_nn::Network;
use auxrl_ppo::{Agent, Score, evaluate};
use serde::{Deserialize, Serialize};

/// The environments that each thread plays side by side when scoring.
const SCORING_ENVS: usize = 126;

struct Task<'a> {
    name: String,
    make: Box<dyn Fn() -> Box<dyn Env> + Sync + 'a>,
}

pub struct Tasks<'a> {
    tasks: Vec<Task<'a>>,
    /// Whether every environment takes the actions of the others, as Minigrid's levels do.
    pub share_actions: bool,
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
}

impl<'a> Tasks<'a> {
    pub fn own<E: Env + 'static>(name: &str, make: impl Fn() -> E + Sync + 'a) -> Self {
        Self {
            tasks: vec![Task { name: name.into(), make: Box::new(move || Box::new(make())) }],
            share_actions: false,
        }
    }

    /// Built-in levels, separated by commas.
    pub fn levels(ids: &str) -> Result<Self> {
        let task = |level: &'static Level| Task {
            name: level.id.into(),
            make: Box::new(move || Box::new(GridEnv::new(level))),
        };
        let tasks: Vec<Task> = find_levels(ids)?.into_iter().map(task).collect();
        ensure!(!tasks.is_empty(), "name a level with `--env`; `auxrl envs` lists them");
        Ok(Self { tasks, share_actions: true })
    }

    pub fn count(&self) -> usize {
        self.tasks.len()
    }

    /// The names, separated by commas.
    pub fn names(&self) -> String {
        self.tasks.iter().map(|task| task.name.as_str()).collect::<Vec<_>>().join(",")
    }

    /// Environments take the tasks in turn, so each task gets an equal share of the frames.
    fn of_env(&self, number: usize) -> &Task<'a> {
        &self.tasks[number % self.tasks.len()]
    }

    pub fn name(&self, env: usize) -> &str {
        &self.of_env(env).name
    }

    pub fn make(&self, env: usize) -> Box<dyn Env> {
        (self.of_env(env).make)()
    }

    /// Every action and label that any of them has, and the sum of their budgets.
    pub fn spec(&self) -> Result<EnvSpec> {
        let mut all = self.make(0).spec();
        all.check().map_err(|problem| anyhow!("{} {problem}", self.name(0)))?;
        for spec in (1..self.count()).map(|env| self.make(env).spec()) {
            let new: Vec<_> = spec.labels.into_iter().filter(|label| !all.labels.contains(label)).collect();
            all.labels.extend(new);
            (all.actions, all.frames) = (all.actions.max(spec.actions), all.frames + spec.frames);
        }
        Ok(all)
    }

    /// Whether a sample of episodes all have the same mission.
    pub fn have_one_mission(&self) -> bool {
        let mission = |episode: usize| {
            let mut env = self.make(episode);
            env.reset(seeds::training_episode(0, episode, 0));
            if let Observation::Symbolic { mission, .. } = env.observe() {
                Some(mission.to_vec())
            } else {
                None
            }
        };
        mission(0).is_some_and(|first| {
            (1..100 * self.count()).all(|episode| mission(episode).as_ref() == Some(&first))
        })
    }

    /// Plays each of `seeds` in each environment.
    pub fn score<N: Network>(&self, agent: &Agent<N>, seeds: Range<u64>) -> Result<Scores> {
        let score =
            |task: &Task| Ok((task.name.clone(), evaluate(agent, &task.make, seeds.clone(), SCORING_ENVS)?));
        self.tasks.iter().map(score).collect::<Result<_>>().map(Scores)
    }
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

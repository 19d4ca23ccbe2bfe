//! Environments written in Rust, and which of a run's environments plays what.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, anyhow, ensure};
use auxrl_core::{Env, EnvSpec, Observation, seeds};
use auxrl_envs::{Action, ControlEnv, ControlTask, GridEnv, Level};
use auxrl_train::{Agent, TrainError, evaluate};

use super::identity::Identity;
use super::source::OVERRIDES_NEED_PYTHON;
use crate::config::{Config, Layer};
use crate::scores::Scores;

/// The environments that each thread plays side by side when scoring.
const SCORING_ENVS: usize = 126;

pub struct NativeEnvs<'a> {
    family: Family,
    /// The environments that the policy is for. There is at least one.
    makers: Vec<Maker<'a>>,
    /// Further levels that the policy is trained on, and so must be able to play.
    mix: Vec<&'static Level>,
    /// The fraction of the environments that play the mix.
    mix_share: f64,
    /// The actions of a stored policy, which may have been trained on other levels.
    actions: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    /// Minigrid's levels, each of which takes the actions of the others.
    Grid,
    Control,
    User,
}

struct Maker<'a> {
    name: String,
    make: Box<dyn Fn() -> Box<dyn Env> + Sync + 'a>,
}

impl<'a> Maker<'a> {
    fn new<E: Env + 'static>(name: &str, make: impl Fn() -> E + Sync + 'a) -> Self {
        Self { name: name.into(), make: Box::new(move || Box::new(make())) }
    }
}

impl<'a> NativeEnvs<'a> {
    pub fn of_user<E: Env + 'static>(name: &str, make: impl Fn() -> E + Sync + 'a) -> Self {
        Self::new(Family::User, vec![Maker::new(name, make)])
    }

    /// Grid levels, separated by commas, or one control task.
    pub fn built_in(ids: &str) -> Result<Self> {
        if let Some(task) = ControlTask::find(ids) {
            return Ok(Self::new(Family::Control, vec![Maker::new(task.id, || ControlEnv::new(task))]));
        }
        let levels = find_levels(ids)?;
        ensure!(!levels.is_empty(), "name a level with `--env`; `auxrl envs` lists them");
        Ok(Self::new(
            Family::Grid,
            levels.into_iter().map(|level| Maker::new(level.id, || GridEnv::new(level))).collect(),
        ))
    }

    fn new(family: Family, makers: Vec<Maker<'a>>) -> Self {
        Self { family, makers, mix: Vec::new(), mix_share: 0.0, actions: None }
    }

    /// The same environments, for the run with this `config` and any stored policy with this many `actions`.
    pub fn fitted(&self, config: &Config, actions: Option<usize>) -> Result<NativeEnvs<'_>> {
        ensure!(!config.overrides_reading(), OVERRIDES_NEED_PYTHON);
        let makers =
            self.makers.iter().map(|maker| Maker { name: maker.name.clone(), make: Box::new(&*maker.make) });
        let is_grid = self.family == Family::Grid;
        let mix = if is_grid { find_levels(&config.mix).context("mix")? } else { Vec::new() };
        Ok(NativeEnvs {
            family: self.family,
            makers: makers.collect(),
            mix_share: if mix.is_empty() { 0.0 } else { config.mix_share },
            mix,
            actions: actions.filter(|actions| is_grid && (1..=Action::ALL.len()).contains(actions)),
        })
    }

    pub fn is_grid(&self) -> bool {
        self.family == Family::Grid
    }

    /// Refuses settings that leave a level without an environment.
    pub fn check(&self, config: &Config) -> Result<()> {
        let envs = config.envs;
        let mixed = self.mixed_among(envs);
        let levels = self.makers.len();
        let others = self.mix.len();
        ensure!(envs >= levels, "envs is {envs}, which is fewer than the {levels} levels");
        ensure!(
            envs - mixed >= levels && mixed >= others,
            "mix_share gives {mixed} of the {envs} environments to the {others} levels of `mix` and the rest to the \
             {levels} of `env`, which leaves a level without any"
        );
        Ok(())
    }

    /// Empty for built-in environments, whose names say all.
    pub fn identity(&self) -> Result<Identity> {
        match self.family {
            Family::User => self.spec().map(|_| Identity::of_env(&mut *self.make(0))),
            Family::Grid | Family::Control => Ok(Identity::default()),
        }
    }

    pub fn defaults(&self) -> Result<Layer> {
        if self.family != Family::Control {
            return Ok(Layer::default());
        }
        let frames = self.spec()?.frames.to_string();
        Ok(Layer::of(&[("preset", "gymnasium"), ("frames", &frames), ("eval_episodes", "100")]))
    }

    pub fn names(&self) -> Vec<String> {
        self.makers.iter().map(|maker| maker.name.clone()).collect()
    }

    /// Environments take the levels in turn, so each gets an equal part of the frames.
    pub fn make(&self, env: usize) -> Box<dyn Env> {
        (self.makers[env % self.makers.len()].make)()
    }

    /// As [`NativeEnvs::make`], with the mix among them.
    pub fn make_for_training(&self, env: usize) -> Box<dyn Env> {
        match self.level_of(env) {
            Some(level) => self.make(level),
            None => Box::new(GridEnv::new(self.mix[self.mixed_among(env) % self.mix.len()])),
        }
    }

    /// The number of the level that this training environment plays, unless it plays the mix.
    pub fn level_of(&self, env: usize) -> Option<usize> {
        let mixed = self.mixed_among(env);
        (self.mixed_among(env + 1) == mixed).then(|| (env - mixed) % self.makers.len())
    }

    /// How many of the first `envs` environments play the mix. They are spread evenly, as threads take runs of them.
    fn mixed_among(&self, envs: usize) -> usize {
        (envs as f64 * self.mix_share) as usize
    }

    /// One environment of each level, the mixed ones included.
    fn one_of_each(&self) -> Vec<Box<dyn Env>> {
        let mixed = self.mix.iter().map(|level| Box::new(GridEnv::new(level)) as Box<dyn Env>);
        self.makers.iter().map(|maker| (maker.make)()).chain(mixed).collect()
    }

    /// Every action and label that any level has, and the sum of the budgets of those that are not mixed in.
    pub fn spec(&self) -> Result<EnvSpec> {
        let mut specs = self.one_of_each().into_iter().map(|env| env.spec()).enumerate();
        let (_, mut all) = specs.next().expect("there is a level");
        all.check().map_err(|problem| anyhow!("{} {problem}", self.makers[0].name))?;
        for (level, spec) in specs {
            let new: Vec<_> = spec.labels.into_iter().filter(|label| !all.labels.contains(label)).collect();
            all.labels.extend(new);
            all.actions = all.actions.max(spec.actions);
            all.frames += if level < self.makers.len() { spec.frames } else { 0 };
        }
        all.actions = self.actions.unwrap_or(all.actions);
        Ok(all)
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
        mission(0)
            .is_some_and(|first| (1..100 * count).all(|episode| mission(episode).as_ref() == Some(&first)))
    }

    pub fn score(&self, agent: &Agent, seeds: Range<u64>, stop: &AtomicBool) -> Result<Scores> {
        let seeds = seeds.take_while(|_| !stop.load(Relaxed));
        let score = |maker: &Maker| {
            Ok((maker.name.clone(), evaluate(agent, &maker.make, seeds.clone(), SCORING_ENVS)?))
        };
        let scores = self.makers.iter().map(score).collect::<Result<_>>()?;
        ensure!(!stop.load(Relaxed), TrainError::Stopped);
        Ok(Scores(scores))
    }
}

/// Reads built-in levels, separated by commas.
fn find_levels(ids: &str) -> Result<Vec<&'static Level>> {
    let mut levels: Vec<&Level> = Vec::new();
    for id in ids.split(',').filter(|id| !id.trim().is_empty()) {
        let level = Level::find(id)?;
        ensure!(levels.iter().all(|other| other.id != level.id), "the level {} is given twice", level.id);
        levels.push(level);
    }
    Ok(levels)
}

#[test]
fn the_mix_gets_its_share_of_the_environments() {
    let levels = NativeEnvs::built_in("BabyAI-GoTo-v0,BabyAI-Open-v0").unwrap();
    let config =
        Config { mix: "MiniGrid-Dynamic-Obstacles-5x5-v0".into(), mix_share: 0.25, ..Config::default() };
    let envs = levels.fitted(&config, None).unwrap();
    for (env, level) in
        [Some(0), Some(1), Some(0), None, Some(1), Some(0), Some(1), None].into_iter().enumerate()
    {
        assert_eq!(envs.level_of(env), level);
        assert_eq!(envs.make_for_training(env).spec().actions, if level.is_some() { 7 } else { 3 });
    }
    assert!(envs.check(&Config { envs: 3, ..config }).is_err());
}

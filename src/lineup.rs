//! Which of a run's environments plays what: the levels that it is for, and any that are mixed in.

use anyhow::{Context, Result, ensure};
use auxrl_core::Env;
use auxrl_envs::{GridEnv, Level};

use crate::Config;
use crate::tasks::{Tasks, find_levels};

pub struct Lineup<'a> {
    tasks: &'a Tasks<'a>,
    mix: Vec<&'static Level>,
    /// The share of the environments that play the mix.
    share: f64,
}

impl<'a> Lineup<'a> {
    pub fn new(tasks: &'a Tasks<'a>, config: &Config) -> Result<Self> {
        let mix = find_levels(&config.mix).context("mix")?;
        ensure!(
            mix.is_empty() || tasks.share_actions,
            "`mix` takes built-in levels, so `env` must be one too"
        );
        let lineup = Self { tasks, share: if mix.is_empty() { 0.0 } else { config.mix_share }, mix };
        let (envs, mixed) = (config.envs, lineup.mixed_among(config.envs));
        let (levels, others) = (tasks.count(), lineup.mix.len());
        ensure!(envs >= levels, "envs is {envs}, which is fewer than the {levels} levels");
        ensure!(
            envs - mixed >= levels && mixed >= others,
            "mix_share gives {mixed} of the {envs} environments to the {others} levels of `mix` and the rest to the \
             {levels} of `env`, which leaves a level without any"
        );
        Ok(lineup)
    }

    /// How many of the first `envs` environments play the mix. They are spread evenly, as threads take runs of them.
    fn mixed_among(&self, envs: usize) -> usize {
        (envs as f64 * self.share) as usize
    }

    /// The place among the run's own levels of the one that this environment plays, unless it plays the mix.
    pub fn place_of(&self, env: usize) -> Option<usize> {
        let mixed = self.mixed_among(env);
        (self.mixed_among(env + 1) == mixed).then(|| (env - mixed) % self.tasks.count())
    }

    pub fn make(&self, env: usize) -> Box<dyn Env> {
        match self.place_of(env) {
            Some(place) => self.tasks.make(place),
            None => Box::new(GridEnv::new(self.mix[self.mixed_among(env) % self.mix.len()])),
        }
    }
}

#[test]
fn the_mix_gets_its_share_of_the_environments() {
    let tasks = Tasks::levels("BabyAI-GoTo-v0,BabyAI-Open-v0").unwrap();
    let config =
        Config { mix: "MiniGrid-Dynamic-Obstacles-5x5-v0".into(), mix_share: 0.25, ..Config::default() };
    let lineup = Lineup::new(&tasks, &config).unwrap();
    let places = [Some(0), Some(1), Some(0), None, Some(1), Some(0), Some(1), None];
    for (env, place) in places.into_iter().enumerate() {
        let actions = if place.is_some() { 7 } else { 3 };
        assert_eq!((lineup.place_of(env), lineup.make(env).spec().actions), (place, actions));
    }
    assert!(Lineup::new(&tasks, &Config { envs: 3, ..config }).is_err());
}

//! Which of a run's environments plays what: the levels that it is for, and any that are mixed in.

use anyhow::{Context, Result, ensure};
use auxrl_core::Env;
use auxrl_envs::{GridEnv, Level};

use crate::Config;
use crate::env_set::{EnvSet, find_levels};

pub struct EnvAssignment<'a> {
    env_set: &'a EnvSet<'a>,
    mix: Vec<&'static Level>,
    /// The share of the environments that play the mix.
    share: f64,
}

impl<'a> EnvAssignment<'a> {
    pub fn new(env_set: &'a EnvSet<'a>, config: &Config) -> Result<Self> {
        let mix = find_levels(&config.mix).context("mix")?;
        ensure!(
            mix.is_empty() || env_set.share_actions,
            "`mix` takes built-in levels, so `env` must be one too"
        );
        let assignment = Self { env_set, share: if mix.is_empty() { 0.0 } else { config.mix_share }, mix };
        let (envs, mixed) = (config.envs, assignment.mixed_among(config.envs));
        let (levels, others) = (env_set.count(), assignment.mix.len());
        ensure!(envs >= levels, "envs is {envs}, which is fewer than the {levels} levels");
        ensure!(
            envs - mixed >= levels && mixed >= others,
            "mix_share gives {mixed} of the {envs} environments to the {others} levels of `mix` and the rest to the \
             {levels} of `env`, which leaves a level without any"
        );
        Ok(assignment)
    }

    /// How many of the first `envs` environments play the mix. They are spread evenly, as threads take runs of them.
    fn mixed_among(&self, envs: usize) -> usize {
        (envs as f64 * self.share) as usize
    }

    /// The place among the run's own levels of the one that this environment plays, unless it plays the mix.
    pub fn place_of(&self, env: usize) -> Option<usize> {
        let mixed = self.mixed_among(env);
        (self.mixed_among(env + 1) == mixed).then(|| (env - mixed) % self.env_set.count())
    }

    pub fn make(&self, env: usize) -> Box<dyn Env> {
        match self.place_of(env) {
            Some(place) => self.env_set.make(place),
            None => Box::new(GridEnv::new(self.mix[self.mixed_among(env) % self.mix.len()])),
        }
    }
}

#[test]
fn the_mix_gets_its_share_of_the_environments() {
    let env_set = EnvSet::levels("BabyAI-GoTo-v0,BabyAI-Open-v0").unwrap();
    let config =
        Config { mix: "MiniGrid-Dynamic-Obstacles-5x5-v0".into(), mix_share: 0.25, ..Config::default() };
    let assignment = EnvAssignment::new(&env_set, &config).unwrap();
    let places = [Some(0), Some(1), Some(0), None, Some(1), Some(0), Some(1), None];
    for (env, place) in places.into_iter().enumerate() {
        let actions = if place.is_some() { 7 } else { 3 };
        assert_eq!((assignment.place_of(env), assignment.make(env).spec().actions), (place, actions));
    }
    assert!(EnvAssignment::new(&env_set, &Config { envs: 3, ..config }).is_err());
}

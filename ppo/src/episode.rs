//! An environment in the middle of an episode, with what it returns checked.

use auxrl_core::{Env, ObservationSpace, Observations, Step};
use auxrl_nn::Sequences;

use crate::PpoError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EpisodeResult {
    pub total_reward: f64,
    pub length: usize,
    pub success: bool,
}

pub struct Episode {
    pub env: Box<dyn Env>,
    pub seed: u64,
    /// With the seed, these are enough to bring a fresh environment to the same state.
    pub actions: Vec<u32>,
    total_reward: f64,
}

impl Episode {
    pub fn new(mut env: Box<dyn Env>, seed: u64) -> Self {
        env.reset(seed);
        Self { env, seed, actions: Vec::new(), total_reward: 0.0 }
    }

    pub fn restart(&mut self, seed: u64) {
        self.env.reset(seed);
        self.actions.clear();
        (self.seed, self.total_reward) = (seed, 0.0);
    }

    pub fn step(&mut self, action: usize) -> Result<Step, PpoError> {
        let step = self.env.step(action);
        if !step.reward.is_finite() {
            return Err(self.error(format!("the reward of step {} is {}", self.actions.len(), step.reward)));
        }
        self.actions.push(action as u32);
        self.total_reward += f64::from(step.reward);
        Ok(step)
    }

    pub fn observe_into(&self, observations: &mut Observations, row: usize) -> Result<(), PpoError> {
        observations.set(row, self.env.observe()).map_err(|problem| self.error(problem.to_string()))
    }

    pub fn result(&self) -> EpisodeResult {
        let success = self.env.is_success(self.total_reward);
        EpisodeResult { total_reward: self.total_reward, length: self.actions.len(), success }
    }

    pub fn error(&self, problem: String) -> PpoError {
        PpoError::Env { seed: self.seed, problem }
    }
}

/// The current observation of each of some episodes, as sequences of one step.
pub struct Sight {
    pub observations: Observations,
    pub last_actions: Vec<Option<u32>>,
}

impl Sight {
    pub fn of<'a>(
        episodes: impl ExactSizeIterator<Item = &'a Episode>,
        space: ObservationSpace,
    ) -> Result<Self, PpoError> {
        let mut sight = Self {
            observations: Observations::zeros(space, episodes.len()),
            last_actions: Vec::with_capacity(episodes.len()),
        };
        for (row, episode) in episodes.enumerate() {
            episode.observe_into(&mut sight.observations, row)?;
            sight.last_actions.push(episode.actions.last().copied());
        }
        Ok(sight)
    }

    pub fn sequences(&self) -> Sequences<'_> {
        Sequences { observations: &self.observations, last_actions: &self.last_actions, steps: 1 }
    }
}

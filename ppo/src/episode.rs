//! An environment in the middle of an episode, with what it returns checked.

use auxrl_core::{Env, Kind, ObservationSpace, Observations, Step, Value};
use auxrl_nn::{Repeats, Sequences};

use crate::{EXPERT_LABEL, PpoError};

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
    repeats: Repeats,
    total_reward: f64,
}

impl Episode {
    pub fn new(env: Box<dyn Env>, seed: u64, repeats: Repeats) -> Self {
        let mut episode = Self { env, seed, actions: Vec::new(), repeats, total_reward: 0.0 };
        episode.restart(seed);
        episode
    }

    pub fn restart(&mut self, seed: u64) {
        self.env.reset(seed);
        self.actions.clear();
        self.repeats.advance(None, || self.env.observe());
        (self.seed, self.total_reward) = (seed, 0.0);
    }

    pub fn step(&mut self, action: usize) -> Result<Step, PpoError> {
        let step = self.env.step(action);
        if !step.reward.is_finite() {
            return Err(self.error(format!("the reward of step {} is {}", self.actions.len(), step.reward)));
        }
        self.actions.push(action as u32);
        self.repeats.advance(Some(action as u32), || self.env.observe());
        self.total_reward += f64::from(step.reward);
        Ok(step)
    }

    pub fn observe_into(&self, observations: &mut Observations, row: usize) -> Result<(), PpoError> {
        observations.set(row, self.env.observe()).map_err(|problem| self.error(problem.to_string()))
    }

    /// The expert's, among this many actions.
    pub fn advice(&self, actions: usize) -> Result<Option<u32>, PpoError> {
        match self.env.label(EXPERT_LABEL) {
            Value::Missing => Ok(None),
            Value::Number(action) if Kind::Multiclass(actions).admits(action) => Ok(Some(action as u32)),
            other => {
                Err(self
                    .error(format!("`{EXPERT_LABEL}` is {other:?}, which is none of the {actions} actions")))
            }
        }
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
    pub repeats: Vec<u8>,
}

impl Sight {
    pub fn of<'a>(
        episodes: impl ExactSizeIterator<Item = &'a Episode>,
        space: ObservationSpace,
    ) -> Result<Self, PpoError> {
        let mut sight = Self {
            observations: Observations::zeros(space, episodes.len()),
            last_actions: Vec::with_capacity(episodes.len()),
            repeats: Vec::new(),
        };
        for (row, episode) in episodes.enumerate() {
            episode.observe_into(&mut sight.observations, row)?;
            sight.last_actions.push(episode.actions.last().copied());
            sight.repeats.extend_from_slice(episode.repeats.counts());
        }
        Ok(sight)
    }

    pub fn sequences(&self) -> Sequences<'_> {
        Sequences {
            observations: &self.observations,
            last_actions: &self.last_actions,
            repeats: &self.repeats,
            steps: 1,
        }
    }
}

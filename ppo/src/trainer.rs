use auxrl_core::{Env, Metrics, split_evenly};
use auxrl_nn::{Adam, Network, Weights};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::actor::{Actor, EnvState};
use crate::update::{minibatches, update};
use crate::{Agent, PpoConfig, PpoError, Rollout};

/// An agent, its optimiser and its environments. Training is [`Ppo::collect`] and [`Ppo::update`] in turn.
pub struct Ppo<N: Network> {
    pub agent: Agent<N>,
    config: PpoConfig,
    adam: Adam,
    actors: Vec<Actor>,
    updates: u64,
}

/// All that it takes to continue training exactly, between an update and the next rollout.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PpoState {
    pub updates: u64,
    pub weights: Weights,
    adam: Adam,
    envs: Vec<EnvState>,
}

impl<N: Network> Ppo<N> {
    /// `make_env` makes each environment from its number.
    pub fn new(
        agent: Agent<N>,
        make_env: impl Fn(usize) -> Box<dyn Env>,
        config: PpoConfig,
    ) -> Result<Self, PpoError> {
        config.check()?;
        let actor =
            |envs| Actor::new(&make_env, envs, agent.aux.specs(), agent.network.memory_size(), &config);
        let actors = split_evenly(config.envs, config.shards).into_iter().map(actor).collect();
        Ok(Self { agent, config, adam: Adam::new(config.adam_epsilon), actors, updates: 0 })
    }

    /// The frames learnt from so far.
    pub fn frames(&self) -> u64 {
        self.updates * self.config.frames_per_update()
    }

    pub fn collect(&mut self) -> Result<Rollout, PpoError> {
        let parts: Vec<_> =
            self.actors.par_iter_mut().map(|actor| actor.collect(&self.agent, self.updates)).collect();
        Ok(Rollout::join(parts.into_iter().collect::<Result<_, _>>()?))
    }

    /// Learns from the latest rollout with the schedules at `progress`, from 0 to 1.
    pub fn update(&mut self, rollout: &Rollout, progress: f32) -> Result<Metrics, PpoError> {
        let minibatches = minibatches(&self.config, self.updates);
        let metrics = update(&mut self.agent, &mut self.adam, rollout, minibatches, progress, &self.config)?;
        self.updates += 1;
        Ok(metrics)
    }

    pub fn state(&self) -> PpoState {
        let envs = self.actors.iter().flat_map(Actor::states).collect();
        PpoState { updates: self.updates, weights: Weights::of(&self.agent), adam: self.adam.clone(), envs }
    }

    pub fn restore(&mut self, state: PpoState) -> Result<(), PpoError> {
        if state.envs.len() != self.config.envs {
            return Err(PpoError::State(format!(
                "it has {} environments, not {}",
                state.envs.len(),
                self.config.envs
            )));
        }
        state.weights.load_into(&mut self.agent)?;
        (self.updates, self.adam) = (state.updates, state.adam);
        self.actors.iter_mut().try_for_each(|actor| actor.restore(&state.envs, self.agent.actions()))
    }
}

//! Plays an agent's most likely actions one step at a time, for watching or for use elsewhere.

use auxrl_core::{Observation, ObservationError, ObservationSpace, Observations};
use auxrl_nn::math::argmax;
use auxrl_nn::{Matrix, Network, Repeats, Sequences};

use crate::Agent;

pub struct Player<N: Network> {
    pub agent: Agent<N>,
    observations: Observations,
    memory: Matrix,
    last_action: Option<u32>,
    repeats: Repeats,
}

pub struct Decision {
    pub action: usize,
    /// The heads' outputs, side by side: logits, or the label's own units for the continuous kinds.
    pub predictions: Vec<f32>,
}

impl<N: Network> Player<N> {
    pub fn new(agent: Agent<N>, space: ObservationSpace) -> Self {
        let memory = Matrix::zeros(1, agent.network.memory_size());
        Self {
            repeats: agent.repeats(),
            agent,
            observations: Observations::zeros(space, 1),
            memory,
            last_action: None,
        }
    }

    /// Makes the next observation the first of an episode.
    pub fn reset(&mut self) {
        self.last_action = None;
    }

    /// The action is taken to be carried out.
    pub fn act(&mut self, observation: Observation) -> Result<Decision, ObservationError> {
        self.observations.set(0, observation.clone())?;
        self.repeats.advance(self.last_action, || observation);
        let input = Sequences {
            observations: &self.observations,
            last_actions: &[self.last_action],
            repeats: self.repeats.counts(),
            steps: 1,
        };
        let output = self.agent.forward(input, &self.memory);
        let action = argmax(&Matrix::of(output.actor_critic).values()[..self.agent.actions()]);
        (self.memory, self.last_action) = (Matrix::of(output.memory), Some(action as u32));
        let predictions = self.agent.aux.forward(output.features).in_label_units(self.agent.aux.specs());
        Ok(Decision { action, predictions: predictions.values().into() })
    }
}

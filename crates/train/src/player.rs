//! Plays an agent's greedy actions one step at a time, for watching or for use elsewhere.

use auxrl_core::{Observation, ObservationError, ObservationSpace, Observations};
use auxrl_nn::Matrix;

use crate::Agent;
use crate::episodes::{EpisodeState, ObservationBatch, number_of};

pub struct Player {
    pub agent: Agent,
    space: ObservationSpace,
    hidden_state: Matrix,
    states: Vec<EpisodeState>,
}

pub struct Decision {
    pub action: usize,
    /// The heads' outputs, side by side: logits, or the label's own units for the continuous kinds.
    pub predictions: Vec<f32>,
}

impl Player {
    pub fn new(agent: Agent, space: ObservationSpace) -> Self {
        Self { agent, space, hidden_state: Matrix::zeros(0, 0), states: Vec::new() }
    }

    /// Makes the next observation of each environment the first of an episode.
    pub fn reset(&mut self) {
        self.states.clear();
    }

    /// [`Player::reset`] for one environment.
    pub fn reset_one(&mut self, env: usize) {
        self.states.get_mut(env).into_iter().for_each(|state| state.last_action = None);
    }

    /// In one environment, whose actions are one choice. The action is taken to be carried out.
    pub fn act(&mut self, observation: Observation) -> Result<Decision, ObservationError> {
        let (actions, predictions) = self.act_in_each(&[observation])?;
        Ok(Decision { action: actions[0] as usize, predictions: predictions.values().into() })
    }

    /// In one or more environments. Gives their actions one after another, and a row of predictions for each. With
    /// another number of them than before, all start afresh.
    pub fn act_in_each(&mut self, each: &[Observation]) -> Result<(Vec<f32>, Matrix), ObservationError> {
        let mut observations = Observations::zeros(self.space, each.len());
        each.iter()
            .enumerate()
            .try_for_each(|(row, observation)| observations.set(row, observation.clone()))?;
        if self.states.len() != each.len() {
            self.states = vec![EpisodeState { last_action: None, repeats: self.agent.repeats() }; each.len()];
            self.hidden_state = Matrix::zeros(each.len(), self.agent.network.hidden_size());
        }
        for (state, observation) in self.states.iter_mut().zip(each) {
            state.repeats.advance(state.last_action, || observation.clone());
        }
        let output = self
            .agent
            .forward(ObservationBatch::new(observations, self.states.iter()).sequences(), &self.hidden_state);
        let actions = self.agent.mode(&output);
        for (state, action) in self.states.iter_mut().zip(actions.chunks(actions.len() / each.len())) {
            state.last_action = Some(number_of(action, &self.agent.action_kind));
        }
        self.hidden_state = Matrix::of(output.hidden_state);
        Ok((actions, self.agent.aux.forward(output.features).in_label_units(self.agent.aux.specs())))
    }
}

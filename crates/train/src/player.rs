//! Plays an agent's greedy actions one step at a time, for watching or for use elsewhere.

use auxrl_core::{Observation, ObservationSpace, Observations, Value};
use auxrl_nn::Matrix;

use crate::episodes::{EpisodeState, ObservationBatch, number_of};
use crate::label_inputs::InputReader;
use crate::{Agent, TrainError};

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
    pub fn act(&mut self, observation: Observation) -> Result<Decision, TrainError> {
        self.act_with_labels(observation, |_| None)
    }

    /// [`Player::act`] for an oracle, with the `label` of each name.
    pub fn act_with_labels(
        &mut self,
        observation: Observation,
        label: impl Fn(&str) -> Option<Value>,
    ) -> Result<Decision, TrainError> {
        let (actions, predictions) = self.act_in_each_with_labels(&[observation], |name, _| label(name))?;
        Ok(Decision { action: actions[0] as usize, predictions: predictions.values().into() })
    }

    /// In one or more environments. Gives their actions one after another, and a row of predictions for each. With
    /// another number of them than before, all start afresh.
    pub fn act_in_each(&mut self, each: &[Observation]) -> Result<(Vec<f32>, Matrix), TrainError> {
        self.act_in_each_with_labels(each, |_, _| None)
    }

    /// [`Player::act_in_each`] for an oracle, with the `label` of each name in each environment.
    pub fn act_in_each_with_labels(
        &mut self,
        each: &[Observation],
        label: impl Fn(&str, usize) -> Option<Value>,
    ) -> Result<(Vec<f32>, Matrix), TrainError> {
        let reader = InputReader::new(self.agent.inputs.for_acting());
        let mut observations =
            Observations::zeros(self.space, each.len()).with_labels(reader.inputs.values());
        for (env, observation) in each.iter().enumerate() {
            observations.set(env, observation.clone())?;
            reader
                .read(|input| label(&input.name, env), observations.labels_mut(env))
                .map_err(|problem| TrainError::Unseeded { env, problem })?;
        }
        if reader.check_arrived(Vec::new).is_err() {
            let names = self.agent.acting_labels().join(", ");
            return Err(TrainError::Settings(format!(
                "this policy is an oracle, and needs its labels to act: {names}"
            )));
        }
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

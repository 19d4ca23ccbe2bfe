//! Spares the network on episodes in which the greedy action cycles.
//!
//! A failing policy does so until the time limit, which can make a validation cost more than the training before
//! it. Once its input and its hidden state repeat bit for bit, its actions must too, for as long as the observations do.

use auxrl_core::{ObservationSpace, Observations};

use crate::TrainError;
use crate::episodes::Episodes;

/// The longest cycle that is noticed.
const WINDOW: usize = 24;
/// Hidden states take at least about this long to settle.
const PATIENCE: usize = 16;

/// The steps of an episode since some recent one.
pub struct CycleDetector {
    observations: Observations,
    /// The hidden state that each step started from.
    hidden_states: Vec<f32>,
    /// The action before the first step, and then each step's own.
    actions: Vec<u32>,
    now: Observations,
}

impl CycleDetector {
    pub fn new(space: ObservationSpace) -> Self {
        let [observations, now] = [WINDOW, 1].map(|rows| Observations::zeros(space, rows));
        Self { observations, hidden_states: Vec::new(), actions: Vec::new(), now }
    }

    /// To be called before each step that the network chooses, with the hidden state that it would start from. Plays
    /// on for as long as the actions are known, and tells whether that ended the episode.
    pub fn fast_forward(
        &mut self,
        episodes: &mut Episodes,
        env: usize,
        hidden_state: &mut [f32],
    ) -> Result<bool, TrainError> {
        let Some(&last_action) = episodes.each[env].actions.get(PATIENCE..).and_then(<[u32]>::last) else {
            self.actions.clear();
            return Ok(false);
        };
        let steps = self.actions.len();
        let size = hidden_state.len();
        self.actions.push(last_action);
        episodes.observe_into(env, &mut self.now, 0)?;
        let is_cycle = steps > 0
            && self.actions[0] == last_action
            && self.hidden_states[..size] == *hidden_state
            && self.is_at(0);
        let mut step = 0;
        while is_cycle && self.is_at(step) {
            if episodes.choose(env, self.actions[step + 1])? {
                return Ok(true);
            }
            step = (step + 1) % steps;
            episodes.observe_into(env, &mut self.now, 0)?;
        }
        if is_cycle {
            hidden_state.copy_from_slice(&self.hidden_states[step * size..][..size]);
        }
        if is_cycle || steps == 0 || steps == WINDOW {
            self.hidden_states.clear();
            self.actions.clear();
            self.actions.extend(episodes.each[env].actions.last());
        }
        self.observations.copy_from(self.actions.len() - 1, &self.now, 0..1);
        self.hidden_states.extend_from_slice(hidden_state);
        Ok(false)
    }

    fn is_at(&self, step: usize) -> bool {
        self.observations.row(step) == self.now.row(0)
    }
}

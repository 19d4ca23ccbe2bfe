//! An agent's hidden state of what it has already tried.
//!
//! The greedy action cycles once a recurrent hidden state has settled. A count never settles.

use std::hash::BuildHasher;

use auxrl_core::Observation;
use auxrl_kernels::ops::Penalize;
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use hashbrown::HashMap;

use crate::fused::Fused;
use crate::init;

/// How often the agent has taken each action on each observation of an episode. It is made of the agent's own
/// observations and actions, and of nothing else.
#[derive(Clone, Default)]
pub struct Repeats {
    actions: usize,
    /// By an observation's hash, where its counts start.
    places: HashMap<u64, usize>,
    counts: Vec<u8>,
    current: usize,
}

impl Repeats {
    /// With no actions, it counts nothing and costs nothing.
    pub fn new(actions: usize) -> Self {
        Self { actions, ..Self::default() }
    }

    /// Moves on to the observation that `last_action` led to. Without one, it starts an episode.
    pub fn advance<'a>(&mut self, last_action: Option<u32>, observe: impl FnOnce() -> Observation<'a>) {
        if self.actions == 0 {
            return;
        }
        if let Some(action) = last_action {
            let count = &mut self.counts[self.current + action as usize];
            *count = count.saturating_add(1);
        } else {
            self.places.clear();
            self.counts.clear();
        }
        let hash = match observe() {
            Observation::Vector(numbers) => {
                self.places.hasher().hash_one(bytemuck::cast_slice::<_, u8>(&numbers))
            }
            Observation::Symbolic { cells, mission } => self.places.hasher().hash_one((cells, mission)),
            Observation::Mixed { numbers, bytes } => {
                self.places.hasher().hash_one((bytemuck::cast_slice::<_, u8>(numbers), bytes))
            }
        };
        self.current = *self.places.entry(hash).or_insert(self.counts.len());
        self.counts.resize(self.places.len() * self.actions, 0);
    }

    /// For each action, on the current observation, up to 255.
    pub fn counts(&self) -> &[u8] {
        &self.counts[self.current..][..self.actions]
    }
}

/// Lowers each action's logit by a learnt, positive amount for each time that it was taken on this observation.
#[derive(Module, Debug)]
pub struct RepeatPenalty {
    /// For each action, the logarithm of the amount.
    log_size: Param<Tensor<2>>,
}

impl RepeatPenalty {
    pub fn new(actions: usize, size: f32) -> Self {
        Self { log_size: init::parameter(init::constant(1, actions, size.ln())) }
    }

    /// The logits are the first columns of `outputs`. `counts` are [`Repeats::counts`], frame after frame.
    pub fn forward(&self, outputs: Tensor<2>, counts: &[u8]) -> Tensor<2> {
        Penalize(counts.to_vec()).apply([outputs, self.log_size.val()]).value
    }
}

#[test]
fn actions_are_counted_by_observation_and_forgotten_with_the_episode() {
    let mut repeats = Repeats::new(2);
    let steps = [
        (None, 5, [0, 0]),
        (Some(1), 5, [0, 1]),
        (Some(0), 6, [0, 0]),
        (Some(1), 5, [1, 1]),
        (Some(1), 6, [0, 1]),
        (Some(0), 5, [1, 2]),
        (None, 5, [0, 0]),
    ];
    for (last_action, cell, counts) in steps {
        let cells = [cell];
        repeats.advance(last_action, || Observation::Symbolic { cells: &cells, mission: &[] });
        assert_eq!(repeats.counts(), counts);
    }
    (0..300).for_each(|_| repeats.advance(Some(0), || Observation::Vector(vec![0.5])));
    assert_eq!(repeats.counts(), [255, 0]);
}

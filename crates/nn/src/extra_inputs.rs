//! What an encoder is told beside the observation: a sum of embeddings, one for each thing that holds.

use auxrl_core::ObservationSpace;
use auxrl_core::seeds::Stream;
use auxrl_kernels::ops::{Bags, distinct};
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::Fused;
use crate::symbolic::mission;
use crate::{Sequences, init};

/// An action has been repeated once, twice, or at least this often.
const REPEAT_CLASSES: usize = 3;

/// How many rows of the embedding each kind of cue has, in their order. It is 0 for a kind that is not given.
#[derive(Clone, Copy, Debug)]
pub struct ExtraInputRows {
    last_action: usize,
    repeats: usize,
    words: usize,
}

impl ExtraInputRows {
    pub fn new(actions: usize, last_action: bool, repeats: bool, words: usize) -> Self {
        Self {
            last_action: usize::from(last_action) * (actions + 1),
            repeats: usize::from(repeats) * actions * REPEAT_CLASSES,
            words,
        }
    }
}

#[derive(Module, Debug)]
pub struct ExtraInputs {
    /// The last action's rows are one for the start of an episode, and then one for each action.
    embedding: Param<Tensor<2>>,
    #[module(skip)]
    rows: ExtraInputRows,
}

impl ExtraInputs {
    pub fn new(rows: ExtraInputRows, width: usize, stream: &mut Stream) -> Option<Self> {
        let count = rows.last_action + rows.repeats + rows.words;
        (count > 0)
            .then(|| Self { embedding: init::parameter(init::normal(count, width, 0.1, stream)), rows })
    }

    /// Gives a row for each distinct set of extra_inputs, and the row of each frame.
    pub fn forward(&self, input: Sequences) -> (Tensor<2>, Vec<u32>) {
        let ExtraInputRows { last_action, repeats, words } = self.rows;
        let actions = repeats / REPEAT_CLASSES;
        let mut frames = Bags::default();
        for (frame, action) in input.last_actions.iter().enumerate() {
            frames.members.extend((last_action > 0).then_some(action.map_or(0, |action| action + 1)));
            let counts = input.repeats[frame * actions..][..actions].iter().enumerate();
            frames.members.extend(counts.filter(|&(_, &count)| count > 0).map(|(action, &count)| {
                (last_action + action * REPEAT_CLASSES + usize::from(count).min(REPEAT_CLASSES) - 1) as u32
            }));
            if let (ObservationSpace::Symbolic(space), 1..) = (input.observations.space(), words) {
                let spoken = mission::spoken(&input.observations.row(frame).1[space.cells()..]);
                frames
                    .members
                    .extend(spoken.iter().map(|&word| (last_action + repeats) as u32 + u32::from(word)));
            }
            frames.close();
        }
        let (found, places) = distinct(frames.iter());
        let mut bags = Bags::default();
        for bag in found {
            bags.members.extend_from_slice(bag);
            bags.close();
        }
        (bags.apply([self.embedding.val()]).value, places)
    }
}

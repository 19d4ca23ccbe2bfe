//! What an encoder is told beside the observation: a sum of embeddings, one for each thing that holds.

use auxrl_core::ObservationSpace;
use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::distinct::distinct;
use crate::fused::{Fused, Output};
use crate::simd::*;
use crate::{Matrix, Sequences, init, mission};

/// An action has been repeated once, twice, or at least this often.
const REPEAT_CLASSES: usize = 3;

/// How many rows of the embedding each kind of cue has, in their order. It is 0 for a kind that is not given.
#[derive(Clone, Copy, Debug)]
pub struct CueRows {
    last_action: usize,
    repeats: usize,
    words: usize,
}

impl CueRows {
    pub fn new(actions: usize, last_action: bool, repeats: bool, words: usize) -> Self {
        Self {
            last_action: usize::from(last_action) * (actions + 1),
            repeats: usize::from(repeats) * actions * REPEAT_CLASSES,
            words,
        }
    }
}

#[derive(Module, Debug)]
pub struct Cues {
    /// The last action's rows are one for the start of an episode, and then one for each action.
    embedding: Param<Tensor<2>>,
    #[module(skip)]
    rows: CueRows,
}

impl Cues {
    pub fn new(rows: CueRows, width: usize, stream: &mut Stream) -> Option<Self> {
        let count = rows.last_action + rows.repeats + rows.words;
        (count > 0)
            .then(|| Self { embedding: init::parameter(init::normal(count, width, 0.1, stream)), rows })
    }

    /// Gives a row for each distinct set of cues, and the row of each frame.
    pub fn forward(&self, input: Sequences) -> (Tensor<2>, Vec<u32>) {
        let CueRows { last_action, repeats, words } = self.rows;
        let (actions, mut frames) = (repeats / REPEAT_CLASSES, Bags::default());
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
        let ((found, places), mut bags) = (distinct(frames.iter()), Bags::default());
        for bag in found {
            bags.members.extend_from_slice(bag);
            bags.close();
        }
        (bags.apply([self.embedding.val()]).value, places)
    }
}

/// Lists of rows of a table, each of which is summed.
#[derive(Default)]
struct Bags {
    members: Vec<u32>,
    ends: Vec<usize>,
}

impl Bags {
    /// Makes a bag of the members since the last one.
    fn close(&mut self) {
        self.ends.push(self.members.len());
    }

    fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> {
        (0..self.ends.len()).map(|bag| {
            &self.members[bag.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[bag]]
        })
    }
}

impl Fused<1> for Bags {
    fn plain(&self, [table]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        let (rows, mut counts) = (table.dims()[0], Matrix::zeros(self.ends.len(), table.dims()[0]));
        for (counts, bag) in counts.values_mut().chunks_mut(rows).zip(self.iter()) {
            bag.iter().for_each(|&member| counts[member as usize] += 1.0);
        }
        counts.into_tensor(&table.device()).matmul(table).into()
    }

    fn forward(&mut self, [table]: &[Matrix; 1]) -> Output<Matrix> {
        let mut sums = Matrix::stale(self.ends.len(), table.columns());
        sum(self, table.values(), table.columns(), sums.values_mut());
        sums.into()
    }

    fn backward(&self, [table]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        let mut of_table = table.zeros_like();
        scatter(self, gradient.values(), table.columns(), of_table.values_mut());
        [Some(of_table)]
    }
}

vectorized! {
    fn sum<simd>(bags: &Bags, table: &[f32], width: usize, sums: &mut [f32]) {
        for (bag, sum) in bags.iter().zip(sums.chunks_exact_mut(width)) {
            for_lanes!(simd, width, |at| {
                let mut total = splat(simd, 0.0);
                for &member in bag {
                    total += at.after(member as usize * width).load(table);
                }
                at.store(sum, total);
            });
        }
    }
}

vectorized! {
    fn scatter<simd>(bags: &Bags, gradient: &[f32], width: usize, of_table: &mut [f32]) {
        for (bag, gradient) in bags.iter().zip(gradient.chunks_exact(width)) {
            for &member in bag {
                let of_row = &mut of_table[member as usize * width..][..width];
                for_lanes!(simd, width, |at| { at.add_to(of_row, at.load(gradient)) });
            }
        }
    }
}

#[test]
fn the_sums_match_their_definition() {
    let bags = || Bags { members: vec![0, 3, 3, 1], ends: vec![1, 1, 4] };
    crate::fused::testing::assert_matches_plain(bags, [[5, 19]], 1);
}

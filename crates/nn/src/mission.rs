//! Turns a mission's words into one vector.

use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::{Fused, Output, indices};
use crate::simd::*;
use crate::view::PART_WIDTH;
use crate::{Matrix, init};

/// A scale and a shift for each number of a cell's embedding.
pub const MISSION_WIDTH: usize = 2 * PART_WIDTH;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissionKind {
    /// The sum of the words' embeddings, each multiplied by a learnt vector for its position.
    Ordered,
    /// The plain sum, which cannot tell "put A next to B" from "put B next to A".
    Bag,
    /// Each phrase is followed by itself, and attention picks among them.
    Phrases,
}

/// A mission's words, which end at the first 0.
pub fn spoken(words: &[u8]) -> &[u8] {
    &words[..words.iter().position(|&word| word == 0).unwrap_or(words.len())]
}

#[derive(Module, Debug)]
pub struct MissionEncoder {
    words: Param<Tensor<2>>,
    positions: Option<Param<Tensor<2>>>,
}

impl MissionEncoder {
    pub fn new(kind: MissionKind, [vocabulary, max_words]: [usize; 2], stream: &mut Stream) -> Self {
        let words = init::parameter(init::normal(vocabulary, MISSION_WIDTH, 0.2, stream));
        let positions = (kind == MissionKind::Ordered)
            .then(|| init::parameter(init::normal(max_words, MISSION_WIDTH, 1.0, stream)));
        Self { words, positions }
    }

    /// One row for each mission.
    pub fn forward(&self, missions: &[&[u8]]) -> Tensor<2> {
        let longest = missions.iter().map(|words| spoken(words).len()).fold(1, usize::max);
        let mut words = Vec::with_capacity(missions.len() * longest);
        missions.iter().for_each(|mission| words.extend_from_slice(&mission[..longest]));
        let positions = match &self.positions {
            Some(positions) => positions.val(),
            None => init::constant(longest, MISSION_WIDTH, 1.0).into_tensor(&self.words.device()),
        };
        WordSum { words, longest }.apply([self.words.val(), positions]).value
    }
}

struct WordSum {
    /// `longest` for each mission, padded with 0.
    words: Vec<u8>,
    longest: usize,
}

impl Fused<2> for WordSum {
    fn plain(&self, [embeddings, positions]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let [missions, longest, width] =
            [self.words.len() / self.longest, self.longest, embeddings.dims()[1]];
        let words = indices(self.words.iter().map(|&word| word.into()), &embeddings.device());
        let embedded = embeddings.select(0, words.clone()) * words.not_equal_elem(0).float().unsqueeze_dim(1);
        let placed =
            embedded.reshape([missions, longest, width]) * positions.narrow(0, 0, longest).unsqueeze();
        placed.sum_dim(1).reshape([missions, width]).into()
    }

    fn forward(&mut self, inputs: &[Matrix; 2]) -> Output<Matrix> {
        let mut output = Matrix::stale(self.words.len() / self.longest, MISSION_WIDTH);
        forward(self, inputs.each_ref().map(Matrix::rows_of), output.rows_of_mut());
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 2], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        let mut gradients = inputs.each_ref().map(Matrix::zeros_like);
        let inputs = inputs.each_ref().map(Matrix::rows_of);
        backward(self, inputs, gradient.rows_of(), gradients.each_mut().map(Matrix::rows_of_mut));
        gradients.map(Some)
    }
}

type Row = [f32; MISSION_WIDTH];

vectorized! {
    fn forward<simd>(sum: &WordSum, inputs: [&[Row]; 2], output: &mut [Row]) {
        let [embeddings, positions] = inputs;
        for (words, output) in sum.words.chunks(sum.longest).zip(output) {
            let mut total = [0.0; MISSION_WIDTH];
            for (&word, position) in words.iter().zip(positions).filter(|&(&word, _)| word != 0) {
                let embedding = &embeddings[usize::from(word)];
                for_lanes!(simd, MISSION_WIDTH, |at| { at.add_to(&mut total, at.load(embedding) * at.load(position)) });
            }
            *output = total;
        }
    }
}

vectorized! {
    fn backward<simd>(sum: &WordSum, inputs: [&[Row]; 2], gradient: &[Row], gradients: [&mut [Row]; 2]) {
        let ([embeddings, positions], [of_embeddings, of_positions]) = (inputs, gradients);
        for (words, gradient) in sum.words.chunks(sum.longest).zip(gradient) {
            for (position, &word) in words.iter().enumerate().filter(|&(_, &word)| word != 0) {
                let word = usize::from(word);
                for_lanes!(simd, MISSION_WIDTH, |at| {
                    at.add_to(&mut of_embeddings[word], at.load(gradient) * at.load(&positions[position]));
                    at.add_to(&mut of_positions[position], at.load(gradient) * at.load(&embeddings[word]));
                });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sum_matches_its_definition() {
        let sum = || WordSum { words: vec![1, 4, 4, 2, 0, 0, 0, 0, 0], longest: 3 };
        crate::fused::testing::assert_matches_plain(sum, [[5, MISSION_WIDTH], [4, MISSION_WIDTH]], 2);
    }

    #[test]
    fn only_the_ordered_encoder_knows_word_order() {
        for (kind, differ) in [(MissionKind::Ordered, true), (MissionKind::Bag, false)] {
            let encoder = MissionEncoder::new(kind, [4, 3], &mut auxrl_core::seeds::stream(0, "test", &[]));
            let encoded = Matrix::of(encoder.forward(&[&[1, 2, 0], &[2, 1, 0]]));
            assert_eq!(encoded.row(0) != encoded.row(1), differ);
        }
    }
}

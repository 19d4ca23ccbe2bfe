//! Turns a mission's words into one vector.

use auxrl_core::SymbolicSpace;
use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::Tensor;

use crate::fused::{Fused, Output, indices};
use crate::math::vectorized;
use crate::{Matrix, init};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissionKind {
    /// The sum of the words' embeddings, each multiplied by a learnt vector for its position.
    Ordered,
    /// The plain sum, which cannot tell "put A next to B" from "put B next to A".
    Bag,
}

#[derive(Module, Debug)]
pub struct MissionEncoder {
    words: Param<Tensor<2>>,
    positions: Option<Param<Tensor<2>>>,
}

impl MissionEncoder {
    pub fn new(kind: MissionKind, space: SymbolicSpace, width: usize, stream: &mut Stream) -> Self {
        let words = init::parameter(init::normal(space.vocabulary, width, 0.2, stream));
        let positions = (kind == MissionKind::Ordered)
            .then(|| init::parameter(init::normal(space.max_words, width, 1.0, stream)));
        Self { words, positions }
    }

    /// One row for each mission. A mission's words end at the first 0.
    pub fn forward(&self, missions: &[&[u8]]) -> Tensor<2> {
        let length = |words: &[u8]| words.iter().position(|&word| word == 0).unwrap_or(words.len());
        let longest = missions.iter().map(|words| length(words)).fold(1, usize::max);
        let sum = WordSum {
            words: missions.iter().flat_map(|words| &words[..longest]).copied().collect(),
            longest,
        };
        let positions = match &self.positions {
            Some(positions) => positions.val(),
            None => Tensor::ones([longest, self.words.dims()[1]], &self.words.device()),
        };
        sum.apply([self.words.val(), positions]).value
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

    fn forward(&mut self, [embeddings, positions]: &[Matrix; 2]) -> Output<Matrix> {
        let mut output = Matrix::zeros(self.words.len() / self.longest, embeddings.columns());
        forward(self, embeddings.values(), positions.values(), embeddings.columns(), output.values_mut());
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 2], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        let [mut of_embeddings, mut of_positions] = inputs.each_ref().map(Matrix::zeros_like);
        backward(self, inputs, &gradient, of_embeddings.values_mut(), of_positions.values_mut());
        [Some(of_embeddings), Some(of_positions)]
    }
}

#[inline(always)]
fn add_product(total: &mut [f32], left: &[f32], right: &[f32]) {
    total.iter_mut().zip(left.iter().zip(right)).for_each(|(total, (left, right))| *total += left * right);
}

vectorized! {
    fn forward(sum: &WordSum, embeddings: &[f32], positions: &[f32], width: usize, output: &mut [f32]) {
        for (words, output) in sum.words.chunks(sum.longest).zip(output.chunks_mut(width)) {
            for (position, &word) in words.iter().enumerate().filter(|&(_, &word)| word != 0) {
                add_product(output, &embeddings[usize::from(word) * width..], &positions[position * width..]);
            }
        }
    }
}

vectorized! {
    fn backward(sum: &WordSum, inputs: &[Matrix; 2], gradient: &Matrix, of_embeddings: &mut [f32], of_positions: &mut [f32]) {
        let ([embeddings, positions], width) = (inputs.each_ref().map(Matrix::values), gradient.columns());
        for (words, gradient) in sum.words.chunks(sum.longest).zip(gradient.values().chunks(width)) {
            for (position, &word) in words.iter().enumerate().filter(|&(_, &word)| word != 0) {
                let (word, position) = (usize::from(word) * width, position * width);
                add_product(&mut of_embeddings[word..], gradient, &positions[position..]);
                add_product(&mut of_positions[position..], gradient, &embeddings[word..]);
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
        crate::fused::testing::assert_matches_plain(sum, [[5, 20], [4, 20]], 2);
    }

    #[test]
    fn only_the_ordered_encoder_knows_word_order() {
        let space =
            SymbolicSpace { shape: [1, 1], parts: [1; 3], vocabulary: 4, max_words: 3, backdrops: &[0; 256] };
        for (kind, differ) in [(MissionKind::Ordered, true), (MissionKind::Bag, false)] {
            let encoder = MissionEncoder::new(kind, space, 8, &mut auxrl_core::seeds::stream(0, "test", &[]));
            let encoded = Matrix::of(encoder.forward(&[&[1, 2, 0], &[2, 1, 0]]));
            assert_eq!(encoded.row(0) != encoded.row(1), differ);
        }
    }
}

//! The sum of a mission's word embeddings, each multiplied by an embedding of its position.

use burn::tensor::Tensor;

use super::view::PART_WIDTH;
use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::simd::*;

/// A scale and a shift for each number of a cell's embedding.
pub const MISSION_WIDTH: usize = 2 * PART_WIDTH;

/// Takes the embeddings of the words, and those of the positions.
pub struct WordSum {
    /// `longest` for each mission, padded with 0.
    pub words: Vec<u8>,
    pub longest: usize,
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
        let [embeddings, positions] = inputs;
        let [of_embeddings, of_positions] = gradients;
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

#[test]
fn the_sum_matches_its_definition() {
    let sum = || WordSum { words: vec![1, 4, 4, 2, 0, 0, 0, 0, 0], longest: 3 };
    crate::fused::testing::assert_matches_plain(sum, [[5, MISSION_WIDTH], [4, MISSION_WIDTH]], 2);
}

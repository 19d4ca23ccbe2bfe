//! Lowers logits in proportion to how often their actions have been repeated.

use burn::tensor::Tensor;

use crate::Matrix;
use crate::fused::{Fused, Output};

/// Holds each frame's count for each action. Takes the outputs, which start with the logits, and the logarithm of each
/// action's penalty.
pub struct Penalize(pub Vec<u8>);

impl Fused<2> for Penalize {
    fn plain(&self, [outputs, log_size]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let [frames, columns] = outputs.dims();
        let actions = log_size.dims()[1];
        let device = outputs.device();
        let counts = Matrix::new(self.0.iter().map(|&count| count.into()).collect(), frames, actions);
        let penalties = counts.into_tensor(&device) * log_size.exp();
        (outputs - Tensor::cat(vec![penalties, Tensor::zeros([frames, columns - actions], &device)], 1))
            .into()
    }

    fn forward(&mut self, [outputs, log_size]: &[Matrix; 2]) -> Output<Matrix> {
        let mut lowered = outputs.clone();
        let sizes = sizes(log_size);
        for (row, counts) in
            lowered.values_mut().chunks_mut(outputs.columns()).zip(self.0.chunks(sizes.len()))
        {
            for ((logit, &count), size) in row.iter_mut().zip(counts).zip(&sizes) {
                *logit -= f32::from(count) * size;
            }
        }
        lowered.into()
    }

    fn backward(&self, [_, log_size]: &[Matrix; 2], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        let sizes = sizes(log_size);
        let mut totals = vec![0.0; log_size.columns()];
        for (row, counts) in gradient.values().chunks(gradient.columns()).zip(self.0.chunks(sizes.len())) {
            for (((total, of_logit), &count), size) in totals.iter_mut().zip(row).zip(counts).zip(&sizes) {
                *total -= of_logit * f32::from(count) * size;
            }
        }
        [gradient, Matrix::new(totals, 1, sizes.len())].map(Some)
    }
}

fn sizes(log_size: &Matrix) -> Vec<f32> {
    log_size.values().iter().map(|size| size.exp()).collect()
}

#[test]
fn the_penalty_matches_its_definition() {
    crate::fused::testing::assert_matches_plain(|| Penalize(vec![0, 1, 2, 0, 7, 3]), [[3, 3], [1, 2]], 2);
}

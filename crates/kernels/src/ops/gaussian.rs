//! The log-probability and the entropy of independent normal distributions, whose `log_std` is the same on every frame.

use burn::tensor::Tensor;

use crate::fused::{Fused, Output};
use crate::{Matrix, init};

/// Half the logarithm of 2π.
const LOG_ROOT_TAU: f32 = 0.918_938_5;

pub fn stds(log_std: &Matrix) -> Vec<f32> {
    log_std.values().iter().map(|log_std| log_std.exp()).collect()
}

fn log_normalizer(log_std: &Matrix) -> f32 {
    log_std.values().iter().map(|log_std| log_std + LOG_ROOT_TAU).sum()
}

/// Takes the means and `log_std`.
pub struct LogProb {
    pub actions: Matrix,
}

impl LogProb {
    /// How many standard deviations each number of a frame's action is above its mean.
    fn z_scores(&self, means: &Matrix, stds: &[f32], frame: usize) -> impl Iterator<Item = f32> {
        self.actions
            .row(frame)
            .iter()
            .zip(means.row(frame))
            .zip(stds)
            .map(|((number, mean), std)| (number - mean) / std)
    }
}

impl Fused<2> for LogProb {
    fn plain(&self, [means, log_std]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let z_scores = (self.actions.clone().into_tensor(&means.device()) - means) / log_std.clone().exp();
        (z_scores.square() * -0.5 - log_std - LOG_ROOT_TAU).sum_dim(1).into()
    }

    fn forward(&mut self, [means, log_std]: &[Matrix; 2]) -> Output<Matrix> {
        let stds = stds(log_std);
        let log_normalizer = log_normalizer(log_std);
        let log_prob =
            |frame| -0.5 * self.z_scores(means, &stds, frame).map(|z| z * z).sum::<f32>() - log_normalizer;
        Matrix::new((0..means.rows()).map(log_prob).collect(), means.rows(), 1).into()
    }

    fn backward(&self, [means, log_std]: &[Matrix; 2], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        let stds = stds(log_std);
        let mut of_means = means.stale_like();
        let mut of_log_std = vec![0.0; stds.len()];
        for (frame, (of_row, gradient)) in
            of_means.values_mut().chunks_mut(stds.len()).zip(gradient.values()).enumerate()
        {
            for (dimension, z) in self.z_scores(means, &stds, frame).enumerate() {
                of_row[dimension] = gradient * z / stds[dimension];
                of_log_std[dimension] += gradient * (z * z - 1.0);
            }
        }
        [of_means, Matrix::new(of_log_std, 1, stds.len())].map(Some)
    }
}

/// Takes `log_std`.
pub struct Entropy {
    pub frames: usize,
}

impl Fused<1> for Entropy {
    fn plain(&self, [log_std]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        (log_std + (LOG_ROOT_TAU + 0.5)).sum_dim(1).repeat_dim(0, self.frames).into()
    }

    fn forward(&mut self, [log_std]: &[Matrix; 1]) -> Output<Matrix> {
        init::constant(self.frames, 1, log_normalizer(log_std) + 0.5 * log_std.columns() as f32).into()
    }

    fn backward(&self, [log_std]: &[Matrix; 1], _: &Matrix, gradient: Matrix) -> [Option<Matrix>; 1] {
        [Some(init::constant(1, log_std.columns(), gradient.values().iter().sum()))]
    }
}

#[test]
fn the_kernels_match_their_definitions() {
    use crate::fused::testing::assert_matches_plain;

    let actions = init::normal(9, 3, 1.0, &mut auxrl_core::seeds::stream(0, "actions", &[]));
    assert_matches_plain(|| LogProb { actions: actions.clone() }, [[9, 3], [1, 3]], 2);
    assert_matches_plain(|| Entropy { frames: 9 }, [[1, 3]], 1);
}

//! Independent normal distributions, whose standard deviations are learnt and are the same on every frame.

use auxrl_core::seeds::Stream;
use auxrl_kernels::ops::gaussian::{Entropy, LogProb, stds};
use burn::module::{Module, Param};
use burn::tensor::Tensor;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::ActionDistribution;
use crate::fused::Fused;
use crate::{Matrix, init};

/// The policy's outputs are the means.
#[derive(Module, Debug)]
pub struct Gaussian {
    log_std: Param<Tensor<2>>,
}

impl Gaussian {
    pub fn new(dimensions: usize, first_std: f32) -> Self {
        Self { log_std: init::parameter(init::constant(1, dimensions, first_std.ln())) }.valid()
    }
}

impl ActionDistribution for Gaussian {
    fn outputs(&self) -> usize {
        self.log_std.dims()[1]
    }

    fn sample(&self, means: Tensor<2>, streams: &mut [Stream]) -> Vec<f32> {
        let stds = stds(&Matrix::of(self.log_std.val()));
        let mut actions = Matrix::of(means).values().to_vec();
        for (action, stream) in actions.chunks_mut(stds.len()).zip(streams) {
            action
                .iter_mut()
                .zip(&stds)
                .for_each(|(number, std)| *number += std * stream.sample::<f32, _>(StandardNormal));
        }
        actions
    }

    fn mode(&self, means: Tensor<2>) -> Tensor<2> {
        means
    }

    fn log_prob(&self, means: Tensor<2>, actions: &[f32]) -> Tensor<2> {
        let [frames, dimensions] = means.dims();
        LogProb { actions: Matrix::new(actions.into(), frames, dimensions) }
            .apply([means, self.log_std.val()])
            .value
    }

    fn entropy(&self, means: Tensor<2>) -> Tensor<2> {
        Entropy { frames: means.dims()[0] }.apply([self.log_std.val()]).value
    }
}

//! A policy that always takes the hyperbolic tangents of its outputs, as RDPG's does.

use auxrl_core::seeds::Stream;
use auxrl_kernels::ops::Tanh;
use burn::module::Module;
use burn::tensor::Tensor;

use super::ActionDistribution;
use crate::Matrix;
use crate::fused::Fused;

/// All of its probability is on one action, so its entropy and that action's log-probability are 0.
#[derive(Module, Debug)]
pub struct Deterministic {
    #[module(skip)]
    pub dimensions: usize,
}

impl ActionDistribution for Deterministic {
    fn outputs(&self) -> usize {
        self.dimensions
    }

    fn sample(&self, outputs: Tensor<2>, _: &mut [Stream]) -> Vec<f32> {
        Matrix::of(self.mode(outputs)).values().into()
    }

    fn mode(&self, outputs: Tensor<2>) -> Tensor<2> {
        Tanh.apply([outputs]).value
    }

    fn log_prob(&self, outputs: Tensor<2>, _: &[f32]) -> Tensor<2> {
        self.entropy(outputs)
    }

    fn entropy(&self, outputs: Tensor<2>) -> Tensor<2> {
        Matrix::zeros(outputs.dims()[0], 1).into_tensor(&outputs.device())
    }
}

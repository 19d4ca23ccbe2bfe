//! A policy that always takes the hyperbolic tangents of its outputs, as RDPG's does.

use auxrl_core::seeds::Stream;
use burn::module::Module;
use burn::tensor::Tensor;

use super::ActionDistribution;
use crate::Matrix;
use crate::fused::{Fused, Output};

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

struct Tanh;

impl Fused<1> for Tanh {
    fn plain(&self, [input]: [Tensor<2>; 1]) -> Output<Tensor<2>> {
        input.tanh().into()
    }

    fn forward(&mut self, [input]: &[Matrix; 1]) -> Output<Matrix> {
        let mut output = input.stale_like();
        output.values_mut().iter_mut().zip(input.values()).for_each(|(output, input)| *output = input.tanh());
        output.into()
    }

    fn backward(&self, _: &[Matrix; 1], output: &Matrix, mut gradient: Matrix) -> [Option<Matrix>; 1] {
        gradient
            .values_mut()
            .iter_mut()
            .zip(output.values())
            .for_each(|(gradient, tanh)| *gradient *= 1.0 - tanh * tanh);
        [Some(gradient)]
    }
}

#[test]
fn the_kernel_matches_its_definition() {
    crate::fused::testing::assert_matches_plain(|| Tanh, [[5, 3]], 1);
}

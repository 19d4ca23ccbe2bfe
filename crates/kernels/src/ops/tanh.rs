use burn::tensor::Tensor;

use crate::Matrix;
use crate::fused::{Fused, Output};

pub struct Tanh;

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

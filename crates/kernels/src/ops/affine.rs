//! A linear layer, with an optional ReLU.

use burn::tensor::{Tensor, activation};

use crate::fused::{Fused, Output};
use crate::math::through_relu;
use crate::matmul::{Packed, Precision, Start};
use crate::simd::*;
use crate::{Matrix, init, tape};

/// Takes the input, the weights and the bias.
pub struct Affine {
    pub relu: bool,
    pub precision: Precision,
    /// The precision of the input's gradient.
    pub backward_precision: Precision,
    /// The columns of the output that send no gradient to the input.
    pub detached: Vec<usize>,
}

impl Affine {
    fn without_detached(&self, mut matrix: Matrix) -> Matrix {
        if !self.detached.is_empty() {
            let width = matrix.columns();
            matrix
                .values_mut()
                .chunks_mut(width)
                .for_each(|row| self.detached.iter().for_each(|&column| row[column] = 0.0));
        }
        matrix
    }
}

impl Fused<3> for Affine {
    fn plain(&self, [input, weight, bias]: [Tensor<2>; 3]) -> Output<Tensor<2>> {
        let product = if self.detached.is_empty() {
            input.matmul(weight)
        } else {
            let attached =
                self.without_detached(init::constant(1, bias.dims()[1], 1.0)).into_tensor(&bias.device());
            input.clone().matmul(weight.clone()) * attached.clone()
                + input.detach().matmul(weight) * (-attached + 1.0)
        };
        if self.relu { activation::relu(product + bias) } else { product + bias }.into()
    }

    fn forward(&mut self, [input, weight, bias]: &[Matrix; 3]) -> Output<Matrix> {
        let weight = Packed::weights(weight, false, self.precision);
        weight.product(input.view(), Start::Bias(bias.values()), self.relu).into()
    }

    fn backward(
        &self,
        [input, weight, bias]: &[Matrix; 3],
        output: &Matrix,
        mut gradient: Matrix,
    ) -> [Option<Matrix>; 3] {
        if self.relu {
            mask_inactive(gradient.values_mut(), output.values());
        }
        let of_input = (!tape::is_constant(input)).then(|| {
            let attached = self.without_detached(gradient.clone());
            Packed::weights(weight, true, self.backward_precision).product(
                attached.view(),
                Start::Zero,
                false,
            )
        });
        if tape::is_constant(weight) && tape::is_constant(bias) {
            return [of_input, None, None];
        }
        let (gradient, of_bias) = Packed::with_sum(gradient.view(), self.precision);
        let mut of_weight = weight.stale_to_share();
        gradient.write_product(input.view().transposed(), Start::ZeroToShare, false, of_weight.values_mut());
        [of_input, Some(of_weight), Some(of_bias)]
    }
}

vectorized! {
    pub(crate) fn mask_inactive<simd>(gradient: &mut [f32], output: &[f32]) {
        for_lanes!(simd, output.len(), |at| {
            at.store(gradient, through_relu(simd, at.load(gradient), at.load(output)));
        });
    }
}

#[test]
fn the_layer_matches_its_definition() {
    for (relu, rows, inputs, outputs) in [(false, 13, 37, 70), (true, 8, 16, 1), (true, 1, 1, 9)] {
        let shapes = [[rows, inputs], [inputs, outputs], [1, outputs]];
        crate::fused::testing::assert_matches_plain(
            || Affine {
                relu,
                precision: Precision::F32,
                backward_precision: Precision::F32,
                detached: (2..outputs).step_by(5).collect(),
            },
            shapes,
            3,
        );
    }
}

//! A linear layer, with an optional ReLU.

use burn::tensor::{Tensor, activation};

use crate::fused::{Fused, Output};
use crate::math::through_relu;
use crate::matmul::{Packed, Precision, Start};
use crate::simd::*;
use crate::{Matrix, tape};

/// Takes the input, the weights and the bias.
pub struct Affine {
    pub relu: bool,
    pub precision: Precision,
    /// The precision of the input's gradient.
    pub backward_precision: Precision,
    /// For each column of the output, what its gradient is multiplied by on the way to the input. Empty for 1 in all.
    pub gradient_scales: Vec<f32>,
    /// The output, if it has been computed before.
    pub known_output: Option<Matrix>,
}

impl Affine {
    pub fn new(relu: bool, precision: Precision) -> Self {
        Self {
            relu,
            precision,
            backward_precision: precision,
            gradient_scales: Vec::new(),
            known_output: None,
        }
    }

    fn scaled(&self, mut gradient: Matrix) -> Matrix {
        if !self.gradient_scales.is_empty() {
            scale_columns(gradient.values_mut(), &self.gradient_scales);
        }
        gradient
    }
}

vectorized! {
    /// A scale of 0 gives 0, even where the value is not finite.
    fn scale_columns<simd>(values: &mut [f32], scales: &[f32]) {
        for row in values.chunks_exact_mut(scales.len()) {
            for_lanes!(simd, scales.len(), |at| {
                let scale = at.load(scales);
                at.store(row, scale.simd_eq(0.0).select(scale, at.load(row) * scale));
            });
        }
    }
}

impl Fused<3> for Affine {
    fn plain(&self, [input, weight, bias]: [Tensor<2>; 3]) -> Output<Tensor<2>> {
        let product = if self.gradient_scales.is_empty() {
            input.matmul(weight)
        } else {
            let scales =
                Matrix::new(self.gradient_scales.clone(), 1, bias.dims()[1]).into_tensor(&bias.device());
            // The second term is 0, and has the input's gradient.
            input.clone().detach().matmul(weight.clone())
                + (input.clone() - input.detach()).matmul(weight.detach()) * scales
        };
        if self.relu { activation::relu(product + bias) } else { product + bias }.into()
    }

    fn forward(&mut self, [input, weight, bias]: &[Matrix; 3]) -> Output<Matrix> {
        let compute = || {
            Packed::weights(weight, false, self.precision).product(
                input.view(),
                Start::Bias(bias.values()),
                self.relu,
            )
        };
        self.known_output.take().unwrap_or_else(compute).into()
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
            let attached = self.scaled(gradient.clone());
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
                gradient_scales: (0..outputs).map(|column| (column % 3) as f32 / 2.0).collect(),
                ..Affine::new(relu, Precision::F32)
            },
            shapes,
            3,
        );
    }
}

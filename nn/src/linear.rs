use auxrl_core::seeds::Stream;
use burn::module::{Module, Param};
use burn::tensor::{Tensor, activation};

use crate::fused::{Fused, Output};
use crate::math::{add, vectorized};
use crate::matmul::{Finish, Packed, Precision};
use crate::{Matrix, init};

/// A linear layer that runs as one fused operation.
#[derive(Module, Debug)]
pub struct Linear {
    /// `[inputs, outputs]`
    pub weight: Param<Tensor<2>>,
    /// `[1, outputs]`
    pub bias: Param<Tensor<2>>,
    #[module(skip)]
    pub precision: Precision,
}

impl Linear {
    /// Orthogonal weights of this `gain`, and no bias.
    pub fn new(inputs: usize, outputs: usize, gain: f32, stream: &mut Stream) -> Self {
        let weight = init::parameter(init::orthogonal(inputs, outputs, gain, stream));
        Self { weight, bias: init::parameter(Matrix::zeros(1, outputs)), precision: Precision::F32 }
    }

    pub fn outputs(&self) -> usize {
        self.weight.dims()[1]
    }

    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        self.apply(input, false)
    }

    pub fn forward_relu(&self, input: Tensor<2>) -> Tensor<2> {
        self.apply(input, true)
    }

    fn apply(&self, input: Tensor<2>, relu: bool) -> Tensor<2> {
        Affine { relu, precision: self.precision }.apply([input, self.weight.val(), self.bias.val()]).value
    }

    /// `input × weight + bias`, for weights that are not one layer's own.
    pub fn affine(input: Tensor<2>, weight: Tensor<2>, bias: Tensor<2>) -> Tensor<2> {
        Affine { relu: false, precision: Precision::F32 }.apply([input, weight, bias]).value
    }
}

struct Affine {
    relu: bool,
    precision: Precision,
}

impl Fused<3> for Affine {
    fn plain(&self, [input, weight, bias]: [Tensor<2>; 3]) -> Output<Tensor<2>> {
        let output = input.matmul(weight) + bias;
        if self.relu { activation::relu(output) } else { output }.into()
    }

    fn forward(&mut self, [input, weight, bias]: &[Matrix; 3]) -> Output<Matrix> {
        let finish = Finish { bias: Some(bias.values()), relu: self.relu };
        Packed::new(weight.view(), self.precision).product(input.view(), finish).into()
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
        let mut of_bias = bias.zeros_like();
        sum_rows(of_bias.values_mut(), gradient.values());
        let of_weight = input.view().transposed().times(gradient.view(), self.precision);
        [gradient.view().times(weight.view().transposed(), self.precision), of_weight, of_bias].map(Some)
    }
}

vectorized! {
    /// Takes a gradient back through the rectifier that gave `output`.
    pub(crate) fn mask_inactive(gradient: &mut [f32], output: &[f32]) {
        for (gradient, &output) in gradient.iter_mut().zip(output) {
            *gradient = if output > 0.0 { *gradient } else { 0.0 };
        }
    }
}

vectorized! {
    pub(crate) fn sum_rows(total: &mut [f32], rows: &[f32]) {
        for row in rows.chunks_exact(total.len()) {
            add(total, row);
        }
    }
}

#[test]
fn the_layer_matches_its_definition() {
    for (relu, rows, inputs, outputs) in [(false, 13, 37, 70), (true, 8, 16, 1), (true, 1, 1, 9)] {
        let shapes = [[rows, inputs], [inputs, outputs], [1, outputs]];
        crate::fused::testing::assert_matches_plain(|| Affine { relu, precision: Precision::F32 }, shapes, 3);
    }
}

use burn::module::{Module, Param};
use burn::tensor::{Tensor, activation};

use crate::fused::{Fused, Output};
use crate::linear::mask_inactive;
use crate::math::{relu, sum_pairs, vectorized};
use crate::{Matrix, init};

const EPSILON: f32 = 1e-5;

/// Layer normalisation followed by a rectifier.
#[derive(Module, Debug)]
pub struct NormRelu {
    scale: Param<Tensor<2>>,
    shift: Param<Tensor<2>>,
}

impl NormRelu {
    pub fn new(width: usize) -> Self {
        Self {
            scale: init::parameter(init::constant(1, width, 1.0)),
            shift: init::parameter(Matrix::zeros(1, width)),
        }
    }

    pub fn forward(&self, input: Tensor<2>) -> Tensor<2> {
        Normalize::default().apply([input, self.scale.val(), self.shift.val()]).value
    }
}

#[derive(Default)]
struct Normalize {
    /// Each row's mean and the reciprocal of its deviation.
    rows: Vec<(f32, f32)>,
}

impl Fused<3> for Normalize {
    fn plain(&self, [input, scale, shift]: [Tensor<2>; 3]) -> Output<Tensor<2>> {
        let centred = input.clone() - input.mean_dim(1);
        let deviation = (centred.clone().square().mean_dim(1) + EPSILON).sqrt();
        activation::relu(centred / deviation * scale + shift).into()
    }

    fn forward(&mut self, [input, scale, shift]: &[Matrix; 3]) -> Output<Matrix> {
        let mut output = input.zeros_like();
        self.rows = vec![(0.0, 0.0); input.rows()];
        forward(input.values(), scale.values(), shift.values(), output.values_mut(), &mut self.rows);
        output.into()
    }

    fn backward(
        &self,
        [input, scale, _]: &[Matrix; 3],
        output: &Matrix,
        mut gradient: Matrix,
    ) -> [Option<Matrix>; 3] {
        let (mut of_scale, mut of_shift) = (scale.zeros_like(), scale.zeros_like());
        mask_inactive(gradient.values_mut(), output.values());
        backward(
            input.values(),
            scale.values(),
            &self.rows,
            gradient.values_mut(),
            of_scale.values_mut(),
            of_shift.values_mut(),
        );
        [gradient, of_scale, of_shift].map(Some)
    }
}

vectorized! {
    fn forward(input: &[f32], scale: &[f32], shift: &[f32], output: &mut [f32], rows: &mut [(f32, f32)]) {
        let width = scale.len();
        let shift = &shift[..width];
        for (input, row) in input.chunks_exact(width).zip(&mut *rows) {
            let mean = sum_pairs(input, input, |x, _| x) / width as f32;
            let variance = sum_pairs(input, input, |x, _| (x - mean) * (x - mean)) / width as f32;
            *row = (mean, 1.0 / (variance + EPSILON).sqrt());
        }
        for ((input, output), &mut (mean, inverse)) in input.chunks_exact(width).zip(output.chunks_exact_mut(width)).zip(rows) {
            for i in 0..width {
                output[i] = relu((input[i] - mean) * inverse * scale[i] + shift[i]);
            }
        }
    }
}

vectorized! {
    /// Turns `gradient` from that of the normalised rows into that of the input.
    fn backward(
        input: &[f32],
        scale: &[f32],
        rows: &[(f32, f32)],
        gradient: &mut [f32],
        of_scale: &mut [f32],
        of_shift: &mut [f32],
    ) {
        let width = scale.len();
        let (of_scale, of_shift) = (&mut of_scale[..width], &mut of_shift[..width]);
        for ((input, gradient), &(mean, inverse)) in input.chunks_exact(width).zip(gradient.chunks_exact_mut(width)).zip(rows) {
            for i in 0..width {
                of_shift[i] += gradient[i];
                of_scale[i] += gradient[i] * (input[i] - mean) * inverse;
                gradient[i] *= scale[i];
            }
            let offset = sum_pairs(gradient, input, |g, _| g) / width as f32;
            let slope = sum_pairs(gradient, input, |g, x| g * (x - mean)) * inverse * inverse / width as f32;
            for i in 0..width {
                gradient[i] = (gradient[i] - offset - slope * (input[i] - mean)) * inverse;
            }
        }
    }
}

#[test]
fn normalisation_matches_its_definition() {
    for width in [3, 16, 50] {
        crate::fused::testing::assert_matches_plain(
            Normalize::default,
            [[7, width], [1, width], [1, width]],
            3,
        );
    }
}

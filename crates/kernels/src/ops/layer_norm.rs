//! Layer normalisation, followed by a ReLU.

use burn::tensor::{Tensor, activation};

use super::distinct::SharedGradient;
use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::math::{relu, through_relu};
use crate::simd::*;

const EPSILON: f32 = 1e-5;

/// Takes the input, the offsets, the scale and the shift.
pub struct Normalize {
    rows: Vec<[u32; 2]>,
    /// Each row's mean and the reciprocal of its standard deviation.
    moments: Vec<[f32; 2]>,
}

impl Normalize {
    /// Each of `rows` is a row of the input and a row of the offsets, whose sum is normalised.
    pub fn new(rows: Vec<[u32; 2]>) -> Self {
        Self { rows, moments: Vec::new() }
    }
}

impl Fused<4> for Normalize {
    fn plain(&self, [input, offsets, scale, shift]: [Tensor<2>; 4]) -> Output<Tensor<2>> {
        let rows = |part: usize| indices(self.rows.iter().map(|rows| rows[part]), &scale.device());
        let input = input.select(0, rows(0)) + offsets.select(0, rows(1));
        let centred = input.clone() - input.mean_dim(1);
        let deviation = (centred.clone().square().mean_dim(1) + EPSILON).sqrt();
        activation::relu(centred / deviation * scale + shift).into()
    }

    fn forward(&mut self, inputs: &[Matrix; 4]) -> Output<Matrix> {
        let mut output = Matrix::stale(self.rows.len(), inputs[0].columns());
        self.moments = vec![[0.0; 2]; self.rows.len()];
        forward(&self.rows, inputs.each_ref().map(Matrix::values), output.values_mut(), &mut self.moments);
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 4], output: &Matrix, mut gradient: Matrix) -> [Option<Matrix>; 4] {
        let mut of_input = SharedGradient::of(&inputs[0]);
        let mut of_rest = [1, 2, 3].map(|input| inputs[input].zeros_like());
        let inputs = inputs.each_ref().map(Matrix::values);
        let of_parameters = of_rest.each_mut().map(Matrix::values_mut);
        backward(self, inputs, output.values(), gradient.values_mut(), &mut of_input, of_parameters);
        let [of_offsets, of_scale, of_shift] = of_rest;
        [of_input.into_matrix(), of_offsets, of_scale, of_shift].map(Some)
    }
}

/// Rows a pass. Each step runs over all of them, so that none waits for its own last result.
const BLOCK: usize = 8;

vectorized! {
    fn forward<simd>(rows: &[[u32; 2]], inputs: [&[f32]; 4], output: &mut [f32], moments: &mut [[f32; 2]]) {
        let [input, offsets, scale, shift] = inputs;
        let width = scale.len();
        let share = 1.0 / scale.len() as f32;
        let shift = &shift[..width];
        for ((rows, output), moments) in rows.chunks(BLOCK).zip(output.chunks_mut(BLOCK * width)).zip(moments.chunks_mut(BLOCK)) {
            for ((&[row, offset], output), [mean, _]) in rows.iter().zip(output.chunks_exact_mut(width)).zip(&mut *moments) {
                let input = &input[row as usize * width..][..width];
                let offset = &offsets[offset as usize * width..][..width];
                let mut sum = splat(simd, 0.0);
                for_lanes!(simd, width, |at| {
                    let value = at.load(input) + at.load(offset);
                    at.store(output, value);
                    sum += value;
                });
                *mean = sum.reduce_sum() * share;
            }
            for (output, [mean, inverse]) in output.chunks_exact(width).zip(&mut *moments) {
                let mut squares = splat(simd, 0.0);
                for_lanes!(simd, width, |at| {
                    let centred = at.clip(at.load(output) - *mean);
                    squares = centred.mul_add(centred, squares);
                });
                *inverse = 1.0 / (squares.reduce_sum() * share + EPSILON).sqrt();
            }
            for (output, &mut [mean, inverse]) in output.chunks_exact_mut(width).zip(moments) {
                for_lanes!(simd, width, |at| {
                    let normal = (at.load(output) - mean) * inverse;
                    at.store(output, relu(simd, normal.mul_add(at.load(scale), at.load(shift))));
                });
            }
        }
    }
}

vectorized! {
    /// Uses `gradient` as room to work in.
    fn backward<simd>(
        normalize: &Normalize,
        inputs: [&[f32]; 4],
        output: &[f32],
        gradient: &mut [f32],
        of_input: &mut SharedGradient,
        of_parameters: [&mut [f32]; 3],
    ) {
        let [input, offsets, scale, _] = inputs;
        let [of_offsets, of_scale, of_shift] = of_parameters;
        let width = scale.len();
        let share = 1.0 / scale.len() as f32;
        let mut of_input = of_input.rows();
        let of_scale = &mut of_scale[..width];
        let of_shift = &mut of_shift[..width];
        let rows = normalize.rows.iter().zip(&normalize.moments);
        for ((&[row, offset], &[mean, inverse]), (output, gradient)) in rows.zip(output.chunks_exact(width).zip(gradient.chunks_exact_mut(width))) {
            let row = row as usize;
            let offset = offset as usize * width;
            let input = &input[row * width..][..width];
            let of_offset = &mut of_offsets[offset..][..width];
            let offset = &offsets[offset..][..width];
            let mut level = splat(simd, 0.0);
            let mut slope = splat(simd, 0.0);
            for_lanes!(simd, width, |at| {
                let normal = (at.load(input) + at.load(offset) - mean) * inverse;
                let of_scaled = through_relu(simd, at.load(gradient), at.load(output));
                at.add_to(of_shift, of_scaled);
                at.add_to(of_scale, of_scaled * normal);
                let of_normal = of_scaled * at.load(scale);
                at.store(gradient, of_normal);
                level += of_normal;
                slope = of_normal.mul_add(normal, slope);
            });
            let level = level.reduce_sum() * share;
            let slope = slope.reduce_sum() * share;
            let mut of_input = of_input.row(row);
            for_lanes!(simd, width, |at| {
                let normal = (at.load(input) + at.load(offset) - mean) * inverse;
                let of_sum = (at.load(gradient) - normal.mul_add(slope, level)) * inverse;
                of_input.add(at, of_sum);
                at.add_to(of_offset, of_sum);
            });
        }
    }
}

#[test]
fn normalisation_matches_its_definition() {
    for width in [3, 16, 50] {
        let normalize = || Normalize::new((0..11).map(|row| [row % 7, row % 2]).collect());
        crate::fused::testing::assert_matches_plain(
            normalize,
            [[7, width], [3, width], [1, width], [1, width]],
            4,
        );
    }
}

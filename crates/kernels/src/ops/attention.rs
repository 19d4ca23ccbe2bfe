//! Softmax attention over each frame's phrases.

use burn::tensor::{Tensor, activation};

use crate::Matrix;
use crate::fused::{Fused, Output, indices};
use crate::math::dot;
use crate::simd::*;

/// Takes a row for each phrase of each frame, and the query.
#[derive(Clone)]
pub struct Attend {
    /// How many rows apart a frame's phrases lie.
    stride: usize,
    /// For each frame, its first phrase's row and how many phrases it has.
    frames: Vec<(usize, usize)>,
    /// For each row.
    weights: Vec<f32>,
}

impl Attend {
    pub fn new(stride: usize) -> Self {
        Self { stride, frames: Vec::new(), weights: Vec::new() }
    }

    pub fn add_frame(&mut self, first: usize, phrases: usize) {
        self.frames.push((first, phrases));
    }
}

#[inline(always)]
fn rows((first, phrases): (usize, usize), stride: usize) -> impl Iterator<Item = usize> + Clone {
    (0..phrases).map(move |phrase| first + phrase * stride)
}

impl Fused<2> for Attend {
    fn plain(&self, [phrases, query]: [Tensor<2>; 2]) -> Output<Tensor<2>> {
        let device = query.device();
        let frames = self.frames.len();
        let width = query.dims()[1];
        let most = self.frames.iter().fold(1, |most, frame| most.max(frame.1));
        let places = self.frames.iter().flat_map(|&frame| {
            let padded = rows(frame, self.stride).map(|row| (row as u32, 0.0));
            padded.chain(std::iter::repeat((0, -1e30))).take(most)
        });
        let (rows, masks): (Vec<u32>, Vec<f32>) = places.unzip();
        let phrases = phrases.select(0, indices(rows.into_iter(), &device));
        let scores = (phrases.clone() * query).sum_dim(1).reshape([frames, most]);
        let weights = activation::softmax(scores + Matrix::new(masks, frames, most).into_tensor(&device), 1);
        (phrases.reshape([frames, most, width]) * weights.unsqueeze_dim(2))
            .sum_dim(1)
            .reshape([frames, width])
            .into()
    }

    fn forward(&mut self, [phrases, query]: &[Matrix; 2]) -> Output<Matrix> {
        let mut output = Matrix::zeros(self.frames.len(), query.columns());
        self.weights = vec![0.0; phrases.rows()];
        forward(self, phrases.values(), query.values(), output.values_mut());
        output.into()
    }

    fn backward(&self, inputs: &[Matrix; 2], output: &Matrix, gradient: Matrix) -> [Option<Matrix>; 2] {
        let mut of_inputs = inputs.each_ref().map(Matrix::zeros_like);
        let inputs = inputs.each_ref().map(Matrix::values);
        let into = of_inputs.each_mut().map(Matrix::values_mut);
        backward(self, inputs, output.values(), gradient.values(), into);
        of_inputs.map(Some)
    }
}

vectorized! {
    fn forward<simd>(attend: &mut Attend, phrases: &[f32], query: &[f32], output: &mut [f32]) {
        let Attend { stride, frames, weights } = attend;
        let width = query.len();
        for (&frame, output) in frames.iter().zip(output.chunks_exact_mut(width)) {
            let rows = rows(frame, *stride);
            let mut largest = f32::MIN;
            let mut total = 0.0;
            for row in rows.clone() {
                weights[row] = dot(simd, &phrases[row * width..][..width], query);
                largest = largest.max(weights[row]);
            }
            for row in rows.clone() {
                // The floor keeps gradients out of the subnormal range, where some CPUs crawl.
                weights[row] = (weights[row] - largest).clamp(-20.0, 0.0).exp();
                total += weights[row];
            }
            for row in rows {
                weights[row] /= total;
                let phrase = &phrases[row * width..][..width];
                let weight = weights[row];
                for_lanes!(simd, width, |at| { at.add_to(output, at.load(phrase) * weight) });
            }
        }
    }
}

vectorized! {
    fn backward<simd>(attend: &Attend, inputs: [&[f32]; 2], output: &[f32], gradient: &[f32], of_inputs: [&mut [f32]; 2]) {
        let [phrases, query] = inputs;
        let [of_phrases, of_query] = of_inputs;
        let width = query.len();
        for (&frame, (output, gradient)) in attend.frames.iter().zip(output.chunks_exact(width).zip(gradient.chunks_exact(width))) {
            let mean = dot(simd, output, gradient);
            for row in rows(frame, attend.stride) {
                let phrase = &phrases[row * width..][..width];
                let of_phrase = &mut of_phrases[row * width..][..width];
                let weight = attend.weights[row];
                let of_score = weight * (dot(simd, phrase, gradient) - mean);
                for_lanes!(simd, width, |at| {
                    at.store(of_phrase, at.load(gradient) * weight + at.load(query) * of_score);
                    at.add_to(of_query, at.load(phrase) * of_score);
                });
            }
        }
    }
}

#[test]
fn attention_matches_its_definition() {
    let attend = Attend { frames: vec![(0, 3), (1, 2), (6, 1), (7, 1)], ..Attend::new(2) };
    crate::fused::testing::assert_matches_plain(|| attend.clone(), [[8, 19], [1, 19]], 2);
}

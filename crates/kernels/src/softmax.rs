//! Softmaxes of many frames at once. Classes are few, so vectors run along the frames.

use crate::buffer::Buffer;
use crate::math::{exp, ln};
use crate::simd::*;

pub struct Softmax {
    frames: usize,
    probabilities: Buffer,
    /// The log-normalisers, the entropies and the most likely classes.
    figures: Buffer,
}

impl Softmax {
    /// `logits` holds a row of `frames` numbers for each class.
    pub fn of(logits: &[f32], frames: usize) -> Self {
        let mut softmax =
            Self { frames, probabilities: Buffer::stale(logits.len()), figures: Buffer::stale(3 * frames) };
        normalize(logits, frames, &mut softmax.probabilities, &mut softmax.figures);
        softmax
    }

    /// The softmax of 0 and each logit, so that class 1 has the logit's sigmoid.
    pub fn of_binary(logits: &[f32]) -> Self {
        let mut both = Buffer::zeros(2 * logits.len());
        both[logits.len()..].copy_from_slice(logits);
        Self::of(&both, logits.len())
    }

    /// Laid out like the logits.
    pub fn probabilities(&self) -> &[f32] {
        &self.probabilities
    }

    /// For each frame, what to take from a logit to get its log-probability.
    pub fn log_normalizers(&self) -> &[f32] {
        &self.figures[..self.frames]
    }

    pub fn entropies(&self) -> &[f32] {
        &self.figures[self.frames..2 * self.frames]
    }

    /// For each frame, the number of its first most likely class.
    pub fn modes(&self) -> &[f32] {
        &self.figures[2 * self.frames..]
    }
}

vectorized! {
    fn normalize<simd>(logits: &[f32], frames: usize, probabilities: &mut [f32], figures: &mut [f32]) {
        let zero = splat(simd, 0.0);
        for_lanes!(simd, frames, |at| {
            let mut largest = at.load(logits);
            let mut modes = zero;
            for (class, logits) in logits.chunks_exact(frames).enumerate().skip(1) {
                let logit = at.load(logits);
                let is_larger = logit.simd_gt(largest);
                largest = is_larger.select(logit, largest);
                modes = is_larger.select(splat(simd, class as f32), modes);
            }
            let mut sum = zero;
            let mut weighted = zero;
            for (logits, probabilities) in logits.chunks_exact(frames).zip(probabilities.chunks_exact_mut(frames)) {
                let logit = at.load(logits) - largest;
                let weight = exp(simd, logit);
                at.store(probabilities, weight);
                sum += weight;
                weighted = weight.mul_add(logit, weighted);
            }
            let scale = sum.recip();
            let log_sum = ln::<S>(sum);
            for probabilities in probabilities.chunks_exact_mut(frames) {
                at.store(probabilities, at.load(probabilities) * scale);
            }
            at.store(figures, largest + log_sum);
            at.after(frames).store(figures, log_sum - weighted * scale);
            at.after(2 * frames).store(figures, modes);
        });
    }
}

#[test]
fn the_figures_are_those_of_arithmetic() {
    testing::on_every_level(|| {
        // The second of 19 frames has the odds 1:2:1, and the others 1:1:1.
        let mut logits = [1000.0; 57];
        logits[1] = 0.0;
        logits[20] = 2.0_f32.ln();
        logits[39] = 0.0;
        let softmax = Softmax::of(&logits, 19);
        let got = [1, 18].map(|frame| {
            let figures = [&softmax.probabilities()[19..], softmax.log_normalizers(), softmax.entropies()];
            figures.map(|figure| figure[frame])
        });
        let ln_2 = 2.0_f32.ln();
        let ln_3 = 3.0_f32.ln();
        let want = [0.5, 2.0 * ln_2, 1.5 * ln_2, 1.0 / 3.0, 1000.0 + ln_3, ln_3];
        got.as_flattened().iter().zip(want).for_each(|(got, want)| assert!((got / want - 1.0).abs() < 1e-6));
        assert_eq!(softmax.modes()[..3], [0.0, 1.0, 0.0]);
    });
}

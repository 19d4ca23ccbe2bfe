//! Independent normal distributions, whose spreads are the same on every frame.

use auxrl_core::seeds::Stream;
use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Distribution, Gains};

/// Half the logarithm of 2π.
const LOG_ROOT_TAU: f32 = 0.918_938_5;

pub struct Gaussian<'a> {
    means: &'a [f32],
    /// The logarithm of each number's deviation.
    spreads: Vec<f32>,
    deviations: Vec<f32>,
    frames: usize,
}

impl<'a> Gaussian<'a> {
    pub fn new(means: &'a [f32], spreads: Vec<f32>) -> Self {
        let deviations = spreads.iter().map(|spread| spread.exp()).collect();
        Self { means, frames: means.len() / spreads.len(), spreads, deviations }
    }

    /// The means and the deviations of one frame.
    fn of_frame(&self, frame: usize) -> impl Iterator<Item = (f32, f32)> {
        self.means[frame..].iter().step_by(self.frames).copied().zip(self.deviations.iter().copied())
    }

    /// How many deviations each number of a frame's action is above its mean.
    fn scores(&self, actions: &[f32], frame: usize) -> impl Iterator<Item = f32> {
        let numbers = self.of_frame(frame).zip(&actions[frame * self.spreads.len()..]);
        numbers.map(|((mean, deviation), number)| (number - mean) / deviation)
    }

    fn log_normalizer(&self) -> f32 {
        self.spreads.iter().map(|spread| spread + LOG_ROOT_TAU).sum()
    }
}

impl Distribution for Gaussian<'_> {
    fn sample(&self, streams: &mut [Stream]) -> Vec<f32> {
        let actions = streams.iter_mut().enumerate().flat_map(|(frame, stream)| {
            self.of_frame(frame)
                .map(|(mean, deviation)| mean + deviation * stream.sample::<f32, _>(StandardNormal))
        });
        actions.collect()
    }

    fn likeliest(&self) -> Vec<f32> {
        (0..self.frames).flat_map(|frame| self.of_frame(frame).map(|(mean, _)| mean)).collect()
    }

    fn log_probabilities(&self, actions: &[f32]) -> Vec<f32> {
        let squares = |frame: usize| self.scores(actions, frame).map(|score| score * score).sum::<f32>();
        let log_normalizer = self.log_normalizer();
        (0..self.frames).map(|frame| -0.5 * squares(frame) - log_normalizer).collect()
    }

    fn entropies(&self) -> Vec<f32> {
        vec![self.log_normalizer() + 0.5 * self.spreads.len() as f32; self.frames]
    }

    fn gradient(&self, actions: &[f32], gains: Gains, of_means: &mut [f32]) -> Vec<f32> {
        let mut of_spreads = vec![0.0; self.spreads.len()];
        for (frame, &pull) in gains.taken.iter().enumerate().filter(|&(frame, _)| !gains.is_idle[frame]) {
            for (number, score) in self.scores(actions, frame).enumerate() {
                of_means[number * self.frames + frame] =
                    -gains.share * pull * score / self.deviations[number];
                of_spreads[number] -= gains.share * (pull * (score * score - 1.0) + gains.entropy);
            }
        }
        of_spreads
    }
}

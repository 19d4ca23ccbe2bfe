//! Brings rewards in any units to a size that suits the other settings.

use auxrl_core::Moments;
use serde::{Deserialize, Serialize};

use crate::Frame;

/// Divides rewards by the deviation of their discounted sums so far.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RewardScale {
    /// For each environment, that of its current episode.
    sums: Vec<f32>,
    moments: Moments,
}

impl RewardScale {
    /// Takes in a rollout's rewards, and then scales them.
    pub fn apply(&mut self, frames: &mut [Frame], steps: usize, discount: f32) {
        self.sums.resize(frames.len() / steps, 0.0);
        let mut seen = Vec::with_capacity(frames.len());
        for (sum, sequence) in self.sums.iter_mut().zip(frames.chunks(steps)) {
            for frame in sequence.iter().filter(|frame| !frame.is_idle) {
                let so_far = discount * *sum + frame.reward;
                seen.push(so_far);
                *sum = if frame.ends_episode { 0.0 } else { so_far };
            }
        }
        self.moments.merge(Moments::of(seen.into_iter()));
        let scale = self.scale();
        frames.iter_mut().for_each(|frame| frame.reward /= scale);
    }

    /// Sums that hardly vary, as those of a constant reward in one-step episodes, are scaled by their size.
    pub fn scale(&self) -> f32 {
        Moments { variance: self.moments.variance.max(0.01 * self.moments.mean.powi(2)), ..self.moments }
            .scale()
    }
}

#[test]
fn rewards_are_divided_by_the_deviation_of_their_discounted_sums() {
    let mut scale = RewardScale::default();
    let mut scaled = |steps: &[(f32, bool)]| {
        let frame = |&(reward, ends_episode)| Frame { reward, ends_episode, ..Frame::default() };
        let mut frames: Vec<Frame> = steps.iter().map(frame).collect();
        scale.apply(&mut frames, steps.len(), 0.5);
        frames.iter().map(|frame| frame.reward).collect::<Vec<_>>()
    };
    // The sums are 8 and 0, and then 0 and 8 again, with no carry over the end of an episode.
    assert_eq!(scaled(&[(8.0, false), (-4.0, false)]), [2.0, -1.0]);
    assert_eq!(scaled(&[(8.0, true), (0.0, false)]), [2.0, 0.0]);
}

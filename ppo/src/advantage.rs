use auxrl_core::Moments;

use crate::{Frame, PpoConfig};

/// Generalised advantage estimation over one sequence. `last_value` is that of the observation after it.
pub fn estimate(sequence: &mut [Frame], last_value: f32, config: &PpoConfig) {
    let (mut next_value, mut next_advantage) = (last_value, 0.0);
    for frame in sequence.iter_mut().rev() {
        let ahead = config.discount * (next_value + config.gae_lambda * next_advantage);
        frame.advantage = frame.reward + if frame.ends_episode { 0.0 } else { ahead } - frame.value;
        (next_value, next_advantage) = (frame.value, frame.advantage);
    }
}

/// Standardises advantages by those of a whole rollout.
#[derive(Clone, Copy)]
pub struct Normalizer {
    mean: f32,
    scale: f32,
    pub deviation: f32,
}

impl Normalizer {
    pub fn moments(frames: &[Frame]) -> Moments {
        Moments::of(frames.iter().filter(|frame| !frame.is_idle).map(|frame| frame.advantage))
    }

    pub fn new(moments: Moments, floor: f32) -> Self {
        let deviation = moments.deviation() as f32;
        Self { mean: moments.mean as f32, scale: (deviation + floor).max(1e-8), deviation }
    }

    pub fn apply(self, advantage: f32) -> f32 {
        (advantage - self.mean) / self.scale
    }
}

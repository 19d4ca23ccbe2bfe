//! Generalised advantage estimation (GAE).

use auxrl_core::Moments;

use crate::{PpoConfig, Rollout};

/// Gives each frame its advantage and its value target, from rewards that are divided by `reward_scale`.
pub fn estimate(rollout: &mut Rollout, reward_scale: f32, config: &PpoConfig) {
    let mut rewards: Vec<f32> = rollout.rewards.iter().map(|reward| reward / reward_scale).collect();
    // A truncated episode would have gone on, so its last observation has a value.
    for &(row, last_value) in &rollout.truncations {
        rewards[row] += config.discount * last_value;
    }
    let steps = rollout.steps;
    for (sequence, &last_value) in rollout.ends.iter().enumerate() {
        let mut next_value = last_value;
        let mut next_advantage = 0.0;
        for row in (sequence * steps..(sequence + 1) * steps).rev() {
            let frame = &mut rollout.batch.frames[row];
            let ahead = config.discount * (next_value + config.settings.gae_lambda * next_advantage);
            frame.advantage =
                rewards[row] + if rollout.outcomes[row].ends_episode { 0.0 } else { ahead } - frame.value;
            frame.value_target = frame.value + frame.advantage;
            next_value = frame.value;
            next_advantage = frame.advantage;
        }
    }
}

/// The mean and variance of the advantages, over the frames that are learnt from.
pub fn moments(rollout: &Rollout) -> Moments {
    let learnt = rollout.frames.iter().zip(&rollout.is_learnt).filter(|(_, is_learnt)| **is_learnt);
    Moments::of(learnt.map(|(frame, _)| frame.advantage))
}

/// Subtracts the mean, and divides by the standard deviation plus the `floor`.
pub fn normalize(rollout: &mut Rollout, moments: Moments, floor: f32) {
    let scale = (moments.deviation() as f32 + floor).max(1e-8);
    rollout
        .batch
        .frames
        .iter_mut()
        .for_each(|frame| frame.advantage = (frame.advantage - moments.mean as f32) / scale);
}

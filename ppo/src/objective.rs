//! PPO's loss: the clipped objective, the value's squared error and the entropy bonus.

use auxrl_core::Metrics;
use auxrl_nn::math::Softmax;
use auxrl_nn::{Matrix, fused};
use burn::tensor::Tensor;

use crate::advantage::Normalizer;
use crate::{Frame, PpoConfig};

const TAGS: [&str; 5] =
    ["ppo/policy_loss", "ppo/value_loss", "ppo/entropy", "ppo/approx_kl", "ppo/clip_fraction"];

/// Gives the loss, and keeps its figures over all the minibatches of an update.
#[derive(Clone)]
pub struct Objective {
    config: PpoConfig,
    entropy_coef: f32,
    normalizer: Normalizer,
    frames: usize,
    /// In the order of [`TAGS`].
    sums: [f64; 5],
}

impl Objective {
    pub fn new(config: &PpoConfig, progress: f32, rollout: &[Frame]) -> Self {
        let normalizer = Normalizer::new(rollout, config.advantage_floor);
        let entropy_coef = config.entropy_weight(progress, normalizer.deviation);
        Self { config: *config, entropy_coef, normalizer, frames: 0, sums: [0.0; 5] }
    }

    /// These frames' share of the mean loss over a minibatch of `total` frames. The gradient comes from the
    /// same pass.
    pub fn loss(&mut self, actor_critic: Tensor<2>, frames: &[Frame], total: usize) -> Tensor<1> {
        let (PpoConfig { clip, value_coef, .. }, entropy_coef) = (self.config, self.entropy_coef);
        let outputs = Matrix::of(actor_critic.clone());
        let (actions, share) = (outputs.columns() - 1, 1.0 / total as f32);
        let (softmax, mut gradient, mut loss) =
            (Softmax::of(&outputs, 0..actions), outputs.zeros_like(), 0.0);
        let rows = outputs.values().chunks(actions + 1).zip(gradient.values_mut().chunks_mut(actions + 1));
        for (row, (frame, (outputs, gradient))) in frames.iter().zip(rows).enumerate() {
            let (probabilities, log_normalizer) = (softmax.row(row), softmax.log_normalizer(row));
            let log_probability = |action: usize| outputs[action] - log_normalizer;
            let entropy =
                -(0..actions).map(|action| probabilities[action] * log_probability(action)).sum::<f32>();

            let log_ratio = log_probability(frame.action) - frame.log_probability;
            let (ratio, advantage) = (log_ratio.exp(), self.normalizer.apply(frame.advantage));
            let (gain, clipped_gain) = (ratio * advantage, ratio.clamp(1.0 - clip, 1.0 + clip) * advantage);
            let (policy_loss, pull) = if clipped_gain < gain { (-clipped_gain, 0.0) } else { (-gain, gain) };
            let error = outputs[actions] - frame.value_target();
            loss += policy_loss + value_coef * error * error - entropy_coef * entropy;

            for action in 0..actions {
                gradient[action] = share
                    * probabilities[action]
                    * (pull + entropy_coef * (log_probability(action) + entropy));
            }
            gradient[frame.action] -= share * pull;
            gradient[actions] = share * 2.0 * value_coef * error;

            let figures = [
                policy_loss,
                error * error,
                entropy,
                ratio - 1.0 - log_ratio,
                f32::from((ratio - 1.0).abs() > clip),
            ];
            self.sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += f64::from(figure));
        }
        self.frames += frames.len();
        fused::loss(actor_critic, share * loss, gradient)
    }

    pub fn merge(&mut self, other: &Self) {
        self.frames += other.frames;
        self.sums.iter_mut().zip(other.sums).for_each(|(sum, other)| *sum += other);
    }

    pub fn metrics(&self) -> Metrics {
        TAGS.iter().zip(self.sums).map(|(&tag, sum)| (tag.into(), sum / self.frames as f64)).collect()
    }
}

//! PPO's loss: the clipped objective, the value's squared error, the entropy bonus and any imitation.

use auxrl_agent::Agent;
use auxrl_agent::policy::{Distribution, Gains};
use auxrl_core::{Metrics, Moments};
use auxrl_nn::{Matrix, Network};
use burn::tensor::Tensor;

use crate::advantage::Normalizer;
use crate::{Frame, PpoConfig, Rollout};

const TAGS: [&str; 5] =
    ["ppo/policy_loss", "ppo/value_loss", "ppo/entropy", "ppo/approx_kl", "ppo/clip_fraction"];

/// The ratio of two narrow densities could overflow.
const MAX_LOG_RATIO: f32 = 20.0;

/// Gives the loss, and keeps its figures over all the minibatches of an update.
#[derive(Clone)]
pub struct Objective {
    config: PpoConfig,
    entropy_coef: f32,
    imitation_coef: f32,
    normalizer: Normalizer,
    frames: usize,
    /// In the order of [`TAGS`].
    sums: [f64; 5],
    /// The frames with advice, their cross-entropy with it, and those on which it is the most likely action.
    advised: [f64; 3],
}

impl Objective {
    pub fn new(config: &PpoConfig, progress: f32, advantages: Moments) -> Self {
        let normalizer = Normalizer::new(advantages, config.advantage_floor);
        let entropy_coef = config.entropy_weight(progress, normalizer.deviation);
        Self {
            config: *config,
            entropy_coef,
            imitation_coef: config.imitation_weight(progress),
            normalizer,
            frames: 0,
            sums: [0.0; 5],
            advised: [0.0; 3],
        }
    }

    /// The parts of this batch's share of the mean loss over a minibatch of `total` frames. The gradient comes from
    /// the same pass.
    pub fn losses<N: Network>(
        &mut self,
        agent: &Agent<N>,
        actor_critic: Tensor<2>,
        Rollout { frames, actions, .. }: &Rollout,
        total: usize,
    ) -> Vec<Tensor<1>> {
        let (PpoConfig { clip, value_coef, .. }, entropy_coef) = (self.config, self.entropy_coef);
        let (outputs, share) = (Matrix::of(actor_critic.clone()).transposed(), 1.0 / total.max(1) as f32);
        let ((policy, values), mut gradient) = (agent.read(&outputs), outputs.zeros_like());
        let (of_policy, of_values) = gradient.values_mut().split_at_mut(agent.actions() * frames.len());
        let (log_probabilities, entropies) = (policy.log_probabilities(actions), policy.entropies());
        let (mut taken, mut loss) = (vec![0.0; frames.len()], self.imitation_loss(&*policy, frames));
        for (row, frame) in frames.iter().enumerate().filter(|(_, frame)| !frame.is_idle) {
            let log_ratio = log_probabilities[row] - frame.log_probability;
            let (ratio, advantage) =
                (log_ratio.min(MAX_LOG_RATIO).exp(), self.normalizer.apply(frame.advantage));
            let (gain, clipped_gain) = (ratio * advantage, ratio.clamp(1.0 - clip, 1.0 + clip) * advantage);
            let (policy_loss, pull) = if clipped_gain < gain { (-clipped_gain, 0.0) } else { (-gain, gain) };
            let error = values[row] - frame.value_target();
            loss += policy_loss + value_coef * error * error - entropy_coef * entropies[row];
            (taken[row], of_values[row]) = (pull, share * 2.0 * value_coef * error);

            let is_clipped = f32::from((ratio - 1.0).abs() > clip);
            add(
                &mut self.sums,
                [policy_loss, error * error, entropies[row], ratio - 1.0 - log_ratio, is_clipped],
            );
            self.frames += 1;
        }
        let (advice, is_idle): (Vec<_>, Vec<_>) =
            frames.iter().map(|frame| (frame.advice, frame.is_idle)).unzip();
        let advice = (self.imitation_coef, advice.as_slice());
        let gains = Gains { taken: &taken, entropy: entropy_coef, advice, is_idle: &is_idle, share };
        let of_spreads = policy.gradient(actions, gains, of_policy);
        agent.losses(actor_critic, share * loss, &gradient, of_spreads)
    }

    /// The weighted sum over the frames with advice.
    fn imitation_loss(&mut self, policy: &dyn Distribution, frames: &[Frame]) -> f32 {
        if self.config.imitate == 0.0 {
            return 0.0;
        }
        let advice: Vec<f32> = frames.iter().map(|frame| frame.advice.unwrap_or(0) as f32).collect();
        let (log_probabilities, likeliest, mut sum) =
            (policy.log_probabilities(&advice), policy.likeliest(), 0.0);
        for row in (0..frames.len()).filter(|&row| frames[row].advice.is_some()) {
            add(&mut self.advised, [1.0, -log_probabilities[row], f32::from(likeliest[row] == advice[row])]);
            sum -= log_probabilities[row];
        }
        self.imitation_coef * sum
    }

    pub fn merge(&mut self, other: &Self) {
        self.frames += other.frames;
        add(&mut self.sums, other.sums);
        add(&mut self.advised, other.advised);
    }

    pub fn metrics(&self) -> Metrics {
        let [advised, surprise, agreed] = self.advised;
        let imitation = [
            ("ppo/imitation_loss", surprise / advised),
            ("ppo/imitation_accuracy", agreed / advised),
            ("ppo/imitation_coefficient", self.imitation_coef.into()),
        ];
        let means = TAGS.into_iter().zip(self.sums.map(|sum| sum / self.frames.max(1) as f64));
        means
            .chain(imitation.into_iter().filter(|_| advised > 0.0))
            .map(|(tag, value)| (tag.into(), value))
            .collect()
    }
}

fn add<const N: usize>(sums: &mut [f64; N], figures: [impl Into<f64>; N]) {
    sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure.into());
}

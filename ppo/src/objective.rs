//! PPO's loss: the clipped objective, the value's squared error, the entropy bonus and any imitation.

use auxrl_core::Metrics;
use auxrl_nn::{Matrix, Softmax, fused};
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
    imitation_coef: f32,
    normalizer: Normalizer,
    frames: usize,
    /// In the order of [`TAGS`].
    sums: [f64; 5],
    /// The frames with advice, their cross-entropy with it, and those on which it is the most likely action.
    advised: [f64; 3],
}

impl Objective {
    pub fn new(config: &PpoConfig, progress: f32, rollout: &[Frame]) -> Self {
        let normalizer = Normalizer::new(rollout, config.advantage_floor);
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

    /// These frames' share of the mean loss over a minibatch of `total` frames. The gradient comes from the
    /// same pass.
    pub fn loss(&mut self, actor_critic: Tensor<2>, frames: &[Frame], total: usize) -> Tensor<1> {
        let (PpoConfig { clip, value_coef, .. }, entropy_coef) = (self.config, self.entropy_coef);
        let (outputs, rows, share) =
            (Matrix::of(actor_critic.clone()).transposed(), frames.len(), 1.0 / total as f32);
        let (logits, values) = outputs.values().split_at(outputs.values().len() - rows);
        let (softmax, mut gradient, mut loss) = (Softmax::of(logits, rows), outputs.zeros_like(), 0.0);
        let (of_logits, of_values) = gradient.values_mut().split_at_mut(logits.len());
        // For each frame, the part of a logit's gradient, over its probability, that all actions share.
        let mut common = vec![0.0; rows];
        for (row, frame) in frames.iter().enumerate() {
            let (taken, log_normalizer, entropy) =
                (frame.action * rows + row, softmax.log_normalizers()[row], softmax.entropies()[row]);
            let log_ratio = logits[taken] - log_normalizer - frame.log_probability;
            let (ratio, advantage) = (log_ratio.exp(), self.normalizer.apply(frame.advantage));
            let (gain, clipped_gain) = (ratio * advantage, ratio.clamp(1.0 - clip, 1.0 + clip) * advantage);
            let (policy_loss, pull) = if clipped_gain < gain { (-clipped_gain, 0.0) } else { (-gain, gain) };
            let error = values[row] - frame.value_target();
            loss += policy_loss + value_coef * error * error - entropy_coef * entropy;

            common[row] = pull + entropy_coef * (entropy - log_normalizer);
            of_logits[taken] = -share * pull;
            of_values[row] = share * 2.0 * value_coef * error;

            if let Some(advice) = frame.advice {
                let advised = advice as usize * rows + row;
                let surprise = log_normalizer - logits[advised];
                loss += self.imitation_coef * surprise;
                common[row] += self.imitation_coef;
                of_logits[advised] -= share * self.imitation_coef;
                add(&mut self.advised, [1.0, surprise, f32::from(softmax.likeliest()[row] == advice as f32)]);
            }

            let figures = [
                policy_loss,
                error * error,
                entropy,
                ratio - 1.0 - log_ratio,
                f32::from((ratio - 1.0).abs() > clip),
            ];
            add(&mut self.sums, figures);
        }
        for (of_logits, (logits, chances)) in
            of_logits.chunks_mut(rows).zip(logits.chunks(rows).zip(softmax.probabilities().chunks(rows)))
        {
            for ((of_logit, common), (logit, chance)) in
                of_logits.iter_mut().zip(&common).zip(logits.iter().zip(chances))
            {
                *of_logit += share * chance * (common + entropy_coef * logit);
            }
        }
        self.frames += rows;
        fused::loss(actor_critic, share * loss, gradient.transposed())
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
        let means = TAGS.into_iter().zip(self.sums.map(|sum| sum / self.frames as f64));
        means
            .chain(imitation.into_iter().filter(|_| advised > 0.0))
            .map(|(tag, value)| (tag.into(), value))
            .collect()
    }
}

fn add<const N: usize>(sums: &mut [f64; N], figures: [impl Into<f64>; N]) {
    sums.iter_mut().zip(figures).for_each(|(sum, figure)| *sum += figure.into());
}

//! PPO's loss. Change an equation here, and the agent trains on the change.

use std::sync::Arc;

use auxrl_core::Means;
use auxrl_nn::Matrix;
use auxrl_nn::distributions::ActionDistribution;
use auxrl_train::{Batch, Loss};
use burn::tensor::Tensor;

use crate::Frame;

/// Bounds the probability ratio, which could overflow where a Gaussian's standard deviation is small.
const MAX_LOG_RATIO: f32 = 20.0;

/// What a loss is computed from, for one shard of a minibatch.
pub struct LossInput<'a> {
    pub batch: &'a Batch<Frame>,
    /// The current policy's outputs, each `[frames, 1]`. The log-probabilities are those of the actions that were taken.
    pub log_probs: Tensor<2>,
    pub entropies: Tensor<2>,
    pub values: Tensor<2>,
    /// What the `distribution` reads, such as logits.
    pub policy_outputs: Tensor<2>,
    pub distribution: &'a dyn ActionDistribution,
    pub coefficients: Coefficients,
}

/// The hyperparameters of the loss, at this point of their schedules.
#[derive(Clone, Copy, Debug)]
pub struct Coefficients {
    pub clip: f32,
    pub value: f32,
    pub entropy: f32,
    pub imitation: f32,
}

/// A loss to train on in place of [`ppo_loss`].
pub type PpoLoss = Arc<dyn Fn(&LossInput) -> Loss + Send + Sync>;

/// The clipped surrogate objective, the value's squared error and the entropy bonus.
pub fn ppo_loss(input: &LossInput) -> Loss {
    let Coefficients { clip, value: value_coef, entropy: entropy_coef, .. } = input.coefficients;
    let outputs = [&input.log_probs, &input.entropies, &input.values].map(Tensor::clone);
    let mut metrics = Means::default();
    let loss = input.batch.mean(outputs, |row, [log_prob, entropy, value]| {
        let Frame { log_prob: old_log_prob, advantage, value_target, .. } = input.batch.frames[row];
        let log_ratio = log_prob - old_log_prob;
        let ratio = log_ratio.min(MAX_LOG_RATIO).exp();
        let policy_loss = -(ratio * advantage).min(ratio.clamp(1.0 - clip, 1.0 + clip) * advantage);
        let value_loss = (value - value_target).square();

        metrics.add("policy_loss", policy_loss.value);
        metrics.add("value_loss", value_loss.value);
        metrics.add("entropy", entropy.value);
        metrics.add("approx_kl", ratio.value - 1.0 - log_ratio.value);
        metrics.add("clip_fraction", (ratio.value - 1.0).abs() > clip);
        policy_loss + value_coef * value_loss - entropy_coef * entropy
    });
    Loss::new(loss, metrics)
}

/// Beside a privileged critic, the ordinary `values` are still learnt. The features owe much to that loss, and would otherwise lose it.
pub fn unprivileged_value_loss(input: &LossInput, values: Tensor<2>) -> Loss {
    let mut metrics = Means::default();
    let loss = input.batch.mean([values], |row, [value]| {
        let value_loss = (value - input.batch.frames[row].value_target).square();
        metrics.add("unprivileged_value_loss", value_loss.value);
        input.coefficients.value * value_loss
    });
    Loss::new(loss, metrics)
}

/// The policy's cross-entropy with the expert's action, on the frames that have one.
pub fn imitation_loss(input: &LossInput) -> Loss {
    let LossInput { batch, policy_outputs, distribution, coefficients, .. } = input;
    let expert_actions: Vec<f32> =
        batch.frames.iter().map(|frame| frame.expert_action.unwrap_or(0) as f32).collect();
    let log_probs = distribution.log_prob(policy_outputs.clone(), &expert_actions);
    let modes = Matrix::of(distribution.mode(policy_outputs.clone()));
    let mut metrics = Means::default();
    let loss = batch.mean([log_probs], |row, [log_prob]| {
        if batch.frames[row].expert_action.is_none() {
            return 0.0.into();
        }
        metrics.add("imitation_loss", -log_prob.value);
        metrics.add("imitation_accuracy", modes.values()[row] == expert_actions[row]);
        metrics.add("imitation_coefficient", coefficients.imitation);
        coefficients.imitation * -log_prob
    });
    Loss::new(loss, metrics)
}

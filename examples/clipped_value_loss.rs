//! PPO with a loss of your own: `cargo run --release --example clipped_value_loss`.
//!
//! The value may move only so far from the one that was collected, as in OpenAI's PPO2. The loss is written for one frame,
//! in dual numbers, and its gradient follows from it.

use std::path::PathBuf;

use auxrl::ppo::{Coefficients, Frame, LossInput};
use auxrl::{Config, Experiment, Layer, Loss, Means, Summary};

fn clipped_value_loss(input: &LossInput) -> Loss {
    let Coefficients { clip, value: value_coef, entropy: entropy_coef, .. } = input.coefficients;
    let outputs = [input.log_probs.clone(), input.entropies.clone(), input.values.clone()];
    let mut metrics = Means::default();
    let loss = input.batch.mean(outputs, |row, [log_prob, entropy, value]| {
        let Frame { log_prob: old_log_prob, value: old_value, advantage, value_target, .. } =
            input.batch.frames[row];
        let ratio = (log_prob - old_log_prob).exp();
        let policy_loss = -(ratio * advantage).min(ratio.clamp(1.0 - clip, 1.0 + clip) * advantage);

        let clipped_value = old_value + (value - old_value).clamp(-clip, clip);
        let value_loss = (value - value_target).square().max((clipped_value - value_target).square());

        metrics.add("value_loss", value_loss.value);
        metrics.add("value_clip_fraction", (value.value - old_value).abs() > clip);
        policy_loss + value_coef * value_loss - entropy_coef * entropy
    });
    Loss::new(loss, metrics)
}

pub fn train(out: Option<PathBuf>) -> anyhow::Result<Summary> {
    let experiment = Experiment::level("CartPole-v1")?.with_ppo_loss("clipped_value", clipped_value_loss);
    let config = experiment.config(Layer::of(&[("target_return", "475")]))?;
    experiment.train(&Config { out, ..config })
}

fn main() -> anyhow::Result<()> {
    let summary = train(None)?;
    println!("Return {:.0} after {} frames", summary.mean_return, summary.frames);
    Ok(())
}

//! Behavioural cloning's loss. Change an equation here, and the agent trains on the change.

use auxrl_core::{ActionKind, Means};
use auxrl_train::{Agent, Batch, Forward, Loss};

use crate::batch::Frame;

/// The negative log-likelihood of the recorded actions, plus `value_coef` times the value's squared error.
pub fn cloning_loss(agent: &Agent, forward: &Forward, batch: &Batch<Frame>, value_coef: f32) -> Loss {
    let log_probs = agent.distribution.log_prob(agent.policy_outputs(forward), &batch.actions);
    let mut metrics = Means::default();
    let loss =
        batch.mean([log_probs, agent.values(forward, &batch.observations)], |row, [log_prob, value]| {
            let value_loss = (value - batch.frames[row].discounted_return).square();
            metrics.add("cross_entropy", -log_prob.value);
            if value_coef > 0.0 {
                metrics.add("value_loss", value_loss.value);
            }
            -log_prob + value_coef * value_loss
        });
    if agent.action_kind != ActionKind::Numbers {
        let modes = agent.mode(forward);
        let width = modes.len() / batch.rows();
        let pairs = modes.chunks(width).zip(batch.actions.chunks(width)).zip(&batch.is_learnt);
        pairs
            .filter(|(_, is_learnt)| **is_learnt)
            .for_each(|((mode, action), _)| metrics.add("accuracy", mode == action));
    }
    Loss::new(loss, metrics)
}

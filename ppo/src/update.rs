//! One PPO update: epochs, minibatches, loss, step.

use std::slice::Chunks;

use auxrl_train::{Agent, AgentOptimizer, Batch, Forward, LossFn, TrainError};

use crate::loss::{Coefficients, LossInput, PpoLoss, imitation_loss, unprivileged_value_loss};
use crate::{Frame, Rollout};

/// Takes a step on each minibatch of each of the `epochs`. A minibatch lists environments.
pub fn update(
    agent: &mut Agent,
    optimizer: &mut AgentOptimizer,
    rollout: &Rollout,
    epochs: Chunks<Vec<usize>>,
    loss: &impl LossFn<Frame>,
) -> Result<(), TrainError> {
    optimizer.adapt_heads(agent, rollout);
    for (epoch, minibatches) in epochs.enumerate() {
        optimizer.are_frames_fresh = epoch == 0;
        for envs in minibatches {
            optimizer.step(agent, &rollout.selection(envs.clone()), loss)?;
        }
    }
    // Not before, or the policy would no longer be the one that acted.
    optimizer.adapt_network(agent, &rollout.observations);
    Ok(())
}

/// Evaluates the actions that were taken under the current policy, and hands that to `loss`. With `imitates`, it adds the
/// imitation loss.
pub fn objective(loss: PpoLoss, coefficients: Coefficients, imitates: bool) -> impl LossFn<Frame> {
    move |agent: &Agent, forward: &Forward, batch: &Batch<Frame>| {
        let distribution = &*agent.distribution;
        let policy_outputs = agent.policy_outputs(forward);
        let input = LossInput {
            batch,
            log_probs: distribution.log_prob(policy_outputs.clone(), &batch.actions),
            entropies: distribution.entropy(policy_outputs.clone()),
            values: agent.values(forward, &batch.observations),
            policy_outputs,
            distribution,
            coefficients,
        };
        let mut total = loss(&input);
        if imitates {
            total = total.plus(imitation_loss(&input));
        }
        if agent.privileged_critic.is_some() {
            total = total.plus(unprivileged_value_loss(&input, agent.unprivileged_values(forward)));
        }
        total
    }
}

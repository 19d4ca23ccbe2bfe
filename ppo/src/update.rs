//! One PPO update.

use auxrl_agent::{Agent, TrainError};
use auxrl_aux::SupervisedLossUpdater;
use auxrl_core::{Metrics, Minibatches, split_evenly};
use auxrl_nn::{Adam, Differentiator, Network, parallel};

use crate::objective::Objective;
use crate::{PpoConfig, Rollout};

/// The environments of each minibatch of the `update`th update. Where they do not divide, sizes differ by one, so that
/// every environment comes once an epoch.
pub fn minibatches(config: &PpoConfig, update: u64) -> Result<Vec<Vec<usize>>, TrainError> {
    let mut stream = Minibatches::new(0..config.envs, config.envs)?.shuffled(config.seed, &[update]);
    let parts = (0..config.epochs).flat_map(|_| split_evenly(config.envs, config.minibatches));
    Ok(parts.map(|part| stream.next_of(part.len())).collect())
}

/// Takes the progress of the schedules, and each head's coefficient. Gives the figures to log, and the seconds
/// that a thread spent waiting for the others.
pub fn update<N: Network>(
    agent: &mut Agent<N>,
    (differentiator, adam): (&Differentiator, &mut Adam),
    rollout: &Rollout,
    minibatches: Vec<Vec<usize>>,
    (progress, coefficients): (f32, Vec<f32>),
    config: &PpoConfig,
) -> Result<(Metrics, f64), TrainError> {
    agent.aux.adapt(&rollout.labels);
    let (mut objective, mut updater) =
        (Objective::new(config, progress, &rollout.frames), SupervisedLossUpdater::new(agent.aux.specs()));
    updater.set_coefficients(coefficients);
    let mut shards = vec![(objective.clone(), updater.clone()); config.shards];
    let rate = config.descent.rate(progress);
    let pace = config.descent.pace(agent, rate);
    let (mut norms, mut waiting) = (Vec::new(), 0.0);
    for minibatch in minibatches {
        let total = rollout.active(&minibatch);
        let parts = shards.iter_mut().zip(split_evenly(minibatch.len(), config.shards)).collect();
        let (gradients, sharing) = parallel::map(parts, |((objective, updater), part)| {
            let batch = rollout.select(&minibatch, part);
            differentiator.gradients(agent, |agent| {
                let output = agent.forward(batch.sequences(), &batch.memory);
                let mut losses = objective.losses(agent, output.actor_critic, &batch, total);
                if !agent.aux.specs().is_empty() {
                    losses.push(updater.loss(&agent.aux.forward(output.features), &batch.labels));
                }
                losses
            })
        });
        waiting += sharing.idle;
        norms.push(adam.step(agent, gradients, &pace, config.descent.max_grad_norm)?);
    }
    // Not before, or the policy would no longer be the one that acted.
    agent.network.adapt(&rollout.observations);
    for shard in &shards {
        objective.merge(&shard.0);
        updater.merge(&shard.1);
    }
    let mut metrics = objective.metrics();
    metrics.extend(updater.take_metrics());
    metrics.insert(
        "ppo/grad_norm".into(),
        norms.iter().map(|&norm| f64::from(norm)).sum::<f64>() / norms.len() as f64,
    );
    metrics.insert("ppo/learning_rate".into(), rate.into());
    Ok((metrics, waiting))
}

//! One PPO update.

use auxrl_agent::{Agent, Team, TrainError};
use auxrl_aux::SupervisedLossUpdater;
use auxrl_core::{Metrics, Minibatches, Moments, split_evenly};
use auxrl_nn::{Adam, Differentiator, Network, parallel};

use crate::advantage::Normalizer;
use crate::objective::Objective;
use crate::{PpoConfig, Rollout};

/// The environments of each minibatch of the `update`th update. Where they do not divide, sizes differ by one, so that
/// every environment comes once an epoch. Peers draw the same minibatches, and each keeps its own environments.
pub fn minibatches(config: &PpoConfig, update: u64) -> Result<Vec<Vec<usize>>, TrainError> {
    let all = config.share.batch(config.envs);
    let mut stream = Minibatches::new(all.clone(), all.len())?.shuffled(config.seed, &[update]);
    let parts = (0..config.epochs).flat_map(|_| split_evenly(all.len(), config.minibatches));
    let own = |env: usize| env.checked_sub(config.share.first).filter(|&env| env < config.envs);
    Ok(parts.map(|part| stream.next_of(part.len()).into_iter().filter_map(own).collect()).collect())
}

/// Takes the progress of the schedules, and each head's coefficient. Gives the figures to log, and the seconds
/// that a thread spent waiting for the others.
pub fn update<N: Network>(
    agent: &mut Agent<N>,
    (differentiator, adam, team): (&Differentiator, &mut Adam, &mut Team),
    rollout: &Rollout,
    minibatches: Vec<Vec<usize>>,
    (progress, coefficients): (f32, Vec<f32>),
    config: &PpoConfig,
) -> Result<(Metrics, f64), TrainError> {
    team.pull("", agent)?;
    team.adapt("aux.", &mut agent.aux, |heads| heads.adapt(&rollout.labels));
    let mut advantages = Moments::default();
    team.gather(vec![Normalizer::moments(&rollout.frames)]).into_iter().for_each(|own| advantages.merge(own));
    let totals = team.sum(minibatches.iter().flat_map(|minibatch| rollout.totals(minibatch)).collect());
    let (mut objective, mut updater) =
        (Objective::new(config, progress, advantages), SupervisedLossUpdater::new(agent.aux.specs()));
    updater.set_coefficients(coefficients);
    let mut shards = vec![(objective.clone(), updater.clone()); config.shards];
    let rate = config.descent.rate(progress);
    let pace = config.descent.pace(agent, rate);
    let (mut norms, mut waiting) = (Vec::new(), 0.0);
    for (minibatch, totals) in minibatches.iter().zip(totals.chunks(1 + agent.aux.specs().len())) {
        let parts = shards.iter_mut().zip(split_evenly(minibatch.len(), config.shards)).collect();
        let (gradients, sharing) = parallel::map(parts, |((objective, updater), part)| {
            let batch = rollout.select(&minibatch[part], totals);
            differentiator.gradients(agent, |agent| {
                let output = agent.forward(batch.sequences(), &batch.memory);
                let mut losses = objective.losses(agent, output.actor_critic, &batch, totals[0]);
                if !agent.aux.specs().is_empty() {
                    losses.push(updater.loss(&agent.aux.forward(output.features), &batch.labels));
                }
                losses
            })
        });
        waiting += sharing.idle;
        norms.push(team.step(("", agent, adam), gradients, &pace, config.descent.max_grad_norm)?);
    }
    // Not before, or the policy would no longer be the one that acted.
    team.adapt("network.", &mut agent.network, |network| network.adapt(&rollout.observations));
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

//! Measures how hard each head pulls on the shared layers, and whether it pulls the way that PPO does.

use auxrl_aux::SupervisedLossUpdater;
use auxrl_core::seeds;
use auxrl_nn::{Differentiator, Gradients, Network, parallel};

use crate::objective::Objective;
use crate::{Agent, PpoConfig, Rollout};

/// About how many frames a measurement takes.
const SAMPLE: usize = 256;

/// The lengths of gradients on the network's parameters.
pub struct Pulls {
    pub ppo: f64,
    /// For each head asked for: the length at coefficient 1, and the product with PPO's gradient.
    pub heads: Vec<(f64, f64)>,
}

/// It changes nothing. `heads` are numbers among the agent's.
pub fn pulls<N: Network>(
    agent: &Agent<N>,
    differentiator: &Differentiator,
    rollout: &Rollout,
    heads: &[usize],
    (update, progress): (u64, f32),
    config: &PpoConfig,
) -> Pulls {
    let mut agent = agent.clone();
    agent.aux.adapt(&rollout.labels);
    let sequences = (SAMPLE / config.steps).clamp(1, config.envs.div_ceil(config.minibatches));
    let stream = &mut seeds::stream(config.seed, "diagnostics", &[update]);
    let sample = rand::seq::index::sample(stream, config.envs, sequences).into_vec();
    let batch = rollout.select(&sample, 0..sequences);
    let specs = agent.aux.specs();
    let gradients = |head: Option<usize>| -> Gradients {
        let gradients = differentiator.gradients(&agent, |agent| {
            let output = agent.forward(batch.sequences(), &batch.memory);
            let Some(head) = head else {
                let mut objective = Objective::new(config, progress, &rollout.frames);
                return objective.losses(agent, output.actor_critic, &batch, rollout.active(&sample));
            };
            let mut updater = SupervisedLossUpdater::new(specs);
            updater.set_coefficients((0..specs.len()).map(|other| f32::from(other == head)).collect());
            vec![updater.loss(&agent.aux.forward(output.features), &batch.labels)]
        });
        gradients.only(&agent, |name| name.starts_with("network."))
    };
    let (all, _) =
        parallel::map([None].into_iter().chain(heads.iter().copied().map(Some)).collect(), gradients);
    let heads = all[1..].iter().map(|head| (head.dot(head).sqrt(), head.dot(&all[0])));
    Pulls { ppo: all[0].dot(&all[0]).sqrt(), heads: heads.collect() }
}

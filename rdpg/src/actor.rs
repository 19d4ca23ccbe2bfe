//! Collects rollouts, with noise on the policy's actions.

use auxrl_agent::{Agent, EpisodeResult, Outcome, Runner, Stopwatch, TimeSpent, TrainError};
use auxrl_aux::{ExtraInfoCollector, LabelBatch};
use auxrl_core::Observations;
use auxrl_nn::{Matrix, Network};
use rand::RngExt;
use rand_distr::StandardNormal;

use crate::RdpgConfig;

/// Row `env * steps + step` is one frame.
pub struct Rollout {
    pub observations: Observations,
    /// Where an episode was cut, the observation that its last action led to.
    pub last_observations: Observations,
    pub starts: Vec<bool>,
    pub actions: Vec<f32>,
    pub outcomes: Vec<Outcome>,
    pub labels: LabelBatch,
    pub episodes: Vec<(usize, EpisodeResult)>,
}

/// The `update`th rollout, and the time that it took.
pub fn collect<N: Network>(
    runner: &mut Runner,
    collector: &mut ExtraInfoCollector,
    agent: &Agent<N>,
    update: u64,
    config: &RdpgConfig,
) -> Result<(Rollout, TimeSpent), TrainError> {
    let (RdpgConfig { envs, steps, .. }, width) = (*config, agent.actions());
    let (rows, all, mut streams) = (envs * steps, Vec::from_iter(0..envs), runner.streams(update));
    let [mut observations, mut last_observations] =
        [(); 2].map(|()| Observations::zeros(runner.episodes.spec.observation, rows));
    let (mut starts, mut actions) = (vec![false; rows], vec![0.0; rows * width]);
    let (mut outcomes, mut episodes) = (vec![Outcome::default(); rows], Vec::new());
    let (mut watch, mut time) = (Stopwatch::start(), TimeSpent::default());
    let is_random = update * config.frames_per_update() < config.warmup;
    for step in 0..steps {
        let sight = runner.episodes.sight(&all)?;
        time.stepping += watch.lap();
        let output = agent.forward(sight.sequences(), &runner.memory);
        runner.memory = Matrix::of(output.memory);
        let mut chosen = agent.likeliest(output.actor_critic);
        for (action, stream) in chosen.chunks_mut(width).zip(&mut streams) {
            for number in action {
                *number = match is_random {
                    true => stream.random_range(-1.0..=1.0),
                    false => {
                        (*number + config.noise * stream.sample::<f32, _>(StandardNormal)).clamp(-1.0, 1.0)
                    }
                };
            }
        }
        time.acting += watch.lap();
        collector.record_labels(step, &runner.episodes)?;
        time.labels += watch.lap();
        let stepped = runner.step(&all, &chosen, usize::MAX)?;
        time.stepping += watch.lap();
        collector.record_after(step, &runner.episodes)?;
        time.labels += watch.lap();
        for (env, (&outcome, action)) in stepped.iter().zip(chosen.chunks(width)).enumerate() {
            let row = env * steps + step;
            observations.copy_from(row, &sight.observations, env..env + 1);
            (starts[row], outcomes[row]) = (sight.last_actions[env].is_none(), outcome);
            actions[row * width..][..width].copy_from_slice(action);
            if outcome.is_cut {
                runner.episodes.observe_into(env, &mut last_observations, row)?;
            }
        }
        runner.move_on(&stepped, &mut episodes)?;
    }
    time.stepping += watch.lap();
    collector.deal_as(config.seed, update);
    let labels = collector.finish()?;
    Ok((Rollout { observations, last_observations, starts, actions, outcomes, labels, episodes }, time))
}

//! How RDPG acts while it collects.

use auxrl_core::Observations;
use auxrl_core::seeds::Stream;
use auxrl_train::{Agent, BehaviorPolicy, Episodes, Forward, Runner, TrainError};
use rand::RngExt;
use rand_distr::StandardNormal;

/// Replay keeps the last observation of a truncated episode, and bootstraps from it when it is sampled.
pub type Rollout = auxrl_train::Rollout<(), Observations>;

pub enum Exploration {
    /// Uniform actions, during the warm-up.
    Random,
    /// The policy's actions, plus Gaussian noise of this standard deviation.
    Noisy(f32),
}

impl BehaviorPolicy for Exploration {
    type Frame = ();
    type Bootstrap = Observations;

    fn act(
        &self,
        agent: &Agent,
        forward: &Forward,
        _: &Observations,
        _: &Episodes,
        streams: &mut [Stream],
    ) -> Result<(Vec<f32>, Vec<()>), TrainError> {
        let mut actions = agent.mode(forward);
        for (action, stream) in actions.chunks_mut(agent.actions()).zip(&mut *streams) {
            for number in action {
                *number = match self {
                    Self::Random => stream.random_range(-1.0..=1.0),
                    Self::Noisy(std) => {
                        (*number + std * stream.sample::<f32, _>(StandardNormal)).clamp(-1.0, 1.0)
                    }
                };
            }
        }
        Ok((actions, vec![(); streams.len()]))
    }

    fn bootstrap(&self, _: &Agent, runner: &Runner, envs: &[usize]) -> Result<Vec<Observations>, TrainError> {
        envs.iter().map(|&env| Ok(runner.episodes.observe(&[env])?.observations)).collect()
    }
}

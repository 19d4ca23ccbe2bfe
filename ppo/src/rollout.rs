//! How PPO acts, and what it keeps of each frame.

use auxrl_core::Observations;
use auxrl_core::seeds::Stream;
use auxrl_nn::Matrix;
use auxrl_train::{Agent, BehaviorPolicy, Episodes, Forward, Runner, TrainError};

/// PPO's rollout, which bootstraps from value estimates.
pub type Rollout = auxrl_train::Rollout<Frame, f32>;

#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    /// The action's log-probability under the behaviour policy.
    pub log_prob: f32,
    pub value: f32,
    /// The GAE advantage, normalised over the rollout.
    pub advantage: f32,
    /// The λ-return.
    pub value_target: f32,
    /// The expert's action, in runs where the policy imitates one.
    pub expert_action: Option<u32>,
}

/// Samples from the policy.
pub struct OnPolicy {
    pub asks_expert: bool,
}

impl BehaviorPolicy for OnPolicy {
    type Frame = Frame;
    type Bootstrap = f32;

    fn act(
        &self,
        agent: &Agent,
        forward: &Forward,
        observations: &Observations,
        episodes: &Episodes,
        streams: &mut [Stream],
    ) -> Result<(Vec<f32>, Vec<Frame>), TrainError> {
        let outputs = agent.policy_outputs(forward);
        let actions = agent.distribution.sample(outputs.clone(), streams);
        let log_probs = Matrix::of(agent.distribution.log_prob(outputs, &actions));
        let values = Matrix::of(agent.values(forward, observations));
        let frames = log_probs.values().iter().zip(values.values());
        let mut frames: Vec<Frame> =
            frames.map(|(&log_prob, &value)| Frame { log_prob, value, ..Frame::default() }).collect();
        for (env, frame) in frames.iter_mut().enumerate().filter(|_| self.asks_expert) {
            frame.expert_action = episodes.advice(env, agent.actions())?;
        }
        Ok((actions, frames))
    }

    fn bootstrap(&self, agent: &Agent, runner: &Runner, envs: &[usize]) -> Result<Vec<f32>, TrainError> {
        let input = runner.episodes.observe(envs)?;
        let forward = agent.forward(input.sequences(), &runner.hidden_state.select(envs));
        Ok(Matrix::of(agent.values(&forward, &input.observations)).values().into())
    }
}

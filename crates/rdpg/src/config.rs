use auxrl_agent::{OptimizerConfig, Share, TrainError};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RdpgConfig {
    pub seed: u64,
    pub envs: usize,
    pub share: Share,
    /// The length of a rollout, and of the sequences that are replayed.
    pub steps: usize,
    /// The first steps of a sequence that starts inside an episode only fill the memory.
    pub burn_in: usize,
    /// The frames of random actions before learning starts.
    pub warmup: u64,
    /// The optimiser steps after each rollout.
    pub minibatches: usize,
    /// The sequences in a minibatch.
    pub batch: usize,
    /// The pieces of a minibatch that threads take. It decides the order of sums.
    pub shards: usize,
    /// The most frames of each environment that replay holds, each of [`crate::bytes_per_frame`].
    pub replay_depth: usize,
    pub optimizer: OptimizerConfig,
    /// The actor's multiple of the learning rate.
    pub actor_lr_scale: f32,
    /// The critic's loss gains half of this times the squared length of its matrices.
    pub l2: f32,
    /// The share of the way to its network that a target goes at each step.
    pub tau: f32,
    /// The deviation of the noise on actions, which span -1 to 1.
    pub noise: f32,
    /// The output layers' weights start within this of 0.
    pub output_range: f32,
    /// Whether rewards are divided by the deviation of their discounted sums.
    pub normalize_rewards: bool,
    pub discount: f32,
}

impl RdpgConfig {
    pub fn frames_per_update(&self) -> u64 {
        self.share.batch(self.envs).len() as u64 * self.steps as u64
    }

    pub fn check(&self) -> Result<(), TrainError> {
        let Self { envs, steps, burn_in, minibatches, batch, shards, .. } = *self;
        let problem = if [envs, minibatches, batch, shards].contains(&0) {
            "envs, minibatches, batch and shards must be at least 1".into()
        } else if steps < burn_in.saturating_add(2) {
            format!(
                "steps ({steps}) must exceed burn_in ({burn_in}) by 2 or more: a step to learn from, and its next"
            )
        } else if self.replay_depth < steps {
            "replay_frames must hold a rollout, which is envs times steps".into()
        } else {
            return Ok(());
        };
        Err(TrainError::Settings(problem))
    }
}

use auxrl_train::{OptimizerConfig, Partition, Place, TrainError};

use crate::RdpgSettings;

/// RDPG's own settings, and what it takes from those that all algorithms share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RdpgConfig {
    pub settings: RdpgSettings,
    pub seed: u64,
    pub envs: usize,
    pub partition: Partition,
    /// The length of a rollout, and of the sequences that are replayed.
    pub steps: usize,
    /// The pieces of a minibatch that threads take. It decides the order of sums.
    pub shards: usize,
    /// The most frames of each environment that replay holds, each of [`crate::bytes_per_frame`].
    pub replay_depth: usize,
    pub optimizer: OptimizerConfig,
    /// Whether rewards are divided by the standard deviation of their discounted sums.
    pub normalize_rewards: bool,
    pub discount: f32,
}

impl RdpgConfig {
    pub fn frames_per_update(&self) -> u64 {
        self.partition.batch(self.envs).len() as u64 * self.steps as u64
    }

    /// For one of several trainers. Peers divide each minibatch. Each of several asynchronous `learners` has target networks of its
    /// own, which must keep up with the steps of all.
    pub fn for_trainer(self, place: Place, learners: usize) -> Self {
        let (envs, partition) = Partition::of(self.envs, place, learners);
        let peers = place.count / learners;
        let settings = RdpgSettings {
            batch: self.settings.batch.div_ceil(peers),
            minibatches: self.settings.minibatches.div_ceil(learners),
            warmup: self.settings.warmup / learners as u64,
            tau: (1.0 - (1.0 - f64::from(self.settings.tau)).powi(learners as i32)) as f32,
            ..self.settings
        };
        Self { settings, envs, partition, shards: self.shards.div_ceil(peers), ..self }
    }

    pub fn check(&self) -> Result<(), TrainError> {
        let Self { envs, steps, shards, .. } = *self;
        let RdpgSettings { burn_in, minibatches, batch, .. } = self.settings;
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

use auxrl_train::{OptimizerConfig, Partition, Place, TrainError, anneal};

use crate::{Coefficients, PpoSettings};

/// PPO's own settings, and what it takes from those that all algorithms share.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PpoConfig {
    pub settings: PpoSettings,
    pub seed: u64,
    pub envs: usize,
    pub partition: Partition,
    /// The length of a rollout, and of the sequences that gradients flow through.
    pub steps: usize,
    /// The pieces of a minibatch that threads take. It decides the order of sums.
    pub shards: usize,
    pub optimizer: OptimizerConfig,
    /// Whether rewards are divided by the standard deviation of their discounted sums.
    pub normalize_rewards: bool,
    pub discount: f32,
}

/// The standard deviation of advantages at which half of `entropy_boost` counts.
const LUCK: f32 = 0.3;

impl PpoConfig {
    pub fn frames_per_update(&self) -> u64 {
        self.partition.batch(self.envs).len() as u64 * self.steps as u64
    }

    /// For one of several trainers. Peers divide each minibatch. Asynchronous `learners` divide the minibatches, which stay as
    /// large as one trainer's.
    pub fn for_trainer(self, place: Place, learners: usize) -> Self {
        let (envs, partition) = Partition::of(self.envs, place, learners);
        let settings = PpoSettings {
            minibatches: self.settings.minibatches.div_ceil(learners).min(partition.batch(envs).len()),
            episode_cap_growth: self.settings.episode_cap_growth.saturating_mul(learners),
            ..self.settings
        };
        Self { settings, envs, partition, shards: self.shards.div_ceil(place.count / learners), ..self }
    }

    /// The most steps of an episode, after this many updates.
    pub(crate) fn cap_at(&self, updates: u64) -> usize {
        let growth =
            (updates * self.frames_per_update()) as f64 * self.settings.episode_cap_growth as f64 / 1e6;
        match self.settings.episode_cap {
            0 => usize::MAX,
            first => first.saturating_add(growth as usize),
        }
    }

    /// `progress` runs from 0 to 1, and `advantage_std` is the standard deviation of the rollout's advantages.
    pub(crate) fn coefficients(&self, progress: f32, advantage_std: f32) -> Coefficients {
        Coefficients {
            clip: self.settings.clip,
            value: self.settings.value_coef,
            entropy: self.settings.entropy
                + self.settings.entropy_boost * (1.0 - progress) / (1.0 + (LUCK / advantage_std).powi(2)),
            imitation: anneal(self.settings.imitate, self.settings.imitate_final, progress),
        }
    }

    pub fn check(&self) -> Result<(), TrainError> {
        let Self { envs, steps, shards, .. } = *self;
        let PpoSettings { epochs, minibatches, .. } = self.settings;
        if [envs, steps, epochs, minibatches, shards].contains(&0) {
            return Err(TrainError::Settings(
                "envs, steps, epochs, minibatches and shards must be at least 1".into(),
            ));
        }
        if minibatches > self.partition.batch(envs).len() {
            return Err(TrainError::Settings(format!(
                "minibatches ({minibatches}) cannot exceed envs ({envs}), since a minibatch takes whole sequences"
            )));
        }
        Ok(())
    }
}

use auxrl_agent::{OptimizerConfig, Share, TrainError, anneal};

use crate::Coefficients;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PpoConfig {
    pub seed: u64,
    pub envs: usize,
    pub share: Share,
    /// The length of a rollout, and of the sequences that gradients flow through.
    pub steps: usize,
    /// Episodes are cut after this many steps, and after `episode_cap_growth` more for each million frames so far.
    /// A lost agent's long episodes teach little.
    pub episode_cap: Option<usize>,
    pub episode_cap_growth: usize,
    pub epochs: usize,
    /// A minibatch is some of the environments' whole sequences.
    pub minibatches: usize,
    /// The pieces of a minibatch that threads take. It decides the order of sums.
    pub shards: usize,
    pub optimizer: OptimizerConfig,
    /// Whether rewards are divided by the deviation of their discounted sums.
    pub normalize_rewards: bool,
    pub discount: f32,
    pub gae_lambda: f32,
    pub clip: f32,
    /// The weight of the entropy bonus.
    pub entropy: f32,
    /// A further weight, which fades over the run and counts only while outcomes are hard to predict. It keeps
    /// an agent that wins by luck exploring, and spares a policy between rare rewards, which it would wipe out.
    pub entropy_boost: f32,
    /// The first weight of the policy's cross-entropy with [`auxrl_agent::EXPERT_LABEL`], which falls linearly to
    /// `imitate_final` times that.
    pub imitate: f32,
    pub imitate_final: f32,
    /// The weight of the value's squared error.
    pub value_coef: f32,
    /// Added to the deviation that advantages are divided by. Near 0, a batch without reward turns noise in
    /// the values into full-size updates.
    pub advantage_floor: f32,
}

/// The deviation of advantages at which half of `entropy_boost` counts.
const LUCK: f32 = 0.3;

impl PpoConfig {
    pub fn frames_per_update(&self) -> u64 {
        self.share.batch(self.envs).len() as u64 * self.steps as u64
    }

    /// The most steps of an episode, after this many updates.
    pub(crate) fn cap_at(&self, updates: u64) -> usize {
        let growth = (updates * self.frames_per_update()) as f64 * self.episode_cap_growth as f64 / 1e6;
        self.episode_cap.map_or(usize::MAX, |first| first.saturating_add(growth as usize))
    }

    /// `progress` runs from 0 to 1, and `advantage_std` is the standard deviation of the rollout's advantages.
    pub(crate) fn coefficients(&self, progress: f32, advantage_std: f32) -> Coefficients {
        Coefficients {
            clip: self.clip,
            value: self.value_coef,
            entropy: self.entropy
                + self.entropy_boost * (1.0 - progress) / (1.0 + (LUCK / advantage_std).powi(2)),
            imitation: anneal(self.imitate, self.imitate_final, progress),
        }
    }

    pub fn check(&self) -> Result<(), TrainError> {
        let Self { envs, steps, epochs, minibatches, shards, .. } = *self;
        if [envs, steps, epochs, minibatches, shards].contains(&0) {
            return Err(TrainError::Settings(
                "envs, steps, epochs, minibatches and shards must be at least 1".into(),
            ));
        }
        if minibatches > self.share.batch(envs).len() {
            return Err(TrainError::Settings(format!(
                "minibatches ({minibatches}) cannot exceed envs ({envs}), since a minibatch takes whole sequences"
            )));
        }
        Ok(())
    }
}

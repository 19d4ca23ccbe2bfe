//! What each algorithm takes from a run's settings.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_distributed::Plan;
use auxrl_imitation::{ImitationConfig, ImitationSettings};
use auxrl_nn::NetworkConfig;
use auxrl_ppo::PpoConfig;
use auxrl_rdpg::RdpgConfig;
use auxrl_train::{OptimizerConfig, Partition};

use super::{Config, EMBEDDING_LR_SCALE};

/// About how many frames an episode of a single room has.
const EPISODE_FRAMES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Algo {
    Ppo,
    Rdpg,
    Imitation,
}

auxrl_core::choice!(Algo: Ppo "ppo", Rdpg "rdpg", Imitation "imitation");

impl Config {
    /// The frames of one iteration of the algorithm.
    pub fn frames_per_update(&self) -> u64 {
        match self.algo {
            Algo::Imitation => (self.frames.unwrap_or_default() / self.imitation.epochs as u64).max(1),
            _ => self.envs as u64 * self.steps as u64,
        }
    }

    /// A small minibatch is quicker in one piece, and a large one in pieces that stay in cache.
    pub fn shards(&self) -> usize {
        let frames = match self.algo {
            Algo::Ppo => self.envs * self.steps / self.ppo.minibatches.max(1),
            Algo::Rdpg => self.rdpg.batch * self.steps,
            Algo::Imitation => self.imitation.batch * EPISODE_FRAMES,
        };
        match (self.shards, frames) {
            (0, ..128) => 1,
            (0, frames) => 1 << (frames / 512).clamp(2, 16).ilog2(),
            (shards, _) => shards,
        }
    }

    pub fn network(&self) -> NetworkConfig {
        NetworkConfig {
            width: self.width,
            core: self.core,
            mission: self.mission,
            object_gain: self.object_gain as f32,
            last_action: self.last_action,
            repeat_penalty: self.repeat_penalty as f32,
            glance: self.glance,
            precision: self.precision,
        }
    }

    fn optimizer_config(&self) -> OptimizerConfig {
        OptimizerConfig {
            lr: self.lr as f32,
            lr_final: self.lr_final as f32,
            optimizer: self.optimizer,
            adam_epsilon: self.adam_epsilon as f32,
            weight_decay: self.weight_decay as f32,
            max_grad_norm: self.max_grad_norm as f32,
            embedding_lr_scale: self.embedding_lr_scale.unwrap_or(EMBEDDING_LR_SCALE) as f32,
            policy_lr_scale: self.policy_lr_scale as f32,
            head_lr_scale: self.head_lr_scale as f32,
        }
    }

    pub fn ppo(&self) -> PpoConfig {
        PpoConfig {
            settings: self.ppo,
            seed: self.seed,
            envs: self.envs,
            partition: Partition::default(),
            steps: self.steps,
            shards: self.shards(),
            optimizer: self.optimizer_config(),
            normalize_rewards: self.normalize_rewards,
            discount: self.discount as f32,
        }
    }

    pub fn rdpg(&self) -> RdpgConfig {
        RdpgConfig {
            settings: self.rdpg,
            seed: self.seed,
            envs: self.envs,
            partition: Partition::default(),
            steps: self.steps,
            shards: self.shards(),
            replay_depth: self.rdpg.replay_frames.unwrap_or(super::REPLAY_FRAMES) / self.envs,
            optimizer: self.optimizer_config(),
            normalize_rewards: self.normalize_rewards,
            discount: self.discount as f32,
        }
    }

    pub fn plan(&self) -> Plan {
        Plan {
            learners: self.learners,
            budget: self.budget(),
            frames_per_iteration: self.frames_per_update(),
            adam_epsilon: self.adam_epsilon as f32,
            max_staleness: self.max_staleness.unwrap_or(4 * self.learners as u64),
        }
    }

    pub fn demos(&self) -> Result<&Path> {
        self.imitation.demos.as_deref().context("name a file with `--demos`; `auxrl demos` records one")
    }

    /// The config must be one that [`Config::for_episodes`] gave.
    pub fn imitation(&self) -> ImitationConfig {
        let ImitationSettings { demonstrations, epochs, batches_per_epoch, batch, value_coef, .. } =
            self.imitation;
        let training = self.imitation.training();
        ImitationConfig {
            seed: self.seed,
            held_out: training.end..demonstrations.unwrap_or_default(),
            epochs,
            batches_per_epoch: batches_per_epoch.unwrap_or(training.len().div_ceil(batch)),
            training,
            frames_per_epoch: self.frames_per_update(),
            batch,
            shards: self.shards(),
            optimizer: self.optimizer_config(),
            value_coef,
            discount: self.discount as f32,
            is_frozen: false,
        }
    }

    /// With the counts filled in that follow from demonstrations of these lengths. An episode counts for the mean
    /// length, so that every epoch of every seed has the same frames.
    pub fn for_episodes(mut self, lengths: &[u32]) -> Result<Self> {
        let count = self.imitation.demonstrations.unwrap_or(lengths.len());
        ensure!(
            count <= lengths.len(),
            "demonstrations is {count}, and {} holds {}",
            self.demos()?.display(),
            lengths.len()
        );
        self.imitation.demonstrations = Some(count);
        let ImitationConfig { training, batches_per_epoch, batch, epochs, .. } = self.imitation();
        ensure!(!training.is_empty(), "held_out leaves none of the {count} demonstrations to learn from");
        let length = lengths[training.clone()].iter().map(|&length| f64::from(length)).sum::<f64>()
            / training.len() as f64;
        let frames =
            ((batches_per_epoch as f64 * batch as f64 * length).round() as u64).saturating_mul(epochs as u64);
        ensure!(
            self.frames.is_none_or(|given| given == frames),
            "imitation goes by epochs, which come to {frames} frames here; leave `frames` out"
        );
        self.imitation.batches_per_epoch = Some(batches_per_epoch);
        Ok(Self { frames: Some(frames), ..self })
    }
}

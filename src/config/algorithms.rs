//! What each algorithm takes from a run's settings.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use auxrl_agent::distributed::Plan;
use auxrl_agent::{OptimizerConfig, Share};
use auxrl_core::split_evenly;
use auxrl_imitation::ImitationConfig;
use auxrl_nn::NetworkConfig;
use auxrl_ppo::PpoConfig;
use auxrl_rdpg::RdpgConfig;

use super::{Config, EMBEDDING_LR_SCALE};

/// The most episodes that are held out.
const MAX_HELD_OUT: usize = 10_000;
/// About how many frames an episode of a single room has.
const EPISODE_FRAMES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Algo {
    Ppo,
    Rdpg,
    Imitation,
}

impl Config {
    /// Those of one turn of the algorithm.
    pub(crate) fn frames_per_update(&self) -> u64 {
        match self.algo {
            Algo::Imitation => (self.frames.unwrap_or_default() / self.epochs as u64).max(1),
            _ => self.envs as u64 * self.steps as u64,
        }
    }

    /// A small minibatch is quicker in one piece, and a large one in pieces that stay in cache.
    pub fn shards(&self) -> usize {
        let frames = match self.algo {
            Algo::Ppo => self.envs * self.steps / self.minibatches.max(1),
            Algo::Rdpg => self.batch * self.steps,
            Algo::Imitation => self.batch * EPISODE_FRAMES,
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
            seed: self.seed,
            envs: self.envs,
            share: Share::default(),
            steps: self.steps,
            episode_cap: Some(self.episode_cap).filter(|&cap| cap > 0),
            episode_cap_growth: self.episode_cap_growth,
            epochs: self.epochs,
            minibatches: self.minibatches,
            shards: self.shards(),
            optimizer: self.optimizer_config(),
            normalize_rewards: self.normalize_rewards,
            discount: self.discount as f32,
            gae_lambda: self.gae_lambda as f32,
            clip: self.clip as f32,
            imitate: self.imitate as f32,
            imitate_final: self.imitate_final as f32,
            entropy: self.entropy as f32,
            entropy_boost: self.entropy_boost as f32,
            value_coef: self.value_coef as f32,
            advantage_floor: self.advantage_floor as f32,
        }
    }

    pub fn rdpg(&self) -> RdpgConfig {
        RdpgConfig {
            seed: self.seed,
            envs: self.envs,
            share: Share::default(),
            steps: self.steps,
            burn_in: self.burn_in,
            warmup: self.warmup,
            minibatches: self.minibatches,
            batch: self.batch,
            shards: self.shards(),
            replay_depth: self.replay_frames.unwrap_or(super::REPLAY_FRAMES) / self.envs,
            optimizer: self.optimizer_config(),
            actor_lr_scale: self.actor_lr_scale as f32,
            l2: self.l2 as f32,
            tau: self.tau as f32,
            noise: self.noise as f32,
            output_range: self.output_range as f32,
            normalize_rewards: self.normalize_rewards,
            discount: self.discount as f32,
        }
    }

    /// The environments of the `index`th of `count` trainers. Without learners, those are peers.
    fn share(&self, (index, count): (usize, usize)) -> (usize, Share) {
        let own = split_evenly(self.envs, count).swap_remove(index);
        (own.len(), Share { first: own.start, pooled: (self.learners == 1).then_some(self.envs) })
    }

    /// For one of several trainers. Peers share out each minibatch. Learners share out the minibatches, which stay as
    /// large as one trainer's.
    pub(crate) fn ppo_for(&self, place: (usize, usize)) -> PpoConfig {
        let ((envs, share), whole) = (self.share(place), self.ppo());
        let minibatches = whole.minibatches.div_ceil(self.learners).min(share.batch(envs).len());
        PpoConfig {
            envs,
            share,
            minibatches,
            shards: whole.shards.div_ceil(place.1 / self.learners),
            episode_cap_growth: whole.episode_cap_growth.saturating_mul(self.learners),
            ..whole
        }
    }

    /// The same. Each learner has targets of its own, which must keep up with the steps of all.
    pub(crate) fn rdpg_for(&self, place: (usize, usize)) -> RdpgConfig {
        let ((envs, share), whole, learners) = (self.share(place), self.rdpg(), self.learners);
        RdpgConfig {
            envs,
            share,
            batch: whole.batch.div_ceil(place.1 / learners),
            shards: whole.shards.div_ceil(place.1 / learners),
            minibatches: whole.minibatches.div_ceil(learners),
            warmup: whole.warmup / learners as u64,
            tau: (1.0 - (1.0 - self.tau).powi(learners as i32)) as f32,
            ..whole
        }
    }

    pub(crate) fn plan(&self) -> Plan {
        Plan {
            learners: self.learners,
            budget: self.budget(),
            frames_per_iteration: self.frames_per_update(),
            adam_epsilon: self.adam_epsilon as f32,
            max_staleness: self.max_staleness.unwrap_or(4 * self.learners as u64),
        }
    }

    pub(crate) fn demos(&self) -> Result<&Path> {
        self.demos.as_deref().context("name a file with `--demos`; `auxrl demos` records one")
    }

    /// Of a config that [`Config::for_episodes`] gave.
    pub(crate) fn imitation(&self) -> ImitationConfig {
        let all = self.demonstrations.unwrap_or_default();
        let training = all - ((all as f64 * self.held_out).ceil() as usize).min(MAX_HELD_OUT);
        ImitationConfig {
            seed: self.seed,
            training: 0..training,
            held_out: training..all,
            epochs: self.epochs,
            batches_per_epoch: self.batches_per_epoch.unwrap_or(training.div_ceil(self.batch)),
            frames_per_epoch: self.frames_per_update(),
            batch: self.batch,
            shards: self.shards(),
            optimizer: self.optimizer_config(),
            value_coef: self.value_coef as f32,
            discount: self.discount as f32,
            is_frozen: false,
        }
    }

    /// With the counts filled in that follow from demonstrations of these lengths. An episode counts for the mean
    /// length, so that every epoch of every seed has the same frames.
    pub(crate) fn for_episodes(self, lengths: &[u32]) -> Result<Self> {
        let count = self.demonstrations.unwrap_or(lengths.len());
        ensure!(
            count <= lengths.len(),
            "demonstrations is {count}, and {} holds {}",
            self.demos()?.display(),
            lengths.len()
        );
        let config = Self { demonstrations: Some(count), ..self };
        let ImitationConfig { training, batches_per_epoch, batch, epochs, .. } = config.imitation();
        ensure!(!training.is_empty(), "held_out leaves none of the {count} demonstrations to learn from");
        let length = lengths[training.clone()].iter().map(|&length| f64::from(length)).sum::<f64>()
            / training.len() as f64;
        let frames =
            ((batches_per_epoch as f64 * batch as f64 * length).round() as u64).saturating_mul(epochs as u64);
        ensure!(
            config.frames.is_none_or(|given| given == frames),
            "imitation goes by epochs, which come to {frames} frames here; leave `frames` out"
        );
        Ok(Self { batches_per_epoch: Some(batches_per_epoch), frames: Some(frames), ..config })
    }
}

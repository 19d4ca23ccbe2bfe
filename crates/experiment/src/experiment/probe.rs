//! Fits heads to a frozen policy, to tell what it already knows.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use auxrl_aux::{HeadSpec, HeadSpecs, Heads};
use auxrl_core::{Kind, Metrics};
use auxrl_imitation::{Imitation, ImitationConfig};
use auxrl_train::{Agent, Algorithm, Iteration, Optimizer, OptimizerConfig};
use burn::module::Module;
use serde::Serialize;

use super::recording::labels_of;
use super::{Experiment, Signals};
use crate::Config;
use crate::config::{MAX_EPISODES, check_range};
use crate::pool::pool;

/// About how many frames are recorded by default, and how many episodes at least.
const FRAMES: usize = 100_000;
const LEAST_EPISODES: u64 = 100;
/// The steps of the fit, and about how many frames each takes.
const STEPS: usize = 2000;
const BATCH_FRAMES: usize = 512;
const FIT: OptimizerConfig = OptimizerConfig {
    lr: 0.03,
    lr_final: 0.0,
    optimizer: Optimizer::Adam,
    adam_epsilon: 1e-8,
    weight_decay: 0.0,
    max_grad_norm: f32::MAX,
    embedding_lr_scale: 0.0,
    policy_lr_scale: 0.0,
    head_lr_scale: 1.0,
};

#[derive(Clone, Debug, Serialize)]
pub struct Probe {
    /// The policy's episodes that were recorded, and those among them that the scores are from.
    pub episodes: usize,
    pub held_out: usize,
    pub heads: Vec<ProbedHead>,
}

/// Scores on held-out episodes. They are `None` where the label is never present, or a number that never varies.
#[derive(Clone, Debug, Serialize)]
pub struct ProbedHead {
    pub head: String,
    /// `accuracy` or `r2`.
    pub metric: &'static str,
    pub policy: Option<f64>,
    /// From the network as it was before training, on the same episodes.
    pub untrained: Option<f64>,
    /// The score of always giving the commonest label, or the mean.
    pub commonest: Option<f64>,
}

impl Experiment<'_> {
    /// Fits new heads on episodes that a run's policy plays, and scores them on others. The run is not changed.
    pub fn probe(
        &self,
        run: &Path,
        aux: &str,
        episodes: Option<u64>,
        threads: Option<usize>,
    ) -> Result<Probe> {
        let config = Config { threads, ..Config::of_run(run)? };
        self.for_stored_run(run, &config)?.fit_heads(run, &config, aux, episodes)
    }

    fn fit_heads(&self, run: &Path, config: &Config, aux: &str, episodes: Option<u64>) -> Result<Probe> {
        check_range("episodes", episodes, 2..=MAX_EPISODES)?;
        ensure!(
            !config.is_oracle(),
            "{} is an oracle, whose features are computed from labels; probe a run without `oracle`",
            run.display()
        );
        let trained = self.load(run, config, "")?;
        // Each head has a layer to itself, so weights would only rescale what Adam scales back.
        let heads = self.env_set.labels(aux).context("aux")?;
        let heads = HeadSpecs::new(
            heads.iter().map(|head| HeadSpec { weight: 1.0.into(), ..head.clone() }).collect(),
        )?;
        ensure!(!heads.is_empty(), "name the heads to fit with `--aux`; `auxrl labels` lists them");
        let record = |count| {
            self.demonstrations(Some(&trained), &labels_of(&heads), count, config).map(|found| found.0)
        };
        let length = record(LEAST_EPISODES)?.rewards.len().div_ceil(LEAST_EPISODES as usize);
        let demos = Arc::new(record(episodes.unwrap_or(LEAST_EPISODES.max((FRAMES / length) as u64)))?);
        let episodes = demos.episodes();
        let pool = pool(config.threads)?;
        let first_held_out = episodes - episodes.div_ceil(5);
        let settings = ImitationConfig {
            seed: config.seed,
            training: 0..first_held_out,
            held_out: first_held_out..episodes,
            epochs: 1,
            batches_per_epoch: STEPS,
            frames_per_epoch: 1,
            batch: (BATCH_FRAMES / length).max(4),
            shards: 2,
            optimizer: FIT,
            value_coef: 0.0,
            discount: 0.0,
            is_frozen: true,
        };
        let fit = |mut agent: Agent, is_new: bool| -> Result<Metrics> {
            agent.aux = Heads::new(&heads, agent.network.feature_size(), config.seed).valid();
            let mut trainer = Imitation::new(agent, demos.clone(), 0, settings.clone())?;
            trainer.adapt(is_new)?;
            Ok(trainer
                .advance(Iteration { progress: 0.0, diagnosed: 0..0, pool: Some(&pool), stop: &self.stop })?
                .metrics)
        };
        let untrained = fit(self.agent(config, &self.env_set.spec()?, &Signals::default()), true)?;
        let trained = fit(trained, false)?;
        let heads = heads.iter().map(|head| {
            let figure = |of: &Metrics, name: &str| {
                of.get(&format!("held_out/aux/{}/{name}", heads.key(head))).copied()
            };
            let (metric, commonest) = match head.kind {
                Kind::Binary => {
                    ("accuracy", figure(&trained, "prevalence").map(|share| share.max(1.0 - share)))
                }
                Kind::Multiclass(_) => ("accuracy", figure(&trained, "commonest_share")),
                _ => ("r2", figure(&trained, "r2").map(|_| 0.0)),
            };
            let policy = figure(&trained, metric);
            let untrained = figure(&untrained, metric);
            ProbedHead { head: head.full_name(), metric, policy, untrained, commonest }
        });
        Ok(Probe { episodes, held_out: episodes - first_held_out, heads: heads.collect() })
    }
}

//! Records demonstrations.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, ensure};
use auxrl_aux::{HeadSpec, HeadSpecs};
use auxrl_core::{LabelSpec, seeds};
use auxrl_imitation::{Demonstrations, Label, record};
use auxrl_nn::Repeats;
use auxrl_train::{Agent, EXPERT_LABEL, Episodes};
use rayon::prelude::*;

use super::{Experiment, memory};
use crate::config::{MAX_EPISODES, check_range};
use crate::envs::source::Request;
use crate::envs::{EnvSet, NativeEnvs};
use crate::pool::pool;
use crate::{Config, demos};

/// The episodes that one thread records at a time, and the environments that it plays side by side.
const PIECE: u64 = 512;
const ENVS: usize = 32;
/// The most pieces between two looks at the memory and at a request to stop.
const WAVE: u64 = 64;

/// What to record.
#[derive(Clone, Debug, Default)]
pub struct Recording {
    pub episodes: u64,
    /// The run whose greedy actions are recorded. By default, the label `expert_action` plays.
    pub policy: Option<PathBuf>,
    /// Labels, written as heads are. By default, all that the environment declares.
    pub labels: Option<String>,
    pub seed: u64,
    pub threads: Option<usize>,
}

/// What was recorded.
#[derive(Clone, Copy, Debug)]
pub struct Recorded {
    pub frames: usize,
    pub successes: usize,
    /// The episodes that the expert failed, which were left out.
    pub left_out: u64,
}

/// Who steps the environments.
enum Recorder<'a> {
    Threads(&'a NativeEnvs<'a>),
    Caller(Box<Episodes>),
}

impl Experiment<'_> {
    /// Writes demonstrations to a new file.
    pub fn record(&self, recording: &Recording, path: &Path) -> Result<Recorded> {
        let stored = recording.policy.as_ref().map(Config::of_run).transpose()?.unwrap_or_default();
        let config = Config { seed: recording.seed, threads: recording.threads, ..stored };
        let fitted = recording
            .policy
            .as_ref()
            .map_or_else(|| self.for_no_run(), |run| self.for_stored_run(run, &config))?;
        fitted.write_demonstrations(recording, &config, path)
    }

    fn write_demonstrations(&self, recording: &Recording, config: &Config, path: &Path) -> Result<Recorded> {
        let Recording { episodes, policy, labels, .. } = recording;
        ensure!(!path.exists(), "{} already exists; choose another `--out`", path.display());
        let agent = policy.as_ref().map(|run| self.load(run, config, "")).transpose()?;
        let labels = match labels {
            Some(labels) => labels_of(&self.env_set.labels(labels).context("labels")?),
            None => self.env_set.spec()?.labels,
        };
        let (demos, tried) = self.demonstrations(agent.as_ref(), &labels, *episodes, config)?;
        let source = policy.as_ref().map_or("bot".into(), |run| run.to_string_lossy());
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        let spaces = self.env_set.source().map(|source| source.spaces());
        demos::write(path, &demos, &self.env_set.name(), &source, spaces)?;
        let successes = demos.successes.iter().map(|&success| usize::from(success)).sum();
        Ok(Recorded { frames: demos.rewards.len(), successes, left_out: tried - episodes })
    }

    /// Also gives how many episodes were tried. Several levels take turns.
    pub(super) fn demonstrations(
        &self,
        agent: Option<&Agent>,
        labels: &[LabelSpec],
        count: u64,
        config: &Config,
    ) -> Result<(Demonstrations, u64)> {
        check_range("episodes", count, 1..=MAX_EPISODES)?;
        let spec = self.env_set.spec()?;
        let pool = pool(config.threads)?;
        ensure!(
            agent.is_some() || self.may_have_expert(&spec),
            "{} has no bot; record a trained policy with `--policy`",
            self.env_set.name()
        );
        let names = labels.iter().map(|label| label.name.as_str());
        let names: Vec<&str> = names.chain(agent.map_or(vec![EXPERT_LABEL], Agent::acting_labels)).collect();
        let begin = |envs| match agent {
            Some(agent) => Episodes::for_acting(envs, agent),
            None => Episodes::new(envs, Repeats::default()),
        };
        let mut recorder = match &self.env_set {
            EnvSet::Native(native) => Recorder::Threads(native),
            EnvSet::External(external) => {
                let request = external.request(config, ENVS, &names);
                let envs = external.source.open(&Request {
                    is_for_scoring: true,
                    frames: 100 * count,
                    ..request
                })?;
                Recorder::Caller(Box::new(begin(envs)))
            }
        };
        let mut all = Demonstrations::new(&spec, labels);
        let mut tried = 0;
        while let left @ 1.. = count - all.episodes() as u64 {
            // The first wave is small, so that what cannot work or fit is refused quickly.
            let wave = tried..tried + left.min(if tried == 0 { 2 * PIECE } else { PIECE * WAVE });
            let seeds: Vec<u64> =
                wave.clone().map(|episode| seeds::demonstration(config.seed, episode)).collect();
            let piece = |native: &NativeEnvs, index: usize, seeds: &[u64]| {
                let first = wave.start as usize + index * PIECE as usize;
                let count = ENVS.next_multiple_of(native.names().len());
                let mut envs: Vec<_> = (first..first + count).map(|env| native.make(env)).collect();
                envs.iter_mut().for_each(|env| env.want_labels(&names));
                let mut piece = Demonstrations::new(&spec, labels);
                record(&mut begin(Box::new(envs)), agent, seeds, usize::MAX, &mut piece)?;
                piece.merge_missions();
                Ok(piece)
            };
            match &mut recorder {
                Recorder::Caller(episodes) => record(episodes, agent, &seeds, config.eval_cap, &mut all)?,
                Recorder::Threads(native) => {
                    let pieces = seeds
                        .par_chunks(PIECE as usize)
                        .enumerate()
                        .map(|(index, seeds)| piece(native, index, seeds));
                    let pieces: Vec<Result<_>> = pool.install(|| pieces.collect());
                    pieces.into_iter().try_for_each(|piece| piece.map(|mut piece| all.append(&mut piece)))?;
                }
            }
            tried = wave.end;
            let kept = all.episodes() as u64;
            ensure!(!self.stop.load(Relaxed), "stopped before all the episodes were played");
            ensure!(
                tried < PIECE || 10 * kept >= tried,
                "`{EXPERT_LABEL}` solved only {kept} of {tried} episodes"
            );
            memory::fitting(
                all.bytes() as f64 * count as f64 / kept.max(1) as f64,
                "record fewer episodes or labels",
            )?;
        }
        all.merge_missions();
        all.check().map_err(anyhow::Error::msg)?;
        let is_absent = |label: &&Label| label.values.iter().chain(&label.last).all(|value| value.is_nan());
        if let Recorder::Caller(episodes) = &recorder
            && let Some(label) = all.labels.iter().find(is_absent)
        {
            let seen = episodes.envs.label_names();
            return Err(auxrl_aux::CollectError::NeverArrived { head: label.spec.name.clone(), seen }.into());
        }
        Ok((all, tried))
    }
}

/// Each label that these heads predict, once.
pub(super) fn labels_of(heads: &HeadSpecs) -> Vec<LabelSpec> {
    let mut names = HashSet::new();
    heads.iter().filter(|head| names.insert(&head.name)).map(HeadSpec::label).collect()
}

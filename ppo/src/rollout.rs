use std::ops::Range;

use auxrl_agent::EpisodeResult;
use auxrl_aux::LabelBatch;
use auxrl_core::Observations;
use auxrl_nn::{Matrix, Sequences};

use crate::{PpoConfig, advantage};

/// A sequence of frames from each environment. Row `env * steps + step` is one frame.
pub struct Rollout {
    pub steps: usize,
    pub observations: Observations,
    /// The action that led to each frame, unless it starts an episode.
    pub last_actions: Vec<Option<u32>>,
    /// As in [`Sequences::repeats`].
    pub repeats: Vec<u8>,
    /// Each sequence's memory before its first frame.
    pub memory: Matrix,
    pub frames: Vec<Frame>,
    /// Those taken, frame after frame.
    pub actions: Vec<f32>,
    pub labels: LabelBatch,
    /// The episodes that ended, each with its environment.
    pub episodes: Vec<(usize, EpisodeResult)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    pub log_probability: f32,
    pub value: f32,
    /// Where a time limit cut the episode, this includes the discounted value of its last observation.
    pub reward: f32,
    pub ends_episode: bool,
    /// The environment only moved on to its next episode, so nothing is learnt from this frame.
    pub is_idle: bool,
    pub advantage: f32,
    /// The expert's action, where the policy imitates one.
    pub advice: Option<u32>,
}

impl Frame {
    pub fn value_target(&self) -> f32 {
        self.value + self.advantage
    }
}

impl Rollout {
    pub fn sequences(&self) -> Sequences<'_> {
        Sequences {
            observations: &self.observations,
            last_actions: &self.last_actions,
            repeats: &self.repeats,
            steps: self.steps,
        }
    }

    /// `last_values` are those of the observations that follow the sequences.
    pub(crate) fn estimate_advantages(&mut self, last_values: impl Iterator<Item = f32>, config: &PpoConfig) {
        for (sequence, last_value) in self.frames.chunks_mut(self.steps).zip(last_values) {
            advantage::estimate(sequence, last_value, config);
        }
    }

    /// The sequences of the environments `minibatch[shard]`.
    pub(crate) fn select(&self, minibatch: &[usize], shard: Range<usize>) -> Self {
        let rows: Vec<usize> =
            minibatch.iter().flat_map(|env| env * self.steps..(env + 1) * self.steps).collect();
        let own = shard.start * self.steps..shard.end * self.steps;
        Self {
            steps: self.steps,
            repeats: self.of_envs(&self.repeats, &minibatch[shard.clone()]),
            actions: self.of_envs(&self.actions, &minibatch[shard.clone()]),
            observations: self.observations.select(&minibatch[shard.clone()], self.steps),
            last_actions: rows[own.clone()].iter().map(|&row| self.last_actions[row]).collect(),
            memory: self.memory.select(&minibatch[shard]),
            frames: rows[own.clone()].iter().map(|&row| self.frames[row]).collect(),
            labels: self.labels.select_shard(&rows, own),
            episodes: Vec::new(),
        }
    }

    fn of_envs<T: Copy>(&self, all: &[T], envs: &[usize]) -> Vec<T> {
        let size = all.len() / self.memory.rows();
        envs.iter().map(|env| &all[env * size..][..size]).collect::<Vec<_>>().concat()
    }

    /// How many of these environments' frames are not idle, and at least 1.
    pub(crate) fn active(&self, envs: &[usize]) -> usize {
        let frames = envs.iter().flat_map(|env| &self.frames[env * self.steps..][..self.steps]);
        frames.filter(|frame| !frame.is_idle).count().max(1)
    }

    /// Joins the rollouts of consecutive groups of environments.
    pub(crate) fn join(parts: Vec<Self>) -> Self {
        let sequences = parts.iter().map(|part| part.memory.rows()).sum();
        let memory = parts.iter().map(|part| part.memory.values()).collect::<Vec<_>>().concat();
        let mut parts = parts.into_iter();
        let mut whole = parts.next().expect("a rollout has an environment");
        whole.memory = Matrix::new(memory, sequences, whole.memory.columns());
        for part in parts {
            whole.observations.append(&part.observations);
            whole.last_actions.extend(part.last_actions);
            whole.repeats.extend(part.repeats);
            whole.frames.extend(part.frames);
            whole.actions.extend(part.actions);
            whole.labels.append(&part.labels);
            whole.episodes.extend(part.episodes);
        }
        whole
    }
}

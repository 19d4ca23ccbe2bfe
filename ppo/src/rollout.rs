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

    fn rows(&self, envs: &[usize]) -> Vec<usize> {
        envs.iter().flat_map(|env| env * self.steps..(env + 1) * self.steps).collect()
    }

    /// The sequences of these environments, as a part of a minibatch with these [`Rollout::totals`].
    pub(crate) fn select(&self, envs: &[usize], totals: &[usize]) -> Self {
        let rows = self.rows(envs);
        Self {
            steps: self.steps,
            repeats: self.of_envs(&self.repeats, envs),
            actions: self.of_envs(&self.actions, envs),
            observations: self.observations.select(envs, self.steps),
            last_actions: rows.iter().map(|&row| self.last_actions[row]).collect(),
            memory: self.memory.select(envs),
            frames: rows.iter().map(|&row| self.frames[row]).collect(),
            labels: self.labels.select(&rows).within(&totals[1..]),
            episodes: Vec::new(),
        }
    }

    fn of_envs<T: Copy>(&self, all: &[T], envs: &[usize]) -> Vec<T> {
        let size = all.len() / self.memory.rows();
        envs.iter().map(|env| &all[env * size..][..size]).collect::<Vec<_>>().concat()
    }

    /// What losses on these environments are means over: the frames that are not idle, and then each head's labels.
    pub(crate) fn totals(&self, envs: &[usize]) -> Vec<usize> {
        let rows = self.rows(envs);
        let active = rows.iter().filter(|&&row| !self.frames[row].is_idle).count();
        [active].into_iter().chain(self.labels.counts(&rows)).collect()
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

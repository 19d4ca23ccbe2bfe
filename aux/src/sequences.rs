//! The sequences of frames that every algorithm learns from, and that auxiliary tasks are given.

use auxrl_core::Observations;
use auxrl_nn::{Dual, Matrix, Sequences, sum_over_frames};
use burn::tensor::{Device, Tensor};
use serde::{Deserialize, Serialize};

use crate::LabelBatch;

/// Sequences of equal length, in which row `sequence * steps + step` is one frame. During an update it is one shard of a
/// minibatch: the shards' losses are summed, so take means with [`SequenceBatch::mean`] or [`SequenceBatch::mean_of`].
pub struct SequenceBatch {
    pub steps: usize,
    pub observations: Observations,
    /// The action that led to each frame, or `None` where an episode starts.
    pub last_actions: Vec<Option<u32>>,
    /// As in [`Sequences::repeats`].
    pub repeats: Vec<u8>,
    /// The network's hidden state before each sequence.
    pub hidden_state: Matrix,
    /// The action taken on each frame: the number of each choice, or its continuous values.
    pub actions: Vec<f32>,
    /// What each action earned, in the environment's own units.
    pub rewards: Vec<f32>,
    /// False for padding, burn-in, an autoreset step, and a final observation that was not acted on.
    pub is_learnt: Vec<bool>,
    pub labels: LabelBatch,
    /// The frames that are learnt from in the whole minibatch.
    pub learnt_in_minibatch: usize,
}

/// What the losses of a minibatch are means over.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Totals {
    /// The frames that are learnt from.
    pub frames: usize,
    /// For each head, the labels that are present.
    pub labels: Vec<usize>,
}

impl Totals {
    pub fn plus(self, other: Self) -> Self {
        let labels = self.labels.iter().zip(other.labels).map(|(own, other)| own + other);
        Self { frames: self.frames + other.frames, labels: labels.collect() }
    }
}

impl SequenceBatch {
    pub fn sequences(&self) -> Sequences<'_> {
        Sequences {
            observations: &self.observations,
            last_actions: &self.last_actions,
            repeats: &self.repeats,
            steps: self.steps,
        }
    }

    pub fn rows(&self) -> usize {
        self.last_actions.len()
    }

    /// The number of sequences.
    pub fn count(&self) -> usize {
        self.rows() / self.steps
    }

    pub fn action(&self, row: usize) -> &[f32] {
        let width = self.actions.len() / self.rows();
        &self.actions[row * width..][..width]
    }

    /// Whether this frame is learnt from, and the next row is the frame that its action led to.
    pub fn has_next(&self, row: usize) -> bool {
        self.is_learnt[row] && !(row + 1).is_multiple_of(self.steps) && self.last_actions[row + 1].is_some()
    }

    /// A number for each frame, as `[frames, 1]`.
    pub fn column(&self, device: &Device, number: impl FnMut(usize) -> f32) -> Tensor<2> {
        Matrix::new((0..self.rows()).map(number).collect(), self.rows(), 1).into_tensor(device)
    }

    /// This batch's part of the minibatch's mean of a loss, which is written for one frame in dual numbers. `loss` is given
    /// the row of each frame that is learnt from, and that row of the `inputs`, which are `[frames, 1]`.
    pub fn mean<const N: usize>(
        &self,
        inputs: [Tensor<2>; N],
        mut loss: impl FnMut(usize, [Dual<N>; N]) -> Dual<N>,
    ) -> Tensor<1> {
        sum_over_frames(inputs, self.frame_weight(), |row, inputs| {
            if self.is_learnt[row] { loss(row, inputs) } else { 0.0.into() }
        })
    }

    /// [`SequenceBatch::mean`] for a loss in burn's operations, which has a row for each frame. A row's numbers are summed.
    pub fn mean_of(&self, losses: Tensor<2>) -> Tensor<1> {
        let weights =
            self.column(&losses.device(), |row| f32::from(self.is_learnt[row]) * self.frame_weight());
        (losses * weights).sum()
    }

    fn frame_weight(&self) -> f32 {
        1.0 / self.learnt_in_minibatch.max(1) as f32
    }

    pub fn rows_of(&self, sequences: &[usize]) -> Vec<usize> {
        sequences.iter().flat_map(|sequence| sequence * self.steps..(sequence + 1) * self.steps).collect()
    }

    /// The [`Totals`] of a minibatch of these sequences.
    pub fn totals(&self, sequences: &[usize]) -> Totals {
        let rows = self.rows_of(sequences);
        let frames = rows.iter().filter(|&&row| self.is_learnt[row]).count();
        Totals { frames, labels: self.labels.counts(&rows).collect() }
    }

    /// These sequences, as a shard of a minibatch with these `totals`.
    pub fn select(&self, sequences: &[usize], totals: &Totals) -> Self {
        Self {
            steps: self.steps,
            observations: self.observations.select(sequences, self.steps),
            last_actions: self.gather(&self.last_actions, sequences),
            repeats: self.gather(&self.repeats, sequences),
            hidden_state: self.hidden_state.select(sequences),
            actions: self.gather(&self.actions, sequences),
            rewards: self.gather(&self.rewards, sequences),
            is_learnt: self.gather(&self.is_learnt, sequences),
            labels: self.labels.select(&self.rows_of(sequences)).within(&totals.labels),
            learnt_in_minibatch: totals.frames,
        }
    }

    /// These sequences' values, out of `all`, which has as many for each sequence.
    pub fn gather<T: Copy>(&self, all: &[T], sequences: &[usize]) -> Vec<T> {
        let size = all.len() / self.count();
        let mut gathered = Vec::with_capacity(size * sequences.len());
        sequences.iter().for_each(|sequence| gathered.extend_from_slice(&all[sequence * size..][..size]));
        gathered
    }

    /// Adds further sequences of the same length.
    pub fn append(&mut self, other: Self) {
        let hidden_states = [self.hidden_state.values(), other.hidden_state.values()].concat();
        self.hidden_state =
            Matrix::new(hidden_states, self.count() + other.count(), self.hidden_state.columns());
        self.observations.append(&other.observations);
        self.last_actions.extend(other.last_actions);
        self.repeats.extend(other.repeats);
        self.actions.extend(other.actions);
        self.rewards.extend(other.rewards);
        self.is_learnt.extend(other.is_learnt);
        self.labels.append(&other.labels);
        self.learnt_in_minibatch += other.learnt_in_minibatch;
    }
}

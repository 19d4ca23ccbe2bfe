//! What an optimiser step is taken on.

use std::ops::{Deref, Range};

use auxrl_aux::{SequenceBatch, Totals};

/// Sequences, with what an algorithm keeps of each frame beside them, such as its advantage.
pub struct Batch<F> {
    pub sequences: SequenceBatch,
    pub frames: Vec<F>,
}

impl<F> Deref for Batch<F> {
    type Target = SequenceBatch;

    fn deref(&self) -> &SequenceBatch {
        &self.sequences
    }
}

/// Sequences that can be cut into shards. Each shard is built by the thread that learns from it.
pub trait Minibatch: Sync {
    type Frame: Sync;
    /// Whether all ranks hold the same whole minibatch, and not each a part of its own.
    const IS_REPLICATED: bool = false;

    /// How many sequences it has.
    fn count(&self) -> usize;

    fn totals(&self) -> Totals;

    /// `totals` are those of the minibatch over all ranks.
    fn shard(&self, sequences: Range<usize>, totals: &Totals) -> Batch<Self::Frame>;

    fn whole(&self) -> Batch<Self::Frame> {
        self.shard(0..self.count(), &self.totals())
    }
}

/// Some of a batch's sequences, by their numbers.
pub struct Selection<'a, F> {
    batch: &'a Batch<F>,
    sequences: Vec<usize>,
}

impl<F> Batch<F> {
    pub fn selection(&self, sequences: Vec<usize>) -> Selection<'_, F> {
        Selection { batch: self, sequences }
    }

    pub fn all(&self) -> Selection<'_, F> {
        self.selection((0..self.count()).collect())
    }
}

impl<F: Copy + Sync> Minibatch for Selection<'_, F> {
    type Frame = F;

    fn count(&self) -> usize {
        self.sequences.len()
    }

    fn totals(&self) -> Totals {
        self.batch.totals(&self.sequences)
    }

    fn shard(&self, places: Range<usize>, totals: &Totals) -> Batch<F> {
        let sequences = &self.sequences[places];
        Batch {
            sequences: self.batch.select(sequences, totals),
            frames: self.batch.gather(&self.batch.frames, sequences),
        }
    }
}

use std::ops::Range;

use auxrl_core::{Minibatches, split_evenly};

use crate::{Place, TrainError};

/// Which of a run's environments one trainer has.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Partition {
    /// The number of its first environment.
    pub first: usize,
    /// Where peers learn from one batch, the environments of all of them.
    pub pooled: Option<usize>,
}

impl Partition {
    /// How many of `all` the environments one trainer has, and which. Unless there are several `learners`, the trainers are peers.
    pub fn of(all: usize, place: Place, learners: usize) -> (usize, Self) {
        let own = split_evenly(all, place.count).swap_remove(place.index);
        (own.len(), Self { first: own.start, pooled: (learners == 1).then_some(all) })
    }

    /// The environments that make up a batch, if this trainer has `own`.
    pub fn batch(self, own: usize) -> Range<usize> {
        self.pooled.map_or(self.first..self.first + own, |all| 0..all)
    }

    /// The environments of each minibatch of the `update`th update, if this trainer has `own`. Where they do not divide, sizes
    /// differ by one, so that every environment comes once an epoch. Ranks draw the same minibatches, and each keeps its own
    /// environments.
    pub fn minibatches(
        self,
        own: usize,
        epochs: usize,
        per_epoch: usize,
        seed: u64,
        update: u64,
    ) -> Result<Vec<Vec<usize>>, TrainError> {
        let all = self.batch(own);
        let mut stream = Minibatches::new(all.clone(), all.len())?.shuffled(seed, &[update]);
        let parts = (0..epochs).flat_map(|_| split_evenly(all.len(), per_epoch));
        let if_own = |env: usize| env.checked_sub(self.first).filter(|&env| env < own);
        Ok(parts.map(|part| stream.next_of(part.len()).into_iter().filter_map(if_own).collect()).collect())
    }

    /// This trainer's part of what was saved for each environment of a batch.
    pub fn keep<T>(self, saved: Vec<T>, own: usize) -> Vec<T> {
        saved.into_iter().skip(self.first - self.batch(own).start).take(own).collect()
    }
}

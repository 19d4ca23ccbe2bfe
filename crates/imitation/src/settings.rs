//! Imitation's own hyperparameters. Each entry is a field, a flag, a TOML key and a Python keyword.

use std::ops::Range;
use std::path::PathBuf;

const MAX_HELD_OUT: usize = 10_000;

auxrl_core::settings! {
    pub struct ImitationSettings {
        "Imitation" {
            /// The demonstrations to imitate, from `auxrl demos`. The level defaults to theirs
            demos: Option<PathBuf> = None;
            /// Use only this many of them, the first
            demonstrations: Option<usize> = None, 1..=usize::MAX;
            /// The fraction of those that is only scored on: the last, and at most 10,000
            held_out: f64 = 0.05, 0.0..=1.0;
            /// The epochs of training
            epochs: usize = 20, 1..=1_000_000;
            /// The minibatches of an epoch. By default, one pass
            batches_per_epoch: Option<usize> = None, 1..=1_000_000_000;
            /// The demonstrations in a minibatch
            batch: usize = 64, 1..=1_000_000;
            /// The coefficient of the value's squared error against the discounted return
            value_coef: f32 = 1.0, 0.0..=1e6;
        }
    }
}

impl ImitationSettings {
    /// The episodes that are learnt from. The rest of the `demonstrations` are held out.
    pub fn training(&self) -> Range<usize> {
        let all = self.demonstrations.unwrap_or_default();
        0..all - ((all as f64 * self.held_out).ceil() as usize).min(MAX_HELD_OUT)
    }
}

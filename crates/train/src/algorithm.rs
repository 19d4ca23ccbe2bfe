//! What a training loop needs of an algorithm.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use auxrl_core::Metrics;
use auxrl_nn::{Weights, trainable_count};
use rayon::ThreadPool;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Agent, Communicator, EpisodeResult, TimeSpent, TrainError};

pub trait Algorithm: Send {
    /// All that it takes to go on exactly, between two iterations.
    type State: Serialize + DeserializeOwned + Send + 'static;

    fn agent(&self) -> &Agent;

    /// The frames learnt from so far.
    fn frames(&self) -> u64;

    /// Takes a iteration: a rollout and its update, or an epoch.
    fn advance(&mut self, iteration: Iteration) -> Result<Report, TrainError>;

    /// The agent's, and those of any other network or normaliser under a name of its own.
    fn weights(&self) -> Weights {
        Weights::of(self.agent())
    }

    /// How many numbers are learnt.
    fn parameters(&self) -> usize {
        trainable_count(self.agent())
    }

    /// Starts from other weights, before the first iteration.
    fn load(&mut self, weights: &Weights) -> Result<(), TrainError>;

    fn state(&mut self) -> Result<Self::State, TrainError>;

    fn restore(&mut self, state: Self::State) -> Result<(), TrainError>;
}

/// An algorithm that can train one model together with others of its kind.
pub trait Distributed: Algorithm {
    fn communicator(&mut self) -> &mut Communicator;

    /// The frames that an iteration adds.
    fn frames_per_iteration(&self) -> u64;
}

#[derive(Clone)]
pub struct Iteration<'a> {
    /// The progress of the schedules, from 0 to 1.
    pub progress: f32,
    /// The heads whose gradients are to be measured.
    pub diagnosed: Range<usize>,
    /// Where learning runs, if the environments keep the rest on this thread.
    pub pool: Option<&'a ThreadPool>,
    pub stop: &'a AtomicBool,
}

/// What came of a iteration.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub metrics: Metrics,
    /// The episodes that ended, each with its environment.
    pub episodes: Vec<(usize, EpisodeResult)>,
    pub collecting_seconds: f64,
    pub learning_seconds: f64,
    pub time: TimeSpent,
}

/// Without a pool, the work stays on this thread.
pub fn in_pool<R: Send>(pool: Option<&ThreadPool>, work: impl FnOnce() -> R + Send) -> R {
    match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

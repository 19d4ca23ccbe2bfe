//! The trait that every auxiliary task implements.

use std::any::Any;

use auxrl_core::{Means, Metrics};
use auxrl_nn::Part;
use burn::tensor::Tensor;

use crate::{Heads, SequenceBatch, SupervisedLossUpdater};

/// A loss on the network's features, which is added to the algorithm's. A task is a burn module, and its parameters are
/// learnt and saved with the agent's.
pub trait AuxTask: Part {
    /// `features` are `[frames, features]`, for the rows of `batch`. This runs for each shard of each minibatch, on any
    /// thread, and may run twice for one.
    fn loss(&self, features: Tensor<2>, batch: &SequenceBatch) -> TaskLoss;
}

pub struct TaskLoss {
    /// The weighted loss. A shard gives its part of the minibatch's loss, and the parts are summed.
    pub loss: Tensor<1>,
    pub metrics: Box<dyn TaskMetrics>,
}

/// What a task measures, in a form that can be pooled over an update's shards and minibatches. [`Means`] is one.
pub trait TaskMetrics: Any + Send + Sync {
    /// `other` is from the same task.
    fn merge(&mut self, other: &dyn Any);

    /// The pooled metrics, by tag. Start the tags of a task of your own with `group`.
    fn finish(&mut self, group: &str) -> Metrics;
}

impl TaskLoss {
    pub fn new(loss: Tensor<1>, metrics: impl TaskMetrics) -> Self {
        Self { loss, metrics: Box::new(metrics) }
    }
}

impl From<Tensor<1>> for TaskLoss {
    fn from(loss: Tensor<1>) -> Self {
        Self::new(loss, Means::default())
    }
}

const SAME_TYPE: &str = "a task's metrics must always be of one type";

impl TaskMetrics for Means {
    fn merge(&mut self, other: &dyn Any) {
        Means::merge(self, other.downcast_ref().expect(SAME_TYPE));
    }

    fn finish(&mut self, group: &str) -> Metrics {
        self.metrics(group)
    }
}

impl TaskMetrics for SupervisedLossUpdater {
    fn merge(&mut self, other: &dyn Any) {
        let other: &Self = other.downcast_ref().expect(SAME_TYPE);
        SupervisedLossUpdater::merge(self, other);
        self.set_coefficients(other.coefficients().into());
    }

    fn finish(&mut self, _: &str) -> Metrics {
        self.take_metrics()
    }
}

impl AuxTask for Heads {
    fn loss(&self, features: Tensor<2>, batch: &SequenceBatch) -> TaskLoss {
        let (loss, updater) = self.loss_and_metrics(features.clone(), features, batch);
        TaskLoss::new(loss, updater)
    }
}

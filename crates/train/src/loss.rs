//! An algorithm's loss, and its sum with those of the auxiliary tasks.

use auxrl_aux::{AuxTask, TaskLoss, TaskMetrics};
use auxrl_core::{Means, Metrics};
use burn::tensor::Tensor;

use crate::{Agent, Batch, Forward};

/// An algorithm's loss on one shard of a minibatch.
#[derive(Default)]
pub struct Loss {
    /// The loss is the sum of these terms.
    pub terms: Vec<Tensor<1>>,
    /// These metrics are logged under the algorithm's name.
    pub metrics: Means,
}

impl Loss {
    pub fn new(loss: Tensor<1>, metrics: Means) -> Self {
        Self { terms: vec![loss], metrics }
    }

    pub fn plus(mut self, other: Self) -> Self {
        self.terms.extend(other.terms);
        self.metrics.merge(&other.metrics);
        self
    }
}

/// What an algorithm minimises, beside the auxiliary tasks. It runs on any thread, and may run twice for one shard.
pub trait LossFn<F>: Fn(&Agent, &Forward, &Batch<F>) -> Loss + Sync {}

impl<F, L: Fn(&Agent, &Forward, &Batch<F>) -> Loss + Sync> LossFn<F> for L {}

/// The metrics of an algorithm's loss and of the auxiliary tasks, pooled over shards and minibatches.
#[derive(Default)]
pub struct LossMetrics {
    own: Means,
    /// Each with its group of tags.
    tasks: Vec<(String, Box<dyn TaskMetrics>)>,
}

impl LossMetrics {
    pub fn merge(&mut self, other: Self) {
        self.own.merge(&other.own);
        if self.tasks.is_empty() {
            self.tasks = other.tasks;
            return;
        }
        self.tasks.iter_mut().zip(other.tasks).for_each(|((_, own), (_, other))| own.merge(&*other));
    }

    /// The algorithm's metrics go under `group`.
    pub fn finish(self, group: &str) -> Metrics {
        let mut metrics = self.own.metrics(group);
        self.tasks.into_iter().for_each(|(group, mut task)| metrics.extend(task.finish(&group)));
        metrics
    }
}

impl Agent {
    /// The terms of the algorithm's `loss` and of every auxiliary task's, from one forward pass.
    pub fn losses<F>(&self, batch: &Batch<F>, loss: &impl LossFn<F>) -> (Vec<Tensor<1>>, LossMetrics) {
        let forward = self.forward(batch.sequences(), &batch.hidden_state);
        let Loss { mut terms, metrics: own } = loss(self, &forward, batch);
        let heads = (!self.aux.specs().is_empty()).then(|| ("aux".to_owned(), &self.aux as &dyn AuxTask));
        let users = self.tasks.iter().map(|named| (format!("aux/{}", named.name), &*named.task));
        let tasks = heads.into_iter().chain(users).map(|(group, task)| {
            let TaskLoss { loss, metrics } = task.loss(forward.features.clone(), batch);
            terms.push(loss);
            (group, metrics)
        });
        let tasks = tasks.collect();
        (terms, LossMetrics { own, tasks })
    }
}

//! An algorithm's loss, and its sum with those of the auxiliary tasks.

use auxrl_aux::{Heads, Objective, SequenceBatch, SupervisedLossUpdater, TaskLoss, TaskMetrics};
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
    pub(crate) heads: Option<SupervisedLossUpdater>,
    /// Each with its group of tags.
    tasks: Vec<(String, Box<dyn TaskMetrics>)>,
}

impl LossMetrics {
    pub fn merge(&mut self, other: Self) {
        self.own.merge(&other.own);
        match (&mut self.heads, other.heads) {
            (Some(own), Some(other)) => TaskMetrics::merge(own, &other),
            (own, other) => *own = own.take().or(other),
        }
        if self.tasks.is_empty() {
            self.tasks = other.tasks;
            return;
        }
        self.tasks.iter_mut().zip(other.tasks).for_each(|((_, own), (_, other))| own.merge(&*other));
    }

    /// The algorithm's metrics go under `group`.
    pub fn finish(self, group: &str) -> Metrics {
        let mut metrics = self.own.metrics(group);
        metrics.extend(self.heads.into_iter().flat_map(|mut heads| heads.take_metrics()));
        self.tasks.into_iter().for_each(|(group, mut task)| metrics.extend(task.finish(&group)));
        metrics
    }
}

impl Agent {
    /// The terms of the algorithm's `loss` and of every auxiliary task's, from one forward pass.
    pub fn losses<F>(&self, batch: &Batch<F>, loss: &impl LossFn<F>) -> (Vec<Tensor<1>>, LossMetrics) {
        let forward = self.forward(batch.sequences(), &batch.hidden_state);
        let Loss { mut terms, metrics: own } = loss(self, &forward, batch);
        let heads = (!self.aux.specs().all().is_empty()).then(|| {
            let (loss, metrics) = self.head_loss(&self.aux, &forward, batch);
            terms.push(loss);
            metrics
        });
        let tasks = self.tasks.iter().map(|named| {
            let TaskLoss { loss, metrics } = named.task.loss(forward.features.clone(), batch);
            terms.push(loss);
            (format!("aux/{}", named.name), metrics)
        });
        let tasks = tasks.collect();
        (terms, LossMetrics { own, heads, tasks })
    }

    /// The loss and the metrics of `heads` on this agent's network.
    pub(crate) fn head_loss(
        &self,
        heads: &Heads,
        forward: &Forward,
        batch: &SequenceBatch,
    ) -> (Tensor<1>, SupervisedLossUpdater) {
        let observation_features = match heads.specs().has(Objective::InverseAction) {
            true => self.observation_features(batch.sequences()),
            false => forward.features.clone(),
        };
        heads.loss_and_metrics(forward.features.clone(), observation_features, batch)
    }
}

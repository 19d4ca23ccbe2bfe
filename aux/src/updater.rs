use std::sync::{Arc, Mutex, MutexGuard};

use auxrl_core::Metrics;
use auxrl_nn::Matrix;
use auxrl_nn::fused::{self, Fused};
use burn::tensor::Tensor;

use crate::batch::HeadRows;
use crate::loss::HeadLoss;
use crate::metrics::HeadMetrics;
use crate::predictions::Source;
use crate::pull::{Watch, squared_pulls, weight_gradient};
use crate::{Balancer, HeadSpec, HeadSpecs, LabelBatch, Predictions};

/// Each of these totals is the mean of one metric over the heads that have it.
const MEAN_TOTALS: [(&str, &str); 3] = [
    ("aux/supervised_accuracy", "accuracy"),
    ("aux/supervised_L2_loss", "l2"),
    ("aux/supervised_prevalence", "prevalence"),
];

/// Gives the heads' weighted loss, and keeps their metrics over all the minibatches of an update.
#[derive(Clone, Debug)]
pub struct SupervisedLossUpdater {
    specs: HeadSpecs,
    coefficients: Vec<f32>,
    heads: Vec<HeadMetrics>,
    /// Clones share it.
    balancer: Arc<Mutex<Balancer>>,
}

/// The results of one minibatch.
struct Weighted {
    loss: f32,
    /// For the outputs.
    gradient: Matrix,
    /// For each head.
    sums: Vec<HeadMetrics>,
}

impl SupervisedLossUpdater {
    pub fn new(specs: &HeadSpecs) -> Self {
        Self {
            specs: specs.clone(),
            coefficients: specs.all().iter().map(|head| head.weight.first).collect(),
            heads: specs.all().iter().map(|head| HeadMetrics::new(head.kind)).collect(),
            balancer: Arc::default(),
        }
    }

    /// One for each head, as [`crate::Balancer::coefficients`] gives them. Each starts as its weight's first number.
    pub fn set_coefficients(&mut self, coefficients: Vec<f32>) {
        assert_eq!(coefficients.len(), self.specs.all().len(), "the coefficients are for other heads");
        self.coefficients = coefficients;
    }

    pub fn coefficients(&self) -> &[f32] {
        &self.coefficients
    }

    /// What automatic weights follow.
    pub fn balancer(&self) -> MutexGuard<'_, Balancer> {
        self.balancer.lock().expect("nothing panics under this lock")
    }

    /// The same features, for your own loss to be computed from. Automatic weights then follow the size of its gradient.
    pub fn watch(&self, features: Tensor<2>) -> Tensor<2> {
        Watch(self.balancer.clone()).apply([features]).value
    }

    /// The sum over heads of the coefficient times the mean loss on the labels that are present. Where the predictions are those
    /// of [`crate::Heads`], automatic weights scale its gradient into the features.
    ///
    /// # Panics
    /// If the predictions do not have a row for each row of `batch`, or either is for other heads.
    pub fn loss(&mut self, predictions: &Predictions, batch: &LabelBatch) -> Tensor<1> {
        let (loss, gradient) = self.loss_and_gradient(predictions, batch);
        let outputs =
            match predictions.source.as_ref().filter(|_| self.specs.iter().any(HeadSpec::is_balanced)) {
                Some(source) => self.balanced(source, &predictions.outputs, &gradient),
                None => predictions.outputs.clone(),
            };
        fused::known_loss([outputs], loss, [gradient])
    }

    /// The same `outputs`, with each head's `gradient` scaled on its way into the features.
    fn balanced(
        &self,
        Source { features, layers }: &Source,
        outputs: &Tensor<2>,
        gradient: &Matrix,
    ) -> Tensor<2> {
        let of_weights = weight_gradient(&Matrix::of(features.clone()), gradient);
        let scales = self.gradient_scales(&squared_pulls(&Matrix::of(layers.weight.clone()), &of_weights));
        layers.forward(features.clone(), scales, Some(Matrix::of(outputs.clone())))
    }

    /// Takes in the square of each output's [`crate::pull`] in this step. Gives what each output's gradient is to be multiplied by on
    /// its way into the features.
    pub fn gradient_scales(&self, squared_pulls: &[f32]) -> Vec<f32> {
        let mut balancer = self.balancer();
        for (((_, columns), key), &coefficient) in
            self.specs.with_columns().zip(self.specs.keys()).zip(&self.coefficients)
        {
            if coefficient > 0.0 {
                balancer.observe_pull(key, squared_pulls[columns].iter().sum::<f32>().sqrt() / coefficient);
            }
        }
        self.specs.for_each_output(&balancer.gradient_scales(&self.specs))
    }

    /// [`SupervisedLossUpdater::loss`] as a number, with its gradient for the outputs, for another library's automatic differentiation.
    pub fn loss_and_gradient(&mut self, predictions: &Predictions, batch: &LabelBatch) -> (f32, Matrix) {
        assert_eq!(self.specs, batch.specs, "the batch is for other heads");
        assert_eq!(
            predictions.outputs.dims(),
            [batch.rows(), self.specs.outputs()],
            "the predictions do not fit the batch"
        );
        let Weighted { loss, gradient, sums } = self.weighted_loss(predictions, batch.heads.iter());
        if batch.take_fresh() {
            self.balancer().observe_skill(&self.specs, &sums);
        }
        (loss, gradient)
    }

    /// The loss against the `rows` of each head, with no change to the predictions' gradient scales.
    pub(crate) fn loss_of_rows<'a>(
        &mut self,
        predictions: &Predictions,
        rows: impl Iterator<Item = &'a HeadRows>,
    ) -> Tensor<1> {
        let Weighted { loss, gradient, .. } = self.weighted_loss(predictions, rows);
        fused::known_loss([predictions.outputs.clone()], loss, [gradient])
    }

    fn weighted_loss<'a>(
        &mut self,
        predictions: &Predictions,
        rows: impl Iterator<Item = &'a HeadRows>,
    ) -> Weighted {
        let outputs = Matrix::of(predictions.outputs.clone()).transposed();
        let frames = outputs.columns();
        let mut gradient = outputs.stale_like();
        let mut total = 0.0;
        let mut sums = Vec::with_capacity(self.heads.len());
        for (place, ((spec, columns), rows)) in self.specs.all_with_columns().zip(rows).enumerate() {
            let weight = self.coefficients[place] / rows.terms(spec).max(1) as f32;
            let own = columns.start * frames..columns.end * frames;
            let head = HeadLoss {
                spec,
                outputs: &outputs.values()[own.clone()],
                units: &predictions.units[columns],
                rows,
            };
            let metrics = head.sum(weight, &mut gradient.values_mut()[own]);
            total += if weight == 0.0 { 0.0 } else { f64::from(weight) * metrics.loss };
            self.heads[place].merge(&metrics);
            sums.push(metrics);
        }
        Weighted { loss: total as f32, gradient: gradient.transposed(), sums }
    }

    /// For each head, the sums over every label since [`SupervisedLossUpdater::take_metrics`].
    pub fn sums(&self) -> &[HeadMetrics] {
        &self.heads
    }

    /// Takes in what an updater on another thread has seen.
    pub fn merge(&mut self, other: &Self) {
        assert_eq!(self.specs, other.specs, "the updaters are for different heads");
        self.heads.iter_mut().zip(&other.heads).for_each(|(metrics, other)| metrics.merge(other));
    }

    /// Each head's metrics and the four totals, over every label seen since the last call.
    pub fn take_metrics(&mut self) -> Metrics {
        let mut metrics = Metrics::new();
        let mut of_all_heads = Vec::new();
        let mut balanced = self.balancer().metrics(&self.specs, &self.coefficients);
        for (place, (spec, key)) in self.specs.all().iter().zip(self.specs.keys()).enumerate() {
            let coefficient = self.coefficients[place];
            // A trainer's updaters keep no skill, as it has a balancer of its own.
            if let Some(skill) =
                balanced.remove_entry(&format!("aux/{key}/skill")).filter(|_| self.heads[place].labels > 0.0)
            {
                metrics.extend(
                    [skill].into_iter().chain(balanced.remove_entry(&format!("aux/{key}/coefficient"))),
                );
            }
            for (name, value) in
                std::mem::replace(&mut self.heads[place], HeadMetrics::new(spec.kind)).finish()
            {
                metrics.insert(format!("aux/{key}/{name}"), value);
                of_all_heads.push((name, value));
                if name == "loss" {
                    *metrics.entry("aux/supervised_loss".into()).or_default() +=
                        f64::from(coefficient) * value;
                }
            }
        }
        for (tag, metric) in MEAN_TOTALS {
            let values: Vec<f64> =
                of_all_heads.iter().filter(|(name, _)| *name == metric).map(|&(_, value)| value).collect();
            if !values.is_empty() {
                metrics.insert(tag.into(), values.iter().sum::<f64>() / values.len() as f64);
            }
        }
        metrics
    }
}

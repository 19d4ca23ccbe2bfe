use auxrl_core::Metrics;
use auxrl_nn::{Matrix, fused};
use burn::tensor::Tensor;

use crate::loss::HeadLoss;
use crate::metrics::HeadMetrics;
use crate::{HeadSpecs, LabelBatch, Predictions};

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
}

impl SupervisedLossUpdater {
    pub fn new(specs: &HeadSpecs) -> Self {
        let (coefficients, heads) =
            specs.iter().map(|head| (head.weight.first, HeadMetrics::new(head.kind))).unzip();
        Self { specs: specs.clone(), coefficients, heads }
    }

    /// One for each head, as [`crate::Balancer::coefficients`] gives them. Each starts as its weight's first number.
    pub fn set_coefficients(&mut self, coefficients: Vec<f32>) {
        assert_eq!(coefficients.len(), self.specs.len(), "the coefficients are for other heads");
        self.coefficients = coefficients;
    }

    pub fn coefficients(&self) -> &[f32] {
        &self.coefficients
    }

    /// The sum over heads of the coefficient times the mean loss on the labels that are present.
    ///
    /// # Panics
    /// If the predictions do not have a row for each row of `batch`, or either is for other heads.
    pub fn loss(&mut self, predictions: &Predictions, batch: &LabelBatch) -> Tensor<1> {
        let (loss, gradient) = self.loss_and_gradient(predictions, batch);
        fused::known_loss([predictions.outputs.clone()], loss, [gradient])
    }

    /// [`SupervisedLossUpdater::loss`] as a number, with its gradient for the outputs, for another library's automatic differentiation.
    pub fn loss_and_gradient(&mut self, predictions: &Predictions, batch: &LabelBatch) -> (f32, Matrix) {
        assert_eq!(self.specs, batch.specs, "the batch is for other heads");
        let shape = [batch.rows(), self.specs.outputs()];
        assert_eq!(predictions.outputs.dims(), shape, "the predictions do not fit the batch");
        let outputs = predictions.matrix().transposed();
        let mut gradient = Matrix::zeros(shape[1], shape[0]);
        let mut total = 0.0;
        let heads = self.specs.with_columns().zip(&batch.heads).zip(&self.coefficients);
        for ((((spec, columns), rows), coefficient), metrics) in heads.zip(&mut self.heads) {
            let weight = coefficient / rows.total.max(1) as f32;
            let own = columns.start * batch.rows()..columns.end * batch.rows();
            let head = HeadLoss {
                kind: spec.kind,
                outputs: &outputs.values()[own.clone()],
                units: &predictions.units[columns],
                rows,
            };
            let sum = head.sum(weight, &mut gradient.values_mut()[own], metrics);
            total += if weight == 0.0 { 0.0 } else { f64::from(weight) * sum };
        }
        (total as f32, gradient.transposed())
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
        for ((spec, head), &coefficient) in self.specs.iter().zip(&mut self.heads).zip(&self.coefficients) {
            if spec.weight.varies() {
                metrics.insert(format!("aux/{}/coefficient", self.specs.key(spec)), coefficient.into());
            }
            for (name, value) in std::mem::replace(head, HeadMetrics::new(spec.kind)).finish() {
                metrics.insert(format!("aux/{}/{name}", self.specs.key(spec)), value);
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

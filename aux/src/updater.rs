use auxrl_core::Metrics;
use auxrl_nn::{Matrix, fused};
use burn::tensor::Tensor;

use crate::loss::HeadLoss;
use crate::tally::Tally;
use crate::{HeadSpecs, LabelBatch, Predictions};

/// Each of these totals is the mean of one figure over the heads that have it.
const MEAN_TOTALS: [(&str, &str); 3] = [
    ("aux/supervised_accuracy", "accuracy"),
    ("aux/supervised_L2_loss", "l2"),
    ("aux/supervised_prevalence", "prevalence"),
];

/// Gives the heads' weighted loss, and keeps their metrics over all the minibatches of an update.
#[derive(Clone, Debug)]
pub struct SupervisedLossUpdater {
    specs: HeadSpecs,
    tallies: Vec<Tally>,
}

impl SupervisedLossUpdater {
    pub fn new(specs: &HeadSpecs) -> Self {
        Self { specs: specs.clone(), tallies: specs.iter().map(|head| Tally::new(head.kind)).collect() }
    }

    /// The sum over heads of the coefficient times the mean loss on the labels that are present.
    ///
    /// # Panics
    /// If the predictions do not have a row for each row of `batch`, or either is for other heads.
    pub fn loss(&mut self, predictions: &Predictions, batch: &LabelBatch) -> Tensor<1> {
        assert_eq!(self.specs, batch.specs, "the batch is for other heads");
        let shape = [batch.rows(), self.specs.outputs()];
        assert_eq!(predictions.outputs.dims(), shape, "the predictions do not fit the batch");
        let (outputs, mut gradient, mut total) =
            (predictions.matrix().transposed(), Matrix::zeros(shape[1], shape[0]), 0.0);
        for (((spec, columns), rows), tally) in
            self.specs.with_columns().zip(&batch.heads).zip(&mut self.tallies)
        {
            let weight = spec.coefficient / rows.total.max(1) as f32;
            let own = columns.start * batch.rows()..columns.end * batch.rows();
            let head = HeadLoss {
                kind: spec.kind,
                outputs: &outputs.values()[own.clone()],
                units: &predictions.units[columns],
                rows,
            };
            let sum = head.sum(weight, &mut gradient.values_mut()[own], tally);
            total += if weight == 0.0 { 0.0 } else { f64::from(weight) * sum };
        }
        fused::loss(predictions.outputs.clone(), total as f32, gradient.transposed())
    }

    /// Takes in what an updater on another thread has seen.
    pub fn merge(&mut self, other: &Self) {
        assert_eq!(self.specs, other.specs, "the updaters are for different heads");
        self.tallies.iter_mut().zip(&other.tallies).for_each(|(tally, other)| tally.merge(other));
    }

    /// Each head's figures and the four totals, over every label seen since the last call.
    pub fn take_metrics(&mut self) -> Metrics {
        let mut metrics = Metrics::new();
        let mut all_figures = Vec::new();
        for (spec, tally) in self.specs.iter().zip(&mut self.tallies) {
            for (name, value) in std::mem::replace(tally, Tally::new(spec.kind)).figures() {
                metrics.insert(format!("aux/{}/{name}", self.specs.key(spec)), value);
                all_figures.push((name, value));
                if name == "loss" {
                    *metrics.entry("aux/supervised_loss".into()).or_default() +=
                        f64::from(spec.coefficient) * value;
                }
            }
        }
        for (tag, figure) in MEAN_TOTALS {
            let values: Vec<f64> =
                all_figures.iter().filter(|(name, _)| *name == figure).map(|&(_, value)| value).collect();
            if !values.is_empty() {
                metrics.insert(tag.into(), values.iter().sum::<f64>() / values.len() as f64);
            }
        }
        metrics
    }
}

//! The fast path of a head's loss: its value, gradient and metrics in one pass. `plain_loss.rs` is its definition.

use auxrl_core::{Kind, Moments};
use auxrl_nn::Matrix;
use auxrl_nn::label_losses::{Element, Link, Sums, binary, continuous, multiclass};

use crate::HeadSpec;
use crate::batch::HeadRows;
use crate::metrics::{HeadMetrics, OutputMetrics};
use crate::predictions::Units;

/// One head's part of a minibatch.
pub struct HeadLoss<'a> {
    pub spec: &'a HeadSpec,
    /// For each of the head's outputs, a row with a number for each frame.
    pub outputs: &'a [f32],
    pub units: &'a [Units],
    pub rows: &'a HeadRows,
}

impl HeadLoss<'_> {
    /// Sums the loss over the labels that are present, and writes `weight` times its gradient to `gradient`, which is laid
    /// out like the outputs. Gives the metrics of these frames.
    pub fn sum(&self, weight: f32, gradient: &mut [f32]) -> HeadMetrics {
        let kind = self.spec.kind;
        let frames = self.rows.present.len();
        let mut metrics = HeadMetrics::new(kind);
        if frames == 0 {
            return metrics;
        }
        let targets = self.rows.targets(self.spec);
        let columns = targets.len() / frames;
        let targets = Matrix::new(targets, frames, columns).transposed();
        let mut counts = vec![0.0; if let Kind::Multiclass(classes) = kind { classes } else { 1 }];
        let size = counts.len() * frames;
        let elements = self.outputs.chunks(size).zip(gradient.chunks_mut(size));
        for (column, (outputs, gradient)) in elements.enumerate() {
            let element = Element { outputs, labels: targets.row(column), weight, gradient };
            let sums = match kind {
                Kind::Binary => add_flag(element, &mut metrics),
                Kind::Multiclass(_) => add_class(element, &mut counts, &mut metrics),
                Kind::Continuous01 => add_number(element, Link::Sigmoid, &mut metrics),
                Kind::Continuous(_) | Kind::Angle => {
                    let Units { offset, scale } = self.units[column];
                    add_number(element, Link::Standardized { offset, scale }, &mut metrics)
                }
            };
            metrics.labels += f64::from(sums.count);
            metrics.loss += f64::from(sums.loss);
            metrics.correct += f64::from(sums.correct);
        }
        // A weight of 0 must give exactly 0, even from outputs that are not finite.
        if weight == 0.0 {
            gradient.fill(0.0);
        }
        metrics
    }
}

fn add_flag(element: Element, metrics: &mut HeadMetrics) -> Sums {
    let sums = binary(element);
    metrics.outputs.push(OutputMetrics {
        labels: Moments::of_flags(sums.count.into(), sums.labels.into()),
        true_positives: sums.true_positives.into(),
        true_negatives: (sums.correct - sums.true_positives).into(),
        ..OutputMetrics::default()
    });
    sums
}

fn add_class(element: Element, counts: &mut [f32], metrics: &mut HeadMetrics) -> Sums {
    let sums = multiclass(element, counts);
    metrics.outputs.extend(counts.iter().map(|&members| OutputMetrics {
        labels: Moments::of_flags(sums.count.into(), members.into()),
        ..OutputMetrics::default()
    }));
    sums
}

fn add_number(element: Element, link: Link, metrics: &mut HeadMetrics) -> Sums {
    let origin = element.labels.iter().copied().find(|label| !label.is_nan()).unwrap_or(0.0);
    let scale = f64::from(link.scale());
    let sums = continuous(element, link, origin);
    let labels = Moments::of_sums(
        sums.count.into(),
        origin.into(),
        scale * f64::from(sums.labels),
        scale * scale * f64::from(sums.squares),
    );
    metrics.squared_error += f64::from(sums.loss) * scale * scale;
    metrics.outputs.push(OutputMetrics { labels, scale, ..OutputMetrics::default() });
    sums
}
